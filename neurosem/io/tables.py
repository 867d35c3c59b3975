"""Delimited text tables, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.io.files import read_text, reading, write_text

MISSING = ("n/a", "")
_NO_NUMBER = (*MISSING, "na", "nan", "none", "null", "#n/a")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_FORMULA = re.compile(r"[=+@-]")
_TITLE_ROWS = 20


def read_rows(
    path: Path, is_header: Callable[[list[str]], bool] | None = None
) -> dict[int, list[str]]:
    """The cells of each row that is not empty, by line number, from the header on.

    Tabs, semicolons or commas separate them. Without ``is_header``, or if it accepts no row, the
    first row with the most cells among the first few is the header.
    """
    text = read_text(path)
    top = [line for line in text.split("\n", 4 * _TITLE_ROWS)[: 4 * _TITLE_ROWS] if line.strip()]
    delimiter = next((d for d in "\t;," if 2 * sum(d in line for line in top) > len(top)), "\t")
    with reading(path, "a table"):
        records = _records(
            text, delimiter, max((line.count(delimiter) for line in top[:3]), default=0)
        )
        rows = _tab_separated(records) if delimiter == "\t" else _quoted(records, delimiter)
    rows = {line: row for line, row in rows.items() if any(row)}
    if not rows:
        raise InputError(f"{path} is empty.")
    first = list(rows)[:_TITLE_ROWS]
    filled = {line: np.count_nonzero(rows[line]) for line in first}
    fullest = next(
        line for line in first if 2 * filled[line] > max(filled.values()) or filled[line] > 1
    )
    start = next((line for line in first if is_header and is_header(rows[line])), fullest)
    return {line: row for line, row in rows.items() if line >= start}


def _records(text: str, delimiter: str, per_row: int) -> dict[int, str]:
    """The lines by number, joined where a quoted cell holds line breaks.

    Two rows that each have a lone quote hold twice ``per_row`` delimiters, and so stay apart.
    """
    lines = dict(enumerate(text.split("\n"), 1))
    odd = [number for number, line in lines.items() if line.count('"') % 2]
    for first, last in pairwise(odd):
        span = range(first, last + 1)
        if (
            first in lines
            and len(span) <= _TITLE_ROWS
            and sum(lines[n].count(delimiter) for n in span) < 2 * per_row
        ):
            lines[first] = " ".join([lines[first], *map(lines.pop, span[1:])])
    return lines


def _tab_separated(records: dict[int, str]) -> dict[int, list[str]]:
    """In TSV a quote is part of a word, unless the file shows that its writer quotes cells."""
    rows = {i: [cell.strip() for cell in line.split("\t")] for i, line in records.items()}
    if not any('"' in line for line in records.values()):
        return rows
    always = any(
        _QUOTED.fullmatch(cell) for cell in next((row for row in rows.values() if any(row)), [])
    )

    def unquote(cell: str) -> str:
        match = _QUOTED.fullmatch(cell)
        return (
            match[1].replace('""', '"')
            if match and (always or re.search('""|,', match[1]))
            else cell
        )

    return {line: [unquote(cell) for cell in row] for line, row in rows.items()}


def _quoted(records: dict[int, str], delimiter: str) -> dict[int, list[str]]:
    """Record by record, so that a lone quote cannot swallow the rows after it."""
    rows = {}
    for number, line in records.items():
        quoting: Any = csv.QUOTE_NONE if line.count('"') % 2 else csv.QUOTE_MINIMAL
        cells = next(
            csv.reader([line], delimiter=delimiter, quoting=quoting, skipinitialspace=True), []
        )
        rows[number] = [cell.strip() for cell in cells]
    return rows


def as_frame(
    path: Path, rows: dict[int, list[str]], names: Sequence[str] | None = None
) -> pd.DataFrame:
    """Text cells under the first row's names, or under ``names``. The index is the line number."""
    if names is None:
        names, rows = next(iter(rows.values())), dict(list(rows.items())[1:])
    width = len(names)
    for line, row in rows.items():
        if any(row[width:]):
            raise InputError(
                f"{path}, line {line} has {len(row)} cells, but the header has {width}."
            )
    cells = [row[:width] + [""] * (width - len(row)) for row in rows.values() if row != names]
    lines = [line for line, row in rows.items() if row != names]
    table = pd.DataFrame(cells, lines, list(names), object)
    table = table.loc[:, table.columns != ""]  # an unnamed column is a row index, or padding
    if table.columns.has_duplicates:
        raise InputError(
            f"{path} has two columns named {table.columns[table.columns.duplicated()][0]!r}."
        )
    return table


def read_table(path: Path, *columns: str) -> pd.DataFrame:
    """Text cells under lower-case names, of which ``columns`` must be some."""
    rows = read_rows(path, lambda row: set(columns) <= {cell.lower() for cell in row})
    table = as_frame(path, rows).rename(columns=str.lower)
    if not set(columns) <= set(table) or table.empty:
        raise InputError(f"{path} needs rows under the columns {', '.join(columns)}.")
    return table


def one_spelling(labels: pd.Series) -> pd.Series:
    """Labels that differ only in case, encoding or a last full stop, all as the first is spelled."""
    keys = labels.astype(str).str.normalize("NFKC").str.casefold().str.rstrip(".")
    return labels.groupby(keys.to_numpy()).transform("first")


def parse_numbers(cells: pd.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, NaN where missing, and which cells are something else.

    A comma is a decimal mark, unless the column also has points.
    """
    try:
        return cells.to_numpy().astype(np.float64), np.zeros(len(cells), bool)
    except ValueError:
        text = cells.astype(str).str.replace("\N{MINUS SIGN}", "-")
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    return values, np.isnan(values) & ~text.str.lower().isin(_NO_NUMBER).to_numpy()


def numbers(path: Path, cells: pd.Series) -> NDArray[np.float64]:
    """A column that must hold numbers."""
    values, wrong = parse_numbers(cells)
    if wrong.any():
        line = cells.index[wrong.argmax()]
        raise InputError(
            f"{path}, line {line}: {cells.name} is {cells[line]!r}, which is not a number."
        )
    return values


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write BIDS TSV. Text that a spreadsheet would run as a formula gets an apostrophe first."""

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return ("'" if _FORMULA.match(cell) else "") + " ".join(cell.split())

    buffer = io.StringIO()
    safe = table.map(as_text).set_axis([as_text(name) for name in table.columns], axis=1)
    safe.to_csv(
        buffer, sep="\t", na_rep="n/a", index=False, float_format="%.7g", lineterminator="\n"
    )
    write_text(path, buffer.getvalue())
