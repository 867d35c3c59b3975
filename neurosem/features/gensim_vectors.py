"""What only gensim reads: fastText models, its own saved models, and its downloader's names."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from neurosem.data.errors import InputError
from neurosem.features.embedding import Embedding, Vectors
from neurosem.features.static import StaticVectors
from neurosem.io.files import fingerprint, reading
from neurosem.io.vectors import VectorFile


class KeyedTable:
    """gensim's ``KeyedVectors`` as a table."""

    def __init__(self, keyed: Any) -> None:
        self._keyed, self.words, self.vectors = keyed, keyed.key_to_index, keyed.vectors
        self.subwords = bool(getattr(keyed, "bucket", 0))

    def read(self, words: Sequence[str]) -> Vectors:
        return np.array([self._keyed[word] for word in words], np.float32).reshape(
            len(words), self._keyed.vector_size
        )


def _gensim(module: str, purpose: object) -> Any:
    try:
        return import_module(f"gensim.{module}")
    except ImportError as error:
        raise InputError(
            f"{purpose} needs gensim 4.4 or later, which conda-forge has for this Python "
            "(see environment.yml). A word2vec, GloVe or .vec table loads without it."
        ) from error


def load_fasttext(path: Path) -> KeyedTable:
    """A model in fastText's binary format, with its subword vectors."""
    fasttext = _gensim("models.fasttext", f"{path} looks like a fastText model, which")
    with reading(path, "a fastText model"):
        return KeyedTable(fasttext.load_facebook_vectors(str(path)))


def load_saved(path: Path) -> KeyedTable:
    """A model or vectors that gensim saved. This unpickles, and so runs whatever the file says."""
    models = _gensim("models", path)
    with reading(path, "a saved gensim model"):
        saved = models.KeyedVectors.load(str(path))
        return KeyedTable(getattr(saved, "wv", saved))


def download_vectors(name: str) -> Embedding:
    """Vectors from gensim's downloader. Only the table is read; the code that comes with it is not run."""
    downloader = _gensim("downloader", f"gensim:{name}")
    path = Path(downloader.BASE_DIR, name, f"{name}.gz")
    if not path.is_file():
        try:
            path = Path(downloader.load(name, return_path=True))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download gensim:{name}. Check your connection, and the names that "
                f"`python -m gensim.downloader --info name` lists. ({error})"
            ) from error
    return StaticVectors(
        lambda: VectorFile(path), {"source": f"gensim:{name}"}, lambda: fingerprint(path)
    )
