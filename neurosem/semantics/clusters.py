"""How words cluster by category (thesis 5.2.4 and 5.3.3)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.semantics.spaces import Spaces, Tables, greater, improved, paired

PROTOTYPES = {
    "vehicle": ("boat", "car", "airplane"),
    "animal": ("dog", "goose", "horse"),
    "food": ("drink", "fruit", "vegetable"),
    "room": ("bathroom", "bedroom", "kitchen"),
}


def silhouette(unit: NDArray[np.float64], category: NDArray[np.intp]) -> NDArray[np.float64]:
    """Equations 5.9 to 5.11. A mean cosine to a category is one product with its mean vector."""
    sizes, means = np.bincount(category), pd.DataFrame(unit).groupby(category).mean().to_numpy()
    distances = 1 - unit @ means.T
    own = distances[np.arange(len(unit)), category]
    a, b = (
        own * sizes[category] / (sizes[category] - 1),
        (distances.sum(axis=1) - own) / (len(sizes) - 1),
    )
    return (b - a) / np.maximum(a, b)


def clusters(spaces: Spaces, members: pd.DataFrame, counts: Mapping[str, int] | None) -> Tables:
    """Figure 5.11, and with the words' ``counts`` in training the control of Figure 5.13."""
    codes = pd.factorize(members["category"])[0]
    words = pd.DataFrame(
        {name: silhouette(spaces.unit(name, members["word"]), codes) for name in spaces.models}
    )
    means = words.groupby(members["category"]).mean()
    tables = {
        "clusters": means.agg(["mean", "sem"]).T.rename_axis("model").reset_index(),
        "clusters_categories": means.reset_index(),
        "clusters_tests": paired(means, greater),
        "clusters_improved": improved(means, 15),
    }
    if counts is not None:
        seen = members["word"].map(lambda word: counts.get(word.lower(), 0))
        r = {
            "word_r": words.corrwith(seen),
            "category_r": means.corrwith(seen.groupby(members["category"]).mean()),
        }
        tables["frequency"] = pd.DataFrame(r).rename_axis("model").reset_index()
        tables["frequency_words"] = spaces.each(
            lambda name: members.assign(count=seen, silhouette=words[name])
        )
    return tables


def prototypes(spaces: Spaces, words: list[str], groups: Mapping[str, Sequence[str]]) -> Tables:
    """Each prototype's 15 nearest words, with their cosines to its group's three (Tables 5.5 to 5.8)."""

    def nearest(name: str) -> pd.DataFrame:
        unit, rows = spaces.unit(name, words), []
        for group, three in groups.items():
            if spaces.known(three).all():
                cosines = pd.DataFrame(unit @ spaces.unit(name, three).T, words).drop(
                    list(three), errors="ignore"
                )
                for k, prototype in enumerate(three):
                    rows += [
                        (group, prototype, *each) for each in cosines.nlargest(15, k).itertuples()
                    ]
        return pd.DataFrame(
            rows, columns=["group", "prototype", "word", "cosine1", "cosine2", "cosine3"]
        )

    return {"prototypes": spaces.each(nearest)}
