"""The principal axes of an embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.features.embedding import Embedding, known_items


@dataclass(frozen=True, eq=False)
class Axes:
    """Directions (axes, dims) of unit length, their singular values, and each word's place on them."""

    directions: NDArray[np.float64]
    sizes: NDArray[np.float64]
    scores: pd.DataFrame

    def poles(
        self, count: int = 10, categories: Mapping[str, Sequence[str]] | None = None
    ) -> pd.DataFrame:
        """The words, or the categories, at each axis's ``low`` and ``high`` end."""
        scores = self.scores
        if categories is not None:
            means = {name: scores.reindex(list(words)).mean() for name, words in categories.items()}
            scores = pd.DataFrame(means).T.dropna()
        ends = {
            axis: [list(own.nsmallest(count).index), list(own.nlargest(count).index)]
            for axis, own in scores.items()
        }
        return pd.DataFrame(ends, ["low", "high"]).T


def principal_axes(
    embedding: Embedding, words: Sequence[str], count: int = 3, centre: bool = True
) -> Axes:
    """The first axes of the known words' vectors. A word that is listed twice counts twice.

    Each axis points towards the longer tail of the words along it. The thesis does not centre, its
    vectors being standardised already; otherwise the first axis would only be the words' mean.
    """
    known = known_items(embedding, words)
    vectors = embedding.embed(known).astype(np.float64)
    if not 0 < count <= min(len(set(known)) - centre, vectors.shape[1]):
        raise InputError(
            f"{len(set(known))} known words in {vectors.shape[1]} dimensions do not have {count} axes."
        )
    vectors -= vectors.mean(axis=0) * centre
    power, directions = (
        each[..., : -count - 1 : -1] for each in np.linalg.eigh(vectors.T @ vectors)
    )
    scores = vectors @ directions
    signs = np.where(((scores - scores.mean(axis=0)) ** 3).sum(axis=0) < 0, -1, 1)
    table = pd.DataFrame(
        scores * signs, pd.Index(known, name="word"), [f"axis{i + 1}" for i in range(count)]
    )
    return Axes((directions * signs).T, np.sqrt(power.clip(0)), table[~table.index.duplicated()])
