"""One vector a word, from a table."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosem.data.events import bare
from neurosem.features.embedding import Vectors, as_items
from neurosem.io.files import fingerprint, require
from neurosem.io.vectors import VectorFile

logger = logging.getLogger(__name__)


class StaticVectors:
    """word2vec, GloVe or fastText vectors. Only the rows that are asked for are read.

    A word is looked up as typed, in lower case and then capitalised; then the same without the
    punctuation around it. A word in capitals tries lower case first. A phrase that has no row of
    its own, with spaces or underscores, is the mean of its words.
    """

    def __init__(self, path: Path) -> None:
        self._path = require(path).absolute()

    @cached_property
    def _table(self) -> VectorFile:
        return VectorFile(self._path)

    @property
    def description(self) -> Mapping[str, Any]:
        return {"source": str(self._path)}

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._path)

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([bool(self._entries(item)) for item in as_items(items)], bool)

    def embed(self, items: Sequence[str]) -> Vectors:
        items = as_items(items)
        entries = {item: self._entries(item) for item in items}
        words = list({word for each in entries.values() for word in each})
        rows = dict(zip(words, self._table.read(words), strict=True))
        vectors = np.zeros((len(items), self._table.dims), np.float32)
        for vector, item in zip(vectors, items, strict=True):
            for word in entries[item]:
                vector += rows[word] / len(entries[item])
        if missing := [item for item, each in entries.items() if not each]:
            logger.warning(
                "%s has no vector for %d items, which get zeros: %s",
                self._path.name,
                len(missing),
                missing[:10],
            )
        return vectors

    def _entries(self, item: str) -> list[str]:
        """The rows of the table that stand for an item."""
        text = (
            unicodedata.normalize("NFC", item)
            .replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
            .strip()
        )
        for form in (item, text, bare(text), "_".join(text.split())):
            cases = [form, form.lower(), form.capitalize()]
            for word in [*cases[1:], form] if form.isupper() and len(form) > 1 else cases:
                if word in self._table.offsets:
                    return [word]
        parts = text.replace("_", " ").replace("\N{EM DASH}", " ").replace("-", " ").split()
        return [word for part in parts for word in self._entries(part)] if len(parts) > 1 else []
