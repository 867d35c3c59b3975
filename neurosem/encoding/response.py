"""Temporal response functions: one ridge over all lags at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from neurosem.core.linalg import Rows
from neurosem.data.samples import label_codes
from neurosem.encoding.effects import Values
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.inputs import as_design, as_responses, lag_steps


@dataclass(frozen=True, eq=False)
class ResponseFunction:
    """``kernel`` (sites, features, lags) in the caller's units, at ``lags`` in seconds.

    ``model`` is the fitted `Encoder`, whose design is that of `delay`.
    """

    kernel: NDArray[np.floating]
    lags: Values
    model: Encoder


def delay(
    X: ArrayLike, *, tr: float, lags: Sequence[float], groups: ArrayLike | None = None
) -> NDArray[np.floating]:
    """Each feature at each lag from the first to the last, (samples, features x lags).

    Before and after each run in ``groups`` a feature has its mean in that run.
    """
    x = as_design(X, len(np.asarray(X)))
    return _delayed(x, lag_steps(lags, tr), label_codes(groups, len(x), "groups"))


def response_function(
    model: Encoder,
    X: ArrayLike,
    Y: Any,
    *,
    tr: float,
    lags: Sequence[float] = (-0.2, 0.8),
    groups: ArrayLike | None = None,
) -> ResponseFunction:
    """Fit each site's response to each feature of ``X`` (samples, features), which is not delayed.

    ``lags`` are the first and the last, in seconds. To test the fit, give `delay`'s design to `evaluate`.
    """
    responses, steps = as_responses(Y), lag_steps(lags, tr)
    bands = None if model.bands is None else [width * len(steps) for width in model.bands]
    fitted = clone(model).set_params(bands=bands)
    fitted.fit(delay(X, tr=tr, lags=lags, groups=groups), responses, groups)
    return ResponseFunction(
        fitted.coef_.reshape(responses.shape[1], -1, len(steps)), steps * tr, fitted
    )


def _delayed(x: NDArray[np.floating], steps: Rows, run: Rows) -> NDArray[np.floating]:
    design, reach = np.empty((len(x), x.shape[1], len(steps)), x.dtype), int(np.abs(steps).max())
    for code in range(run.max() + 1):
        padded = np.pad(x[run == code], [(reach, reach), (0, 0)], "mean")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(steps), axis=0)[..., ::-1]
        design[run == code] = windows[reach - steps[-1] :][: len(padded) - 2 * reach]
    return design.reshape(len(x), -1)
