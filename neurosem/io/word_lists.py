"""Lists of categories and relations: the user's own, SemCat and SemEval-2012."""

import os
import re
from pathlib import Path

import pandas as pd

from neurosem.data.errors import InputError
from neurosem.io.files import read_text
from neurosem.io.tables import MISSING, as_frame, read_rows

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
_RATED_PAIR = re.compile(r'^\s*(-?[\d.]+)\s+"([^":]+):([^":]+)"', re.MULTILINE)


def read_categories(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read each category's words.

    ``path`` is a table with the columns ``category`` and ``word``, or a folder with a text file for
    each category and one word a line, as SemCat's ``Categories`` is.
    """
    path = Path(path)
    if not path.is_dir():
        return {
            str(name): list(rows["word"])
            for name, rows in _table(path, "category", "word").groupby("category", sort=False)
        }
    files = sorted(path.glob("[!.]*.txt"))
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


def read_relations(path: str | os.PathLike[str]) -> dict[str, list[tuple[str, str]]]:
    """Read each relation's pairs of words.

    ``path`` is a table with the columns ``relation``, ``first`` and ``second``, or a folder with
    SemEval-2012 Task 2's gold ratings. That gives the ten relations of the thesis's Table 6.2, with
    the pairs rated above zero.
    """
    path = Path(path)
    if not path.is_dir():
        relations = _table(path, "relation", "first", "second").groupby("relation", sort=False)
        return {
            str(name): list(zip(rows["first"], rows["second"], strict=True))
            for name, rows in relations
        }
    found = {}
    for name, group in RELATIONS.items():
        files = sorted(path.rglob(f"GoldRatings-{group}.txt"), key=lambda file: file.name)
        if not files:
            raise InputError(
                f"{path} has no GoldRatings-{group}.txt of SemEval-2012 Task 2, for {name}."
            )
        found[name] = [
            (a, b)
            for file in files
            for score, a, b in _RATED_PAIR.findall(read_text(file))
            if float(score) > 0
        ]
    return found


def _table(path: Path, *columns: str) -> pd.DataFrame:
    rows = read_rows(path, lambda row: set(columns) <= {cell.lower() for cell in row})
    table = as_frame(path, rows).rename(columns=str.lower)
    if not set(columns) <= set(table) or table.empty:
        raise InputError(f"{path} needs rows under the columns {', '.join(columns)}.")
    if (gaps := table[list(columns)].isin(MISSING).any(axis=1)).any():
        raise InputError(f"{path}, line {gaps.idxmax()} lacks one of {', '.join(columns)}.")
    return table
