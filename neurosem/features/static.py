"""One vector a word, from a table."""

import hashlib
import logging
import unicodedata
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.events import bare
from neurosem.features.embedding import Embedding, Vectors, as_items, described
from neurosem.io.files import fingerprint, require
from neurosem.io.vectors import VectorFile, is_fasttext_model
from neurosem.io.word_table import read_word_table

logger = logging.getLogger(__name__)


class Table(Protocol):
    """Vectors by exact spelling. With ``subwords``, any spelling can be read."""

    subwords: bool

    @property
    def words(self) -> Container[str]: ...

    def read(self, words: Sequence[str]) -> Vectors: ...


class MemoryTable:
    """A table whose rows are all in memory."""

    subwords = False

    def __init__(self, words: Sequence[Any], vectors: Any) -> None:
        self.words = {str(word): row for row, word in reversed(list(enumerate(words)))}
        self.vectors = np.asarray(vectors, np.float32).reshape(len(words), -1)
        if not np.isfinite(self.vectors).all():
            raise InputError("The word vectors must all be finite numbers.")

    def read(self, words: Sequence[str]) -> Vectors:
        return self.vectors[[self.words[word] for word in words]]


def load_vectors(name: str, format: Literal["gensim"] | None = None) -> Embedding:
    """The word vectors in a file. gensim's own files are pickles, so they must be asked for."""
    from neurosem.features.gensim_vectors import load_fasttext, load_saved

    path = require(Path(name).expanduser()).absolute()
    parts = sorted(path.parent.glob(f"{path.name}.*npy")) if format else []

    def table() -> Table:
        if format == "gensim":
            return load_saved(path)
        if path.suffix.lower() in (".csv", ".tsv"):
            return MemoryTable(*read_word_table(path))
        return load_fasttext(path) if is_fasttext_model(path) else VectorFile(path)

    return StaticVectors(
        table,
        described(str(path), format=format),
        lambda: "".join(map(fingerprint, [path, *parts])),
    )


class StaticVectors(Embedding):
    """word2vec, GloVe, fastText or any other vectors by word.

    A word is looked up as typed, in lower case and then capitalised; then the same without the
    punctuation around it. A word in capitals tries lower case first. A phrase that has no row of
    its own, with spaces or underscores, is the mean of its words. fastText models then make a
    vector from the word's letters.
    """

    def __init__(
        self,
        table: Callable[[], Table],
        description: Mapping[str, Any],
        fingerprint: Callable[[], str],
    ) -> None:
        self._load, self._description, self._fingerprint = table, description, fingerprint

    @classmethod
    def of(cls, vectors: Any) -> "StaticVectors":
        """From gensim's ``KeyedVectors`` or model, a DataFrame with a row a word, or a dictionary."""
        from neurosem.features.gensim_vectors import KeyedTable

        table: MemoryTable | KeyedTable
        if isinstance(vectors, pd.DataFrame):
            by_row = vectors.index.inferred_type == "string"
            table = MemoryTable(list((frame := vectors if by_row else vectors.T).index), frame)
        elif isinstance(vectors, Mapping):
            table = MemoryTable(list(vectors), list(vectors.values()))
        elif hasattr(keyed := getattr(vectors, "wv", vectors), "key_to_index"):
            table = KeyedTable(keyed)
        else:
            raise InputError(
                f"An embedding's source is a path, a name or vectors by word, not {type(vectors).__name__}."
            )
        return cls(
            lambda: table,
            {"source": "vectors in memory"},
            lambda: hashlib.sha256(table.vectors.tobytes()).hexdigest(),
        )

    @cached_property
    def _table(self) -> Table:
        return self._load()

    @property
    def description(self) -> Mapping[str, Any]:
        return self._description

    @property
    def fingerprint(self) -> str:
        return self._fingerprint()

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([bool(self._entries(item)) for item in as_items(items)], bool)

    def embed(self, items: Sequence[str]) -> Vectors:
        items = as_items(items)
        entries = {item: self._entries(item) for item in items}
        words = list({word for each in entries.values() for word in each})
        table = self._table.read(words)
        rows = dict(zip(words, table, strict=True))
        vectors = np.zeros((len(items), table.shape[1]), np.float32)
        for vector, item in zip(vectors, items, strict=True):
            for word in entries[item]:
                vector += rows[word] / len(entries[item])
        if missing := [item for item, each in entries.items() if not each]:
            source = self._description["source"]
            logger.warning(
                "%s lacks %d items, which get zeros: %s", source, len(missing), missing[:10]
            )
        return vectors

    def _entries(self, item: str) -> list[str]:
        """The rows of the table that stand for an item."""
        if found := spellings(item, self._table.words):
            return found
        if self._table.subwords:
            return [
                word.lower() if word.isupper() else word for word in map(bare, item.split()) if word
            ]
        return []


def spellings(item: str, vocabulary: Container[str]) -> list[str]:
    """The one entry of a vocabulary that spells an item, or else those that spell its words."""
    text = (
        unicodedata.normalize("NFC", item).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").strip()
    )
    for form in (item, text, bare(text), "_".join(text.split())):
        cases = [form, form.lower(), form.capitalize()]
        for word in [*cases[1:], form] if form.isupper() and len(form) > 1 else cases:
            if word in vocabulary:
                return [word]
    parts = text.replace("_", " ").replace("\N{EM DASH}", " ").replace("-", " ").split()
    return (
        [word for part in parts for word in spellings(part, vocabulary)] if len(parts) > 1 else []
    )
