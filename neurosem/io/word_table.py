"""A user's own table of word features: one row a word, or one column a word."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.io.tables import MISSING, as_frame, numbers, parse_numbers, read_rows

logger = logging.getLogger(__name__)


def read_word_table(path: Path) -> tuple[list[str], NDArray[np.float64]]:
    """The words, and their vectors (words, dims). A word with a missing value is left out."""
    rows = read_rows(path)
    first, *rest = rows.values()
    header = bool(_is_text(first[1:]).any()) or first[1:] in _countings(len(first) - 1)

    body = dict(list(rows.items())[header:]) if rest else {}
    cells = as_frame(path, body, [f"column {i + 1}" for i in range(len(first))])
    cells = cells.loc[:, (cells != "").any()]
    if cells.empty:
        raise InputError(f"{path} needs one row or one column of numbers for each word.")
    textual = [name for name in cells if _is_text(list(cells[name])).mean() > 0.5]
    numbered = not first[0] and len(cells.columns) > 1  # an unnamed first column counts the rows
    values = cells.drop(columns=[*textual[:1], *cells.columns[:numbered]], errors="ignore")
    if values.empty or not (textual or header):
        raise InputError(
            f"{path} needs words in its first column or its first row, and numbers beside them."
        )
    vectors = np.column_stack([numbers(path, values[name]) for name in values])
    if textual:
        words = list(cells[textual[0]])
    else:
        words, vectors = [first[int(name.split()[1]) - 1] for name in values], vectors.T
    whole = np.isfinite(vectors).all(axis=1)
    if not whole.all():
        logger.warning("%s: left out %d words with missing values.", path, (~whole).sum())
    return [word for word, kept in zip(words, whole, strict=True) if kept], vectors[whole]


def _is_text(cells: list[str]) -> NDArray[np.bool_]:
    values, _ = parse_numbers(pd.Series(cells, dtype=object))
    return np.isnan(values) & ~np.isin(cells, (*MISSING, "NA"))


def _countings(n: int) -> list[list[str]]:
    """The headers that merely number n columns."""
    return [[str(i + start) for i in range(n)] for start in (0, 1)] if n > 1 else []
