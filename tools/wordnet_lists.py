"""Rebuild the nine WordNet categories of the thesis's Table 6.1.

python tools/wordnet_lists.py WORDNET_3.0_DICT_FOLDER
"""

import sys
from pathlib import Path

CATEGORIES = {
    "tool": ["tool.n.1"],
    "animal": ["animal.n.1"],
    "plant": ["plant.n.2"],
    "human": ["adult.n.1", "worker.n.1"],
    "communication": ["communication.n.2"],
    "place": ["location.n.1", "building.n.1"],
    "quantity": ["definite_quantity.n.1", "measure.n.2"],
    "change": ["change.v.1", "change.v.2"],
    "emotion": ["feeling.n.1"],
}


def rows(path: Path) -> dict[str, list[str]]:
    lines = (line for line in path.read_text().splitlines() if not line.startswith(" "))
    return {(cells := line.partition(" | ")[0].split())[0]: cells for line in lines}


def lemmas(synsets: dict[str, list[str]], offset: str) -> set[str]:
    """The words of a synset and of all its hyponyms."""
    cells = synsets[offset]
    own = set(cells[4 : 4 + 2 * int(cells[3], 16) : 2])
    return own.union(*(lemmas(synsets, cells[i + 1]) for i, c in enumerate(cells) if c == "~"))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for category, roots in CATEGORIES.items():
        words = set()
        for lemma, kind, sense in (root.split(".") for root in roots):
            part = {"n": "noun", "v": "verb"}[kind]
            entry = rows(folder / f"index.{part}")[lemma]
            words |= lemmas(rows(folder / f"data.{part}"), entry[-int(entry[2]) :][int(sense) - 1])
        kept = sorted(w.replace("_", " ") for w in words if w.islower() and w.count("_") < 2)
        target = Path(__file__).parents[1] / f"neurosem/stimuli/wordnet/{category}.txt"
        target.write_text("\n".join(kept) + "\n")
