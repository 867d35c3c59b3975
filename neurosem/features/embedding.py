"""Items to vectors, whatever their source."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError

type Vectors = NDArray[np.float32]


class Embedding(Protocol):
    """Turns words, phrases, pictures or sounds into vectors."""

    @property
    def description(self) -> Mapping[str, Any]:
        """The arguments of `load_embedding` that load it again."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the file or the model behind it does."""

    def embed(self, items: Sequence[str]) -> Vectors:
        """Vectors (items, dims) of each item alone. An item that is not `known` gets zeros."""

    def embed_story(self, words: Sequence[str]) -> Vectors:
        """Vectors (words, dims) of one story's words in order. None depends on a later word."""
        return self.embed(words)

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        """Which items have a vector."""
        return np.array([bool(item.strip()) for item in as_items(items)], bool)


def as_items(items: Sequence[Any]) -> list[str]:
    """The items as a list of text."""
    if isinstance(items, str):
        raise InputError(f"Give a list of items, such as [{items!r}], not one string.")
    return [str(item) for item in items]


def known_items(embedding: Embedding, items: Sequence[str]) -> list[str]:
    """Those of the items that have a vector."""
    return list(compress(items, embedding.known(items)))


def described(source: str, **options: Any) -> dict[str, Any]:
    """A description with only the options that are set."""
    return {"source": source} | {
        key: value for key, value in options.items() if value is not None and value is not False
    }
