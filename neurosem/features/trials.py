"""From a run's samples to one response a trial. Both ways are a matrix (trials, samples)."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurosem.data.cleaning import nuisance_basis, residual
from neurosem.data.errors import InputError
from neurosem.features.timing import Seconds, Signal, Timing


def trial_responses(
    Y: Any,
    onsets: ArrayLike,
    *,
    tr: float,
    durations: ArrayLike = 0.0,
    method: Literal["glm", "window"] = "glm",
    window: Sequence[float] = (4.0, 8.0),
) -> NDArray[np.floating]:
    """Each trial's response (trials, sites) in one run (samples, sites), which is detrended first.

    ``"glm"`` fits each trial's HRF beside one regressor for all the others (Mumford et al. 2012).
    ``"window"`` averages the samples that start from ``window[0]`` until ``window[1]`` seconds after
    the onset. A trial that the run does not cover is NaN.
    """
    if method not in ("glm", "window"):
        raise InputError(f"method must be 'glm' or 'window', not {method!r}.")
    y, onset = np.asarray(Y), np.asarray(onsets, float)
    times, nuisance = (
        tr * np.arange(len(y)),
        nuisance_basis(np.ones(len(y), bool), tr, True, None, None),
    )
    if method == "window":
        weights = window_weights(onset, times, window)
    else:
        weights = glm_weights(onset, np.broadcast_to(durations, onset.shape), times, nuisance)
    return weights @ residual(y.astype(np.float64), nuisance)


def window_weights(onsets: Seconds, times: Seconds, window: Sequence[float]) -> NDArray[np.float64]:
    """The mean of each trial's window."""
    since = times - onsets[:, None] + 1e-6
    inside = (since >= window[0]) & (since < window[1])
    return inside / np.where(inside.any(axis=1), inside.sum(axis=1), np.nan)[:, None]


def glm_weights(
    onsets: Seconds,
    durations: Seconds,
    times: Seconds,
    nuisance: NDArray[np.float64],
    hrf: str = "spm",
) -> NDArray[np.float64]:
    """Each trial's least-squares estimate beside the sum of the others and the nuisance."""
    each = Signal(onsets, durations, np.eye(len(onsets)), "count")
    raw = Timing(hrf=hrf.partition("+")[0]).align(each, times, 1.0)
    own = residual(raw, nuisance)
    others = own.sum(axis=1, keepdims=True) - own
    apart = own - others * (own * others).sum(axis=0) / np.square(others).sum(axis=0).clip(1e-20)
    seen = np.square(raw).sum(axis=0)
    covered = (seen > 0) & (
        seen >= 0.25 * np.median(seen)
    )  # a clipped response gives a wild estimate
    return (apart / np.where(covered, np.square(apart).sum(axis=0), np.nan)).T
