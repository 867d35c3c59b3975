"""Lists of categories and relations: the user's own, WordNet's, SemCat and SemEval-2012."""

import os
import re
from pathlib import Path

import pandas as pd

from neurosem.data.errors import InputError
from neurosem.io.files import read_text, reading
from neurosem.io.lexical import Folder, locate
from neurosem.io.tables import MISSING, one_spelling, read_table

# The subcategories of SemEval-2012 Task 2 behind the thesis's Table 6.2.
RELATIONS = {
    "whole-part": "2[a-z]",
    "class-inclusion": "1[a-z]",
    "object-attribute": "5[a-z]",
    "case-relations": "7[a-z]",
    "space-associated": "9[b-d]",
    "time-associated": "9[fg]",
    "similar": "3[a-z]",
    "contrast": "4[a-z]",
    "object-nonattribute": "6[a-z]",
    "cause-effect": "8[a-z]",
}
# How many words and pairs the thesis had.
TABLE_6_1 = {
    "tool": 200, "animal": 734, "plant": 387, "human": 808, "communication": 2027,
    "place": 814, "quantity": 958, "change": 3417, "emotion": 504,
}  # fmt: skip
TABLE_6_2 = dict(zip(RELATIONS, [178, 113, 63, 106, 58, 44, 160, 162, 69, 107], strict=True))
_RATED_PAIR = re.compile(r'^\s*(-?[\d.]+)\s+"([^":]+):([^":]+)"', re.MULTILINE)


def read_categories(source: str | os.PathLike[str], lexical: Folder = None) -> dict[str, list[str]]:
    """Read each category's words.

    Parameters
    ----------
    source : "wordnet", "semcat" or path
        ``"wordnet"`` is the nine categories of the thesis's Table 6.1, within the words that have
        concreteness ratings. A path is a table with the columns ``category`` and ``word``, or a
        folder with a text file for each category and one word a line.
    lexical : path, optional
        A folder that holds the published lists. Without it they are fetched on first use.
    """
    if source == "wordnet":
        rated = set(read_concreteness(lexical).index)
        lists = read_categories(Path(__file__).parents[1] / "stimuli/wordnet")
        return {name: [word for word in lists[name] if word in rated] for name in TABLE_6_1}
    path = Path(source)
    if source != "semcat" and not path.is_dir():
        return {
            str(name): list(rows["word"])
            for name, rows in _table(path, "category", "word").groupby("category", sort=False)
        }
    files = locate("semcat", lexical) if source == "semcat" else sorted(path.glob("[!.]*.txt"))
    if not files:
        raise InputError(
            f"{path} has no .txt files. It needs one for each category, with one word a line."
        )
    names = [re.sub(r"-\d+$", "", file.stem) for file in files]  # SemCat appends the count
    return {
        name if names.count(name) == 1 else file.stem: [
            line.strip() for line in read_text(file).splitlines() if line.strip()
        ]
        for name, file in zip(names, files, strict=True)
    }


def read_relations(
    source: str | os.PathLike[str] = "semeval", lexical: Folder = None
) -> dict[str, list[tuple[str, str]]]:
    """Read each relation's pairs of words.

    ``"semeval"`` is the ten relations of the thesis's Table 6.2: the pairs of SemEval-2012 Task 2
    that are rated above zero. It is found as in `read_categories`, or ``source`` is its folder.
    Otherwise ``source`` is a table with the columns ``relation``, ``first`` and ``second``.
    """
    path = Path(source)
    if source != "semeval" and not path.is_dir():
        relations = _table(path, "relation", "first", "second").groupby("relation", sort=False)
        return {
            str(name): list(zip(rows["first"], rows["second"], strict=True))
            for name, rows in relations
        }
    files = locate("semeval", lexical if source == "semeval" else path)
    return {
        name: [
            (a, b)
            for file in files
            if file.match(f"GoldRatings-{group}.txt")
            for score, a, b in _RATED_PAIR.findall(read_text(file))
            if float(score) > 0
        ]
        for name, group in RELATIONS.items()
    }


def read_concreteness(lexical: Folder = None) -> pd.Series:
    """Each of 39,954 words' mean rating, from 1 (abstract) to 5 (concrete)."""
    (path,) = locate("concreteness", lexical)
    with reading(path, "concreteness ratings"):
        table = pd.read_csv(path, sep="\t", index_col="Word", keep_default_na=False)
        return table["Conc.M"].astype(float).rename("concreteness").rename_axis("word")


def _table(path: Path, *columns: str) -> pd.DataFrame:
    table = read_table(path, *columns)
    if (gaps := table[list(columns)].isin(MISSING).any(axis=1)).any():
        raise InputError(f"{path}, line {gaps.idxmax()} lacks one of {', '.join(columns)}.")
    return table.assign(**{columns[0]: one_spelling(table[columns[0]])})
