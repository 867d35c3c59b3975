"""Feature spaces: what each takes from the events."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.events import Events, bare
from neurosem.features.embedding import Embedding, load_embedding
from neurosem.features.timing import Signal
from neurosem.io.tables import parse_numbers

MIN_COVERAGE = 0.25
MAX_LEVELS = 5000
_SETTLING = np.array([10.0, 60.0, 300.0])  # seconds


class Band(Protocol):
    """One feature space."""

    @property
    def name(self) -> str: ...

    @property
    def column(self) -> str:
        """The events column that it needs."""

    @property
    def description(self) -> Mapping[str, Any]:
        """What `load_band` needs to make it again."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever a file or model behind it does."""

    def signal(self, events: Events) -> Signal: ...


def _signal(rows: pd.DataFrame, values: NDArray[np.floating], weighting: Any) -> Signal:
    return Signal(
        rows["onset"].to_numpy(float), rows["duration"].to_numpy(float), values, weighting
    )


@dataclass(frozen=True)
class Baseline:
    """A simple property of words or phonemes, which counts each of them once."""

    name: str
    column: str
    values: Callable[[pd.DataFrame], NDArray[np.floating]]
    fingerprint: str = ""

    @property
    def description(self) -> Mapping[str, Any]:
        return {"source": self.name}

    def signal(self, events: Events) -> Signal:
        rows = events.having(self.column)
        return _signal(rows, self.values(rows), "count")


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
class Column:
    """An events column: its numbers as they are, or one dimension for each of its ``levels``."""

    column: str
    levels: Sequence[str] | None
    fingerprint: str = ""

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
    def name(self) -> str:
        return self.column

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
        return _signal(rows, values, "word" if spoken else "time")


@dataclass(frozen=True)
class Coverage:
    """The share of the words that have a vector, and the commonest that have none."""

    share: float
    missing: Mapping[str, int]


@dataclass(frozen=True)
class Words:
    """The words' vectors in an embedding."""

    embedding: Embedding
    column: str = "word"

    @property
    def name(self) -> str:
        return (
            re.split(r"[/\\:]", self.description["source"].rstrip("/"))[-1]
            .removesuffix(".gz")
            .rsplit(".", 1)[0]
        )

    @property
    def description(self) -> Mapping[str, Any]:
        return self.embedding.description

    @property
    def fingerprint(self) -> str:
        return self.embedding.fingerprint

    def coverage(self, events: Sequence[Events]) -> Coverage:
        """How many of these events' words are known. Very few is an error."""
        counts = Counter(word for each in events for word in each.having("word")["word"])
        missing = Counter(
            {
                w: n
                for (w, n), known in zip(
                    counts.items(), self.embedding.known(list(counts)), strict=True
                )
                if not known
            }
        )
        coverage = Coverage(1 - missing.total() / counts.total(), dict(missing.most_common(10)))
        if coverage.share < MIN_COVERAGE:
            raise InputError(
                f"{self.description['source']} has vectors for only {coverage.share:.0%} of the "
                "words in "
                f"{events[0].name}; it lacks {list(coverage.missing)[:5]}. Is it for another "
                "language?"
            )
        return coverage

    def signal(self, events: Events) -> Signal:
        rows = events.having("word")
        rows = rows[self.embedding.known(list(rows["word"]))]
        return _signal(rows, self.embedding.embed(list(rows["word"])), "word")


def column_of(source: str) -> str:
    """The events column that a source needs, without loading it."""
    if source in BASELINES:
        return BASELINES[source].column
    return source.removeprefix("column:") if source.startswith("column:") else "word"


def load_band(description: Mapping[str, Any], events: Sequence[Events] = ()) -> Band:
    """The band that ``{"source": ..., **options}`` describes. ``events`` give a column its levels."""
    source = description["source"]
    if source in BASELINES:
        return BASELINES[source]
    if source.startswith("column:"):
        name = column_of(source)
        return (
            Column(name, description["levels"])
            if "levels" in description
            else Column.of(name, events)
        )
    if ":" not in source and not Path(source).suffix and not Path(source).exists():
        close = get_close_matches(Path(source).name, BASELINES, 1)
        raise InputError(
            f"The features {source!r} are neither a file nor one of {', '.join(BASELINES)}, "
            "column:NAME and hf:NAME." + (f" Did you mean {close[0]}?" if close else "")
        )
    return Words(load_embedding(**description))
