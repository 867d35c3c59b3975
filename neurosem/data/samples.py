"""What the rows of X and Y are."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neurosem.core.folds import Fold, cut, hold_out, pack
from neurosem.core.linalg import Rows
from neurosem.data.errors import InputError

_FEWEST_ITEMS = 16  # with fewer distinct rows, the features are conditions and not items


@dataclass(frozen=True, eq=False)
class Samples:
    """For each row: its run, the stimulus it presents, and its place in that stimulus.

    Folds and permutations are made from this table alone. Censored samples have no row, and leave
    a hole in ``time``. Rows with the same stimulus and time are repeats.
    """

    run: NDArray[np.intp]
    stimulus: NDArray[np.intp]
    time: NDArray[np.intp]

    @classmethod
    def of_series(
        cls, x: NDArray[np.floating], groups: ArrayLike | None, stimuli: ArrayLike | None
    ) -> "Samples":
        """Rows in order of time. Without labels, runs with equal features are one stimulus."""
        run = label_codes(groups, len(x), "groups")
        if stimuli is None:
            stimulus = _runs_by_content(x, run)[run]
        else:
            stimulus = label_codes(stimuli, len(x), "stimuli")
        time = pd.Series(run).groupby([run, stimulus]).cumcount().to_numpy()
        return cls(run, stimulus, time)

    @classmethod
    def of_trials(
        cls, x: NDArray[np.floating], groups: ArrayLike | None, stimuli: ArrayLike | None
    ) -> "Samples":
        """Separate trials. Without labels, rows with equal features present one item."""
        if stimuli is None:
            stimuli, items = pd.factorize(np.array([_digest(row) for row in x], object))
            one_hot = np.count_nonzero(x, axis=1).max() <= 1 < x.shape[1]
            if one_hot or not _FEWEST_ITEMS <= len(items) < len(x):
                return cls.of_series(x, groups, None)
        run = label_codes(groups, len(x), "groups")
        return cls(run, label_codes(stimuli, len(x), "stimuli"), np.zeros(len(x), np.intp))

    def __len__(self) -> int:
        return len(self.run)

    @property
    def moment(self) -> NDArray[np.intp]:
        """A code for each row, which repeats share."""
        return self.stimulus * (self.time.max() + 1) + self.time

    def folds(self, rows: Rows, most: int, stretches: int, gap: int) -> list[Fold]:
        """Folds of ``rows``: at most ``most`` of whole stimuli, or ``stretches`` of a single one."""
        stimulus, time = self.stimulus[rows], self.time[rows]
        several = stimulus.min() < stimulus.max()
        fold = pack(stimulus, most) if several else cut(time, stretches)
        if fold.max() == 0:
            raise InputError(f"Cannot cross-validate on {len(rows)} sample(s) of one stimulus.")
        return [Fold(rows[f.train], rows[f.test]) for f in hold_out(fold, self.run[rows], gap)]


def label_codes(labels: ArrayLike | None, n: int, name: str) -> NDArray[np.intp]:
    """Labels of any type as 0, 1, ... in order of appearance; ``None`` labels all alike."""
    if labels is None:
        return np.zeros(n, np.intp)
    values = np.asarray(labels)
    if values.shape != (n,):
        raise InputError(f"{name} needs {n} labels in one list, but has the shape {values.shape}.")
    codes: NDArray[np.intp] = pd.factorize(values)[0]
    if codes.min() < 0:
        raise InputError(f"{name} has no label at position {codes.argmin()}.")
    return codes


def _digest(values: NDArray[np.floating]) -> bytes:
    return hashlib.sha1((values + 0.0).tobytes(), usedforsecurity=False).digest()  # -0.0 is 0.0


def _runs_by_content(x: NDArray[np.floating], run: NDArray[np.intp]) -> NDArray[np.intp]:
    """A code for each run. Runs share one if their features agree for as long as both last."""
    rows = [np.flatnonzero(run == code) for code in range(run.max() + 1)]
    codes = np.arange(len(rows))
    middle = min(len(each) for each in rows) // 2
    alike: dict[bytes, list[int]] = {}
    for code, own in enumerate(rows):
        earlier = alike.setdefault(_digest(x[own[middle]]), [])
        for other in earlier:
            n = min(len(own), len(rows[other]))
            if np.array_equal(x[own[:n]], x[rows[other][:n]]):
                codes[code] = other
                break
        else:
            earlier.append(code)
    return codes
