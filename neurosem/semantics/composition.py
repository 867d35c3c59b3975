"""Whether a phrase such as "striped horse" lies near the word that it describes (thesis 5.2.5)."""

from collections.abc import Mapping

import pandas as pd

from neurosem.semantics.spaces import Spaces, Tables, TooFewWords

PHRASES = {
    "striped horse": "zebra", "black and white bear": "panda", "flying car": "plane",
    "round container": "bowl", "red fruit": "strawberry", "young dog": "puppy",
    "iced mountain": "glacier", "clear sky": "sunny", "hot weather": "summer",
}  # fmt: skip


def composition(spaces: Spaces, words: list[str], phrases: Mapping[str, str]) -> Tables:
    """Table 5.9, and the ranks of every model's twelve nearest words (Figures 5.18, 5.19)."""
    usable = {
        phrase: word for phrase, word in phrases.items() if spaces.known([phrase, word]).all()
    }
    if not usable:
        raise TooFewWords("The models share none of the phrases and their targets.")
    vocabulary = list(dict.fromkeys([*words, *usable.values()]))

    def ranked(name: str) -> pd.DataFrame:
        cosines = spaces.unit(name, usable) @ spaces.unit(name, vocabulary).T
        index = pd.MultiIndex.from_product([list(usable), vocabulary], names=["phrase", "word"])
        table = pd.DataFrame({"cosine": cosines.ravel()}, index).reset_index()
        return table.assign(
            rank=table.groupby("phrase")["cosine"].rank("max", ascending=False).astype(int)
        )

    table = spaces.each(ranked)
    target = table["word"] == table["phrase"].map(usable)
    near = table.groupby(["phrase", "word"])["rank"].transform("min") <= 12
    return {
        "composition": table[target],
        "composition_nearest": table.assign(target=target)[near | target],
    }
