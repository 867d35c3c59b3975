"""What was presented and when."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from neurosem.data.errors import InputError

_EDGES = re.compile(r"^[\W_]+|[\W_]+$")


def bare(word: str) -> str:
    """A word without the punctuation around it."""
    return _EDGES.sub("", word)


@dataclass(frozen=True, eq=False)
class Events:
    """The events of one run.

    Attributes
    ----------
    table : sorted by ``onset``, with ``duration`` (seconds) and any other columns.
    files : where they were read from.
    """

    table: pd.DataFrame
    files: tuple[Path, ...] = field(default=())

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
            others = ", ".join(c for c in self.table if self.has(str(c)))
            raise InputError(f"{self.name} has no values in a {column!r} column. It has: {others}.")
        return self.table[self.table[column].notna()]
