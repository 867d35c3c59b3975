"""Maps of word categories (thesis 6.3.3.1)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from neurosem.data.errors import InputError
from neurosem.features.embedding import as_items, known_items
from neurosem.io.lexical import Folder
from neurosem.io.sites import hemispheres
from neurosem.io.word_lists import read_concreteness
from neurosem.maps.tuning import ModelSource, Scope, TestedMaps, Tuning, check_test, usable_lists


@dataclass(frozen=True, eq=False)
class CategoryMaps(TestedMaps):
    """Tested maps of categories. ``counts`` has how many of each one's words were known."""

    counts: pd.DataFrame
    words: Mapping[str, Sequence[str]]

    def concreteness(self, lexical: Folder = None) -> dict[str, pd.Series]:
        """The ratings of each category's words, from 1 (abstract) to 5 (concrete)."""
        ratings = read_concreteness(lexical)
        return {name: ratings.reindex(words).dropna() for name, words in self.words.items()}

    def winner(self, threshold: float = 0.01) -> NDArray[np.float64]:
        """At each site, the place of the category with the strongest response.

        NaN where that category's response is not above zero at q ≤ ``threshold``.
        """
        value, q = np.array(list(self.value.values())), np.array(list(self.q.values()))
        best, sites = np.nan_to_num(value, nan=-np.inf).argmax(axis=0), np.arange(value.shape[1])
        return np.where((q[best, sites] <= threshold) & (value[best, sites] > 0), best, np.nan)

    def lateralisation(self, threshold: float = 0.01) -> pd.DataFrame:
        """How many sites each category wins on the left and the right, and (left - right) / both."""
        winner, side = self.winner(threshold), hemispheres(self.value.sites)
        won = np.equal.outer(np.arange(len(self.value)), winner)
        table = pd.DataFrame(
            {"left": won[:, side < 0].sum(axis=1), "right": won[:, side > 0].sum(axis=1)},
            pd.Index(list(self.value), name="category"),
        )
        return table.assign(
            index=(table["left"] - table["right"]) / (table["left"] + table["right"])
        )


def category_maps(
    model: ModelSource,
    categories: Mapping[str, Sequence[str]],
    *,
    test: Literal["weights", "thesis"] = "weights",
    **scope: Unpack[Scope],
) -> CategoryMaps:
    """Map each category's mean word, relative to the mean of all the categories' words.

    A single category is relative to the words of the stories.

    Parameters
    ----------
    model : Model or path
    categories : dict
        Each name's words, such as `read_categories` gives.
    test : {"weights", "thesis"}
        ``"thesis"`` is a t-test across each category's words, without subtracting any mean. It
        treats the weights as exact, and so finds categories in weights fitted to noise.
    **scope
        ``band``, ``source`` and ``threshold``; see `Scope`.
    """
    check_test(test)
    if not categories:
        raise InputError("Give at least one category, as a name and its words.")
    tuning = Tuning(model, **scope)
    lists = {name: list(dict.fromkeys(as_items(words))) for name, words in categories.items()}
    known = {name: known_items(tuning.embedding, words) for name, words in lists.items()}
    names = usable_lists(known, "word")
    members = [tuning.vectors(known[name], name) for name in names]
    contrasts = np.array([each.mean(axis=0) for each in members])
    if test == "thesis":
        p = np.array([_t_across_words(each, tuning.weights) for each in members])
    else:
        everything = list(dict.fromkeys(word for words in lists.values() for word in words))
        contrasts -= (
            tuning.vectors(everything, "these").mean(axis=0) if len(names) > 1 else tuning.centre()
        )
        p = tuning.p_values(contrasts)
    counts = {
        "words": [len(each) for each in lists.values()],
        "known": [len(each) for each in known.values()],
    }
    table = pd.DataFrame(counts, pd.Index(list(lists), name="category"))
    return CategoryMaps(**vars(tuning.tested(names, contrasts, p, test)), counts=table, words=lists)


def _t_across_words(
    vectors: NDArray[np.float64], weights: NDArray[np.float32]
) -> NDArray[np.float64]:
    """p-values from the words' mean and covariance, without a words x sites matrix."""
    mean, n = vectors.mean(axis=0), len(vectors)
    spread = np.linalg.qr(vectors - mean, mode="r").astype(np.float32)
    error = np.linalg.norm(spread @ weights, axis=0) / np.sqrt(n * max(1, n - 1))
    return 2 * stats.t.sf(np.abs(mean @ weights) / error.clip(1e-30), n - 1)
