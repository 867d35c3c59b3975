"""Several embeddings, on the words that all of them know."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from neurosem.data.errors import InputError
from neurosem.features.axes import Axes, principal_axes
from neurosem.features.embedding import Embedding

type Tables = dict[str, pd.DataFrame]

_FEWEST = 10


class TooFewWords(InputError):
    """A list shares too little with the models to say anything."""


@dataclass(frozen=True)
class Spaces:
    """The models by name. Later ones are compared with earlier ones."""

    models: Mapping[str, Embedding]

    def known(self, words: Iterable[str]) -> NDArray[np.bool_]:
        listed = list(words)
        return np.all([each.known(listed) for each in self.models.values()], axis=0)

    def shared(self, words: Iterable[str]) -> list[str]:
        """The distinct words that all models know."""
        distinct = list(dict.fromkeys(words))
        if len(found := list(compress(distinct, self.known(distinct)))) < _FEWEST:
            raise TooFewWords(f"The models share only {len(found)} of its {len(distinct):,} words.")
        return found

    def unit(self, name: str, words: Iterable[str]) -> NDArray[np.float64]:
        """A model's vectors at unit length, so that their products are cosines."""
        vectors = self.models[name].embed(list(words)).astype(np.float64)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)

    def axes(self, name: str, words: Sequence[str], count: int) -> Axes:
        """At most ``count`` principal axes. The thesis's recipe is standardised, and is not centred again."""
        model = self.models[name]
        count = min(count, len(set(words)) - 1, model.embed(words[:1]).shape[1])
        return principal_axes(model, words, count, model.description.get("recipe") != "thesis")

    def each(self, table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        """Every model's table, under a first column that names it."""
        joined = pd.concat({name: table(name) for name in self.models}, names=["model"])
        return joined.reset_index("model").reset_index(drop=True)


def members(spaces: Spaces, categories: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A row for each ``category`` and shared ``word``, where a category keeps two or more."""
    rows = pd.DataFrame(
        [(name, w) for name, words in categories.items() for w in words],
        columns=["category", "word"],
    )
    rows = rows[rows["word"].isin(spaces.shared(rows["word"]))]
    rows = rows[rows.groupby("category")["word"].transform("size") > 1].reset_index(drop=True)
    if rows["category"].nunique() < 3:
        raise TooFewWords("The models share the words of fewer than three categories.")
    return rows


def paired(scores: pd.DataFrame, test: Callable[[Any, Any], float]) -> pd.DataFrame:
    """Each later model (columns) against each earlier one, over the same items (rows)."""
    rows = [
        (
            b,
            a,
            (scores[b] - scores[a]).mean(),
            1.0 if np.allclose(scores[b], scores[a]) else test(scores[b], scores[a]),
        )
        for a, b in combinations(scores.columns, 2)
    ]
    return pd.DataFrame(rows, columns=["model", "minus", "difference", "p"])


def greater(later: pd.Series, earlier: pd.Series) -> float:
    """Wilcoxon's one-sided signed-rank test."""
    return stats.wilcoxon(later, earlier, alternative="greater").pvalue


def improved(scores: pd.DataFrame, count: int) -> pd.DataFrame:
    """The items (rows) on which the last model gains most over the first."""
    gain = scores.iloc[:, -1] - scores.iloc[:, 0]
    return scores.assign(gain=gain)[gain > 0].nlargest(count, "gain").reset_index()
