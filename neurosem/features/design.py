"""The design matrix X of some bands, built run by run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from neurosem.data.events import Events
from neurosem.features.bands import Band
from neurosem.features.timing import Seconds, Signal, Timing


@dataclass(eq=False)
class Features:
    """Named bands, not yet delayed, and how they reach a recording's clock."""

    bands: Sequence[Band]
    timing: Timing
    _last: tuple[Events, list[Signal]] | None = field(default=None, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        """The bands' names, numbered where they would be the same."""
        names = [band.name for band in self.bands]
        return [
            f"{name}-{i + 1}" if names.count(name) > 1 else name for i, name in enumerate(names)
        ]

    def design(self, events: Events, times: Seconds, tr: float) -> list[NDArray[np.float64]]:
        """Each band's (samples, delays x dims) at samples that start at ``times``.

        Events before the first sample count, and before the first event there is silence.
        """
        if self._last is None or not self._last[0].table.equals(
            events.table
        ):  # repeats come in a row
            self._last = events, [band.signal(events) for band in self.bands]
        return [self.timing.align(signal, times, tr) for signal in self._last[1]]
