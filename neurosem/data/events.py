"""What was presented and when."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neurosem.data.errors import InputError

SOUND_ENDINGS = (".wav", ".flac", ".ogg", ".oga", ".mp3")
STORY = "_story"  # the column that numbers a run's transcripts
_EDGES = re.compile(r"^[\W_]+|[\W_]+$")


def bare(word: str) -> str:
    """A word without the punctuation around it."""
    return _EDGES.sub("", word)


@dataclass(frozen=True)
class Play:
    """One playing of a stimulus file, in seconds. ``end`` is infinite where it is not known."""

    name: str
    onset: float
    end: float


@dataclass(frozen=True, eq=False)
class Events:
    """The events of one run.

    Attributes
    ----------
    table : sorted by ``onset``, with ``duration`` (seconds) and any other columns.
    files : where they were read from.
    stimuli : the folder that ``stim_file`` is relative to.
    """

    table: pd.DataFrame
    files: tuple[Path, ...] = ()
    stimuli: Path = Path()

    @property
    def name(self) -> str:
        """What messages call these events."""
        return str(self.files[-1]) if self.files else "The events table"

    def has(self, column: str) -> bool:
        """Whether any event has a value in ``column``."""
        return column in self.table and bool(self.table[column].notna().any())

    def having(self, column: str) -> pd.DataFrame:
        """The events with a value in ``column``, which must exist."""
        if not self.has(column):
            raise InputError(self.lacks(column))
        return self.table[self.table[column].notna()]

    def lacks(self, column: str) -> str:
        """The message for a column that is missing or empty."""
        others = ", ".join(
            str(name) for name in self.table if name != STORY and self.has(str(name))
        )
        return f"{self.name} has no values in a {column!r} column. It has: {others or 'no events'}."

    def plays(self) -> list[Play]:
        """Each playing of a ``stim_file``.

        Adjacent rows that name one file are parts of one playing if they are its words, or if they
        have different trial types, such as its music and then its story.
        """
        plays: list[Play] = []
        parts: set[str] = set()
        for row in self.having("stim_file").to_dict("records"):
            name, part = row["stim_file"], str(row.get("trial_type"))
            end = row["onset"] + row["duration"] if row["duration"] > 0 else math.inf
            spoken = isinstance(row.get("word"), str)
            if plays and name == plays[-1].name and (spoken or part not in parts):
                plays[-1] = Play(name, plays[-1].onset, end)
            else:
                plays.append(Play(name, row["onset"], end))
                parts = set()
            parts.add(part)
        return plays
