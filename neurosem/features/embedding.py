"""Items to vectors, whatever their source."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError

type Vectors = NDArray[np.float32]


class Embedding(Protocol):
    """Turns words, phrases or other items into vectors."""

    @property
    def description(self) -> Mapping[str, Any]:
        """The arguments of `load_embedding` that load it again."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the file or the model behind it does."""

    def embed(self, items: Sequence[str]) -> Vectors:
        """Vectors (items, dims). An item that is not `known` gets zeros."""

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        """Which items have a vector."""


def load_embedding(source: str | os.PathLike[str]) -> Embedding:
    """Load an embedding.

    Parameters
    ----------
    source : path or str
        A word2vec, GloVe or fastText table, or ``"hf:NAME"`` for a Hugging Face model or folder.
    """
    name = os.fspath(source)
    if name.startswith("hf:"):
        from neurosem.features.transformer import Transformer

        return Transformer(name.removeprefix("hf:"))
    from neurosem.features.static import StaticVectors

    return StaticVectors(Path(name).expanduser())


def as_items(items: Sequence[str]) -> list[str]:
    """The items as a list of text."""
    if isinstance(items, str):
        raise InputError(f"Give a list of items, such as [{items!r}], not one string.")
    return [str(item) for item in items]
