"""Cross-validation folds that keep dependent rows together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from neurosem.core.linalg import Rows

MAX_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Fold:
    """Ascending training and test rows. Rows in neither are the gap between them."""

    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Task:
    """One fit: choose penalties on ``folds``, refit on ``train``, and predict ``test`` if any."""

    train: Rows
    folds: Sequence[Fold]
    test: Rows | None = None


def pack(units: NDArray[np.integer], n_folds: int) -> Rows:
    """Each row's fold, with whole units packed into at most ``n_folds`` folds of like size."""
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) <= n_folds:
        return unit
    fold, filled = np.empty(len(sizes), np.intp), np.zeros(n_folds, np.intp)
    for largest in np.argsort(-sizes, kind="stable"):
        fold[largest] = filled.argmin()
        filled[fold[largest]] += sizes[largest]
    return fold[unit]


def cut(time: NDArray[np.integer], n_folds: int) -> Rows:
    """Each row's fold, with time cut into even stretches as scikit-learn's ``KFold`` does."""
    moments, moment = np.unique(time, return_inverse=True)
    stretches = np.array_split(moments, min(n_folds, len(moments)))
    return np.repeat(np.arange(len(stretches)), [len(each) for each in stretches])[moment]


def hold_out(fold: Rows, run: NDArray[np.integer], gap: int) -> list[Fold]:
    """Hold out each fold in turn, and train on rows more than ``gap`` away within their run.

    The gap is at most a quarter of a typical held-out stretch, so that rows remain to train on.
    """
    order = np.argsort(run, kind="stable")
    new_run = np.diff(run[order]) != 0
    gap = min(gap, len(fold) // (1 + int(np.sum(new_run | (np.diff(fold[order]) != 0)))) // 4)
    place = np.empty(len(fold), np.intp)  # runs laid end to end, further apart than the gap
    place[order] = np.arange(len(fold)) + gap * np.r_[0, np.cumsum(new_run)]
    folds = []
    for label in np.unique(fold):
        held = np.zeros(place.max() + 1, np.uint8)
        held[place[fold == label]] = 1
        near = maximum_filter1d(held, 2 * gap + 1, mode="constant")[place]
        folds.append(Fold(np.flatnonzero(near == 0), np.flatnonzero(fold == label)))
    return folds


def nest(outer: Sequence[Fold], split: Callable[[Rows], Sequence[Fold]]) -> list[Task]:
    """A task for each outer fold, which never sees that fold while it chooses its penalties.

    Where they can be, the inner folds are the other outer folds: leaving out a and b is leaving
    out b and a, so ten folds need only 45 training sets. Otherwise ``split`` makes them.
    """
    tested = np.concatenate([fold.test for fold in outer])
    every_row_once = np.array_equal(np.sort(tested), np.arange(len(tested)))
    if not (3 <= len(outer) <= 2 * MAX_FOLDS and every_row_once):
        return [Task(a.train, split(a.train), a.test) for a in outer]
    return [
        Task(
            a.train,
            [Fold(a.train[np.isin(a.train, b.train)], b.test) for b in outer if b is not a],
            a.test,
        )
        for a in outer
    ]
