"""The first principal axes, and concreteness (thesis 5.2.1)."""

import pandas as pd

from neurosem.semantics.spaces import Spaces, Tables


def axes(spaces: Spaces, members: pd.DataFrame, concreteness: pd.Series) -> Tables:
    """Table 5.1 and what Figures 5.1 to 5.6 show. The first axis points towards the concrete words."""

    def placed(name: str) -> pd.DataFrame:
        scores = spaces.axes(name, list(members["word"]), 6).scores
        table = members.join(concreteness, on="word").join(scores, on="word")
        flip = table["axis1"].corr(table["concreteness"]) < 0
        return table.assign(axis1=-table["axis1"]) if flip else table

    words = spaces.each(placed)
    rated = words.dropna(subset="concreteness")
    categories = (
        rated.groupby(["model", "category"], sort=False).mean(numeric_only=True).reset_index()
    )

    def summary(name: str) -> pd.DataFrame:
        levels = {"word_r": rated, "category_r": categories}
        own = {key: table[table["model"] == name] for key, table in levels.items()}
        return pd.DataFrame([{key: t["axis1"].corr(t["concreteness"]) for key, t in own.items()}])

    return {"axes": spaces.each(summary), "axes_words": words, "axes_categories": categories}
