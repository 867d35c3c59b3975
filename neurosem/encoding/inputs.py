"""Checks on the arrays and splitters that users hand to an encoding model."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from neurosem.core.batches import Responses
from neurosem.core.folds import Fold
from neurosem.core.linalg import Rows
from neurosem.data.errors import InputError

MAX_LAGS = 1000


def as_design(X: ArrayLike, n_samples: int) -> NDArray[np.floating]:
    """A finite (samples, features) array."""
    x: NDArray[np.floating] = check_array(X, dtype=[np.float64, np.float32], input_name="X")
    if len(x) != n_samples:
        raise InputError(
            f"X has {len(x)} rows and Y has {n_samples}. Both need one row a sample: "
            "X is (samples, features) and Y is (samples, sites)."
        )
    return x


def as_responses(Y: Any) -> Responses:
    """A (samples, sites) array. One that lies on disk stays there."""
    if Y is None:
        raise InputError("An encoding model requires y to be passed, but the target y is None.")
    sliceable = isinstance(getattr(Y, "dtype", None), np.dtype) and hasattr(Y, "__getitem__")
    if not (sliceable and Y.dtype.kind in "fiu" and len(Y.shape) == 2 and 0 not in Y.shape):
        Y = check_array(
            Y,
            dtype=[np.float64, np.float32],
            ensure_2d=False,
            ensure_all_finite=False,
            input_name="y",
        )
        Y = Y.reshape(len(Y), -1)
    responses: Responses = Y
    return responses


def splitter_folds(cv: Any, rows: Rows, groups: NDArray[np.intp]) -> list[Fold]:
    """The folds that a scikit-learn splitter, or a list of index pairs, makes of ``rows``."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        pairs = list(check_cv(cv).split(rows[:, None], None, groups[rows]))
    folds = [Fold(np.sort(rows[train]), np.sort(rows[test])) for train, test in pairs]
    for fold in folds:
        both = np.concatenate([fold.train, fold.test])
        if not (len(fold.train) and len(fold.test)) or np.bincount(both).max() > 1:
            raise InputError(
                "Each fold of cv needs training rows and test rows, none of them twice."
            )
    if not folds:
        raise InputError("cv gave no folds. If it is a generator, pass a list of its folds.")
    return folds


def fold_count(cv: Any) -> int | None:
    """The number of folds, if ``cv`` is one."""
    if not isinstance(cv, int | np.integer):
        return None
    if cv < 2:
        raise InputError(f"cv must be at least 2 folds, not {cv}.")
    return int(cv)


def lag_steps(lags: Sequence[float], tr: float | None) -> Rows:
    """Whole numbers of samples, from a first to a last lag in seconds."""
    if tr is None or not tr > 0:
        raise InputError("Lags need tr, the seconds between samples.")
    if len(lags) != 2 or not 0 <= lags[1] - lags[0] < MAX_LAGS * tr:
        raise InputError(
            f"lags are the first and the last, in seconds and at most {MAX_LAGS:,} samples apart, not {lags}."
        )
    return np.arange(round(lags[0] / tr), round(lags[1] / tr) + 1)


def check_confidence(confidence: float | None) -> None:
    """Refuse a confidence level that is not a share."""
    if confidence is not None and not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
