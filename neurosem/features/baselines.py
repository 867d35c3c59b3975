"""Bands that need nothing but the events: rates, position, and any column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.events import Events, bare
from neurosem.features.bands import Band
from neurosem.features.timing import Signal
from neurosem.io.tables import parse_numbers

MAX_LEVELS = 5000
_SETTLING = np.array([10.0, 60.0, 300.0])  # seconds


@dataclass(frozen=True)
class Baseline(Band):
    """A simple property of words or phonemes, which counts each of them once."""

    source: str
    column: str
    values: Callable[[pd.DataFrame], NDArray[np.floating]]

    @property
    def description(self) -> Mapping[str, Any]:
        return {"source": self.source}

    def signal(self, events: Events) -> Signal:
        rows = events.having(self.column)
        return Signal.of(rows, self.values(rows), "count")


def _one_each(rows: pd.DataFrame) -> NDArray[np.floating]:
    return np.ones((len(rows), 1))


def _letters(rows: pd.DataFrame) -> NDArray[np.floating]:
    return np.array([[len(bare(word))] for word in rows["word"]], float)


def _newness(rows: pd.DataFrame) -> NDArray[np.floating]:
    """How lately the story began, fading at three rates."""
    onset = rows["onset"].to_numpy(float)
    return np.exp((onset[0] - onset)[:, None] / _SETTLING)


BASELINES = {
    band.name: band
    for band in (
        Baseline("word-rate", "word", _one_each),
        Baseline("phoneme-rate", "phoneme", _one_each),
        Baseline("word-length", "word", _letters),
        Baseline("position", "word", _newness),
    )
}


@dataclass(frozen=True)
class Column(Band):
    """An events column: its numbers as they are, or one dimension for each of its ``levels``."""

    column: str
    levels: Sequence[str] | None

    @classmethod
    def of(cls, column: str, events: Sequence[Events]) -> "Column":
        """Numbers if all runs hold numbers, else the labels that they hold."""
        cells = [each.having(column)[column] for each in events]
        if all(pd.api.types.is_numeric_dtype(each) for each in cells):
            return cls(column, None)
        if column not in ("trial_type", "word", "stim_file"):
            wrong = [parse_numbers(each)[1] for each in cells]
            if 0 < np.concatenate(wrong).mean() < 0.5:
                run = next(index for index, each in enumerate(wrong) if each.any())
                cell = cells[run][wrong[run]].iloc[0]
                raise InputError(
                    f"{events[run].name}: {column} holds numbers, but also {cell!r}. Write n/a "
                    "for a missing value."
                )
        levels = sorted({str(cell) for each in cells for cell in each})
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"The column {column!r} has {len(levels):,} labels, over the limit of "
                f"{MAX_LEVELS:,}."
            )
        return cls(column, levels)

    @property
    def description(self) -> Mapping[str, Any]:
        return {"source": f"column:{self.column}", "levels": self.levels}

    def signal(self, events: Events) -> Signal:
        rows = events.having(self.column)
        if self.levels is None:
            values = rows[[self.column]].to_numpy(float)
            if not np.isfinite(values).all():
                raise InputError(
                    f"{events.name}: the column {self.column!r} holds an infinite value."
                )
        else:
            level = pd.Index(self.levels).get_indexer(pd.Index(rows[self.column].astype(str)))
            if level.min() < 0:
                unknown = rows[self.column].iloc[level.argmin()]
                raise InputError(
                    f"{events.name}: the model has no {self.column} {unknown!r}, only "
                    f"{list(self.levels)}."
                )
            values = np.equal.outer(level, np.arange(len(self.levels))).astype(np.float32)
        spoken = "word" in rows and rows["word"].notna().all()
        return Signal.of(rows, values, "word" if spoken else "time")
