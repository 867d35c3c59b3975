"""A band's values for some stimuli, saved so that a fit needs neither its model nor its files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.features.bands import Band, Coverage
from neurosem.features.cache import digest
from neurosem.features.timing import Signal
from neurosem.io.hdf5 import read_tree, write_tree

SAVED_ENDING = "_features.h5"
FORMAT_VERSION = 1


def _identity(events: Events, column: str) -> tuple[str, NDArray[np.float64], float]:
    """A hash of what was presented, its times from the first onset, and that onset."""
    rows = events.having(column)
    first = float(rows["onset"].iloc[0])
    labels = digest(rows[column].tolist())
    return labels, rows[["onset", "duration"]].to_numpy(float) - [first, 0], first


def _same_times(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    return np.allclose(a, b, rtol=0, atol=1e-6, equal_nan=True)


def save_band(path: Path, band: Band, events: Iterable[Events]) -> None:
    """Write the band's signal for each distinct stimulus among these runs' events."""
    stimuli: dict[str, dict[str, Any]] = {}
    distinct = []
    for each in events:
        labels, times, first = _identity(each, band.column)
        if not any(
            old["labels"] == labels and _same_times(old["times"], times) for old in stimuli.values()
        ):
            signal = band.signal(each)
            stimuli[str(len(stimuli))] = {
                "labels": labels,
                "times": times,
                **vars(signal),
                "onset": signal.onset - first,
            }
            distinct.append(each)
    coverage = band.coverage(distinct)
    about = {
        "description": band.description,
        "fingerprint": band.fingerprint,
        "column": band.column,
        "coverage": coverage and asdict(coverage),
        "labels": [each["labels"] for each in stimuli.values()],
    }
    write_tree(path, "features file", FORMAT_VERSION, {"about": [about], "stimuli": stimuli})


class SavedBand(Band):
    """A saved band. It describes itself as its source, so that a model can load that later."""

    def __init__(self, path: Path) -> None:
        self._path = path
        [self._about] = self._read("about")
        self.column = self._about["column"]

    @property
    def description(self) -> Mapping[str, Any]:
        return self._about["description"]

    @property
    def fingerprint(self) -> str:
        return self._about["fingerprint"]

    def files(self, events: Events) -> list[Path]:
        return [self._path]

    def coverage(self, events: Sequence[Events]) -> Coverage | None:
        return self._about["coverage"] and Coverage(**self._about["coverage"])

    def signal(self, events: Events) -> Signal:
        labels, times, first = _identity(events, self.column)
        for index in np.flatnonzero(np.array(self._about["labels"]) == labels):
            saved = self._read(f"stimuli/{index}")
            if _same_times(saved["times"], times):
                return Signal(
                    saved["onset"] + first, saved["duration"], saved["values"], saved["weighting"]
                )
        raise InputError(
            f"{self._path} has no features for {events.name}. Extract them again from these events."
        )

    def _read(self, part: str) -> Any:
        return read_tree(self._path, "features file", FORMAT_VERSION, part)
