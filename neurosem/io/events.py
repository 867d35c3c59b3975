"""Event tables and word timings, in the forms that datasets and aligners have them."""

import json
import logging
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from neurosem.data.errors import InputError
from neurosem.data.events import Events, bare
from neurosem.io.files import read_text, reading
from neurosem.io.tables import MISSING, as_frame, numbers, parse_numbers, read_rows
from neurosem.io.textgrid import read_textgrid

logger = logging.getLogger(__name__)

MAX_SECONDS = 1e6
_SLOWEST_WORD = 30  # seconds; a typical word longer than this is in milliseconds
_SPELLINGS = {
    "onset": ("onset", "start", "start_time", "tmin", "xmin", "begin"),
    "end": ("end", "offset", "end_time", "tmax", "xmax", "stop"),
    "word": ("word", "words", "item", "token", "text"),
}
_WORD_INDEX = "word_idx"
_LABELS = ("word", "phoneme", "trial_type", "stim_file")  # text even when it looks like numbers
_MARK = re.compile(r"sp|spn|sil|br|lg|ls|ns|sentence_(start|end)|\{.*\}?|\[.*\]|<.*>")
_PRAAT_CODE = re.compile(r"\\[`'\"]+\s*")


def read_events(path: str | os.PathLike[str], tier: str | None = None) -> pd.DataFrame:
    """Read events or word timings.

    Parameters
    ----------
    path : path
        A BIDS ``events.tsv``; a table of ``word``, ``start``, ``end`` or of ``item``, ``onset``,
        ``offset``; a Praat TextGrid; Gentle's CSV; or Whisper's JSON with word timestamps.
    tier : str, optional
        The TextGrid tier that holds the words, where its name does not say so.

    Returns
    -------
    DataFrame
        ``onset`` and ``duration`` in seconds, sorted by onset, then ``word`` and any other columns.
        A TextGrid's phonemes are further rows, with a ``phoneme`` and no ``word``.
        ``attrs["unaligned"]`` counts the words that were left out for having no time.
    """
    path = Path(path)
    match path.suffix.lower():
        case ".textgrid":
            table = _without_marks(read_textgrid(path, tier))
        case ".json":
            table = _read_whisper(path)
        case _:
            table = _merge_tokens(_read_table(path))
    table.attrs = {}
    unaligned = int(table["onset"].isna().sum())
    table = table.dropna(subset="onset").sort_values("onset", kind="stable", ignore_index=True)
    if unaligned:
        logger.warning("%s: left out %d rows that have no onset.", path, unaligned)
    _check_times(path, table)
    table = table.astype({name: "str" for name in _LABELS if name in table})
    table.attrs = {"unaligned": unaligned}
    return table


def as_events(events: pd.DataFrame | str | os.PathLike[str], stimuli: Path) -> Events:
    """A user's own table of events, or its file."""
    table = events if isinstance(events, pd.DataFrame) else read_events(events)
    if "onset" not in table or table.empty:
        raise InputError("The events need at least one row, and an `onset` column in seconds.")
    table = table.assign(duration=table.get("duration", np.nan))
    return Events(table.sort_values("onset", kind="stable", ignore_index=True), (), stimuli)


def read_tokens(path: Path) -> pd.DataFrame:
    """The rows behind a table's words: each one's ``word``, its ``row``, and its word's ``place``.

    ``attrs["rows"]`` counts all rows, also those that are no words or have no time.
    """
    table = _read_table(path)
    if "word" not in table:
        raise InputError(f"{path} has no word column.")
    rows = table.attrs.pop("rows")
    tokens = table.dropna(subset=["onset", "word"]).sort_values("onset", kind="stable")
    place = pd.factorize(tokens.get(_WORD_INDEX, tokens.index))[0]
    tokens = pd.DataFrame(
        {"word": tokens["word"], "row": np.searchsorted(rows, tokens.index), "place": place}
    )
    tokens.attrs["rows"] = len(rows)
    return tokens


def _merge_tokens(table: pd.DataFrame) -> pd.DataFrame:
    """One row a word, where a word's tokens each have a row. Their numbers are averaged."""
    if _WORD_INDEX not in table or "word" not in table:
        return table
    word = table.groupby([_WORD_INDEX, "word", "onset"], dropna=False, sort=False)
    numeric = table.select_dtypes("number").columns.drop([_WORD_INDEX, "onset"], errors="ignore")
    return table.assign(**word[list(numeric)].transform("mean"))[word.cumcount() == 0]


def _key(name: str) -> str:
    """A header cell without its case and its unit of seconds."""
    return re.sub(r"\s*[(\[_](s|sec|secs|seconds)[)\]]?$", "", name.lower()).replace(" ", "_")


def _read_table(path: Path) -> pd.DataFrame:
    def is_header(row: list[str]) -> bool:
        return any(_key(cell) in _SPELLINGS["onset"] for cell in row) and not any(
            map(_is_number, row)
        )

    rows = read_rows(path, is_header)
    first = next(iter(rows.values()))
    if is_header(first):
        cells = as_frame(path, rows)
    elif any(len(row) > 3 and _is_number(row[3]) for row in rows.values()) and not (
        any(first[4:]) or _is_number("".join(first[1:2]))
    ):
        cells = as_frame(path, rows, ["word", "", "onset", "end"])  # Gentle
    else:
        raise InputError(
            f"{path} has no `onset` or `start` column. Its first row is: {', '.join(first)}."
        )
    keys = {_key(name): name for name in cells}
    bids = "onset" in keys and "duration" in keys
    names = {keys[key]: key for key in ("duration", *_LABELS) if key in keys}
    for name, spellings in _SPELLINGS.items():
        if found := [keys[key] for key in spellings[: 1 if bids else None] if key in keys]:
            names[found[0]] = name
    cells = cells.rename(columns=names)

    table = pd.DataFrame({"onset": numbers(path, cells["onset"]), "duration": np.nan}, cells.index)
    if "duration" in cells:
        table["duration"] = numbers(path, cells["duration"])
    elif "end" in cells:
        table["duration"] = numbers(path, cells.pop("end")) - table["onset"]
    for name in sorted(
        cells.columns.drop(["onset", "duration"], errors="ignore"), key=lambda n: n != "word"
    ):
        values, wrong = parse_numbers(cells[name])
        table[name] = (
            cells[name].mask(cells[name].isin(MISSING))
            if name in _LABELS or wrong.any()
            else values
        )
    table.attrs["rows"] = cells.index.tolist()
    return table if bids or "word" not in table else _without_marks(table, punctuation_too=False)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d*)?(e[+-]?\d+)?", cell, re.IGNORECASE))


def _read_whisper(path: Path) -> pd.DataFrame:
    text = read_text(path)
    with reading(path, "Whisper's JSON"):
        data = json.loads(text)
        words = data.get("words") or [
            w for segment in data.get("segments", []) for w in segment.get("words", [])
        ]
        rows = [(w.get("start"), w.get("end"), w.get("word", w.get("text")).strip()) for w in words]
        rows = rows or [
            (*chunk["timestamp"], chunk["text"].strip()) for chunk in data.get("chunks", [])
        ]
        table = pd.DataFrame(rows, columns=["onset", "duration", "word"]).astype(
            {"onset": float, "duration": float}
        )
    if table.empty or table["word"].str.contains(" ").mean() > 0.5:
        raise InputError(f"{path} has no times for single words. Run Whisper with word timestamps.")
    return table.assign(duration=table["duration"] - table["onset"])


def _without_marks(table: pd.DataFrame, punctuation_too: bool = True) -> pd.DataFrame:
    """Drop an aligner's marks for pauses, breaths and noise."""
    column = (
        table["word"].combine_first(table["phoneme"])
        if punctuation_too and "phoneme" in table
        else table["word"]
    )
    labels = column.fillna("").astype(str).map(lambda label: _PRAAT_CODE.sub("", label).strip())
    marks = labels.map(lambda label: bool(_MARK.fullmatch(label.lower())) or label == "#").astype(
        bool
    )
    if punctuation_too:
        marks |= table["word"].notna() & (labels.map(bare) == "")
    return table.assign(word=labels.where(table["word"].notna()))[~marks]


def _check_times(path: Path, table: pd.DataFrame) -> None:
    for name in ("onset", "duration"):
        if (beyond := table[name].abs() > MAX_SECONDS).any():
            raise InputError(
                f"{path} has the {name} {table[name][beyond].iloc[0]:g}, beyond the limit of "
                f"{MAX_SECONDS:,.0f} s. Times are in seconds, not milliseconds, from the start of "
                "the run."
            )
    if (backwards := table["duration"] < -1e-6).any():
        raise InputError(
            f"{path}: the event at {table['onset'][backwards].iloc[0]:g} s ends before it starts."
        )
    typical = table["duration"][table["word"].notna()].median() if "word" in table else 0
    if typical > _SLOWEST_WORD:
        raise InputError(
            f"{path}: a typical word lasts {typical:g}, so the times seem to be in milliseconds. "
            "They must be in seconds."
        )
