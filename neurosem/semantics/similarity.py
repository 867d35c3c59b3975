"""Cosines against people's ratings of word pairs (thesis 5.2.3)."""

import numpy as np
import pandas as pd
from scipy import stats

from neurosem.semantics.spaces import Spaces, Tables, TooFewWords, paired

_EDGES = np.linspace(-1, 1, 101)


def similarity(spaces: Spaces, ratings: pd.DataFrame, title: str) -> Tables:
    """Figure 5.8, Tables 5.3 and 5.4, and the paired t-test after Fisher's z.

    A word paired with itself has no z, and is not among the top pairs.
    """
    pairs = ratings[spaces.known(ratings["first"]) & spaces.known(ratings["second"])]
    if len(pairs) < 10:
        raise TooFewWords(f"The models share only {len(pairs)} of its pairs.")
    cosines = pd.DataFrame(
        {
            n: (spaces.unit(n, pairs["first"]) * spaces.unit(n, pairs["second"])).sum(axis=1)
            for n in spaces.models
        },
        pairs.index,
    )
    distinct, rating = pairs["first"] != pairs["second"], pairs["rating"]
    summary = {
        "pearson": cosines.corrwith(rating),
        "spearman": cosines.corrwith(rating, method="spearman"),
        "mean": cosines.mean(),
        "sd": cosines.std(ddof=0),
        "n_pairs": len(pairs),
    }
    z = cosines[distinct].clip(-1 + 1e-6, 1 - 1e-6).apply(np.arctanh)
    return {
        title: pd.DataFrame(summary).rename_axis("model").reset_index(),
        f"{title}_pairs": spaces.each(lambda name: pairs.assign(cosine=cosines[name])),
        f"{title}_top": spaces.each(
            lambda name: pairs.assign(cosine=cosines[name])[distinct].nlargest(10, "cosine")
        ),
        f"{title}_tests": paired(z, lambda a, b: stats.ttest_rel(a, b).pvalue),
    }


def baseline(spaces: Spaces, words: list[str]) -> Tables:
    """The distribution of the cosine over all pairs of the vocabulary (Figure 5.10)."""

    def histogram(name: str) -> pd.DataFrame:
        unit, counts = spaces.unit(name, words).astype(np.float32), np.zeros(len(_EDGES) - 1)
        for first in range(0, len(unit), 512):
            block = unit[first : first + 512] @ unit[first:].T
            counts += np.histogram(
                block[np.triu(np.ones(block.shape, bool), 1)].clip(-1, 1), len(counts), (-1, 1)
            )[0]
        return pd.DataFrame(
            {"cosine": (_EDGES[1:] + _EDGES[:-1]) / 2, "share": counts / counts.sum()}
        )

    return {"baseline": spaces.each(histogram)}
