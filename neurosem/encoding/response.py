"""Temporal response functions: one ridge over all lags at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from neurosem.core.lagged import lagged_ridge, windows
from neurosem.core.linalg import Rows
from neurosem.data.samples import label_codes
from neurosem.encoding.effects import Values
from neurosem.encoding.encoder import Encoder, search_of
from neurosem.encoding.inputs import as_design, as_responses, lag_steps


@dataclass(frozen=True, eq=False)
class ResponseFunction:
    """``kernel`` (sites, features, lags) in the caller's units, at ``lags`` in seconds.

    ``intercept`` and ``alpha`` have a value for each site. The design is that of `delay`.
    """

    kernel: NDArray[np.floating]
    lags: Values
    intercept: NDArray[np.floating]
    alpha: NDArray[np.floating]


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
    x = as_design(X, responses.shape[0])
    run = label_codes(groups, len(x), "groups")
    if alpha := _only_penalty(model, x.shape[1] * len(steps), len(x)):
        y, ends = np.asarray(responses[:, :]), np.flatnonzero(np.diff(run)) + 1
        weights, intercept = lagged_ridge(np.split(x, ends), np.split(y, ends), steps, alpha)
        alphas = np.full(len(weights), alpha)
    else:
        bands = None if model.bands is None else [width * len(steps) for width in model.bands]
        fit = clone(model).set_params(bands=bands).fit(_delayed(x, steps, run), responses, groups)
        weights, intercept, alphas = fit.coef_, fit.intercept_, fit.alpha_
    kernel = weights.reshape(responses.shape[1], -1, len(steps))
    return ResponseFunction(kernel, steps * tr, intercept, alphas)


def _only_penalty(model: Encoder, columns: int, rows: int) -> float:
    """The alpha of a tall ridge that has nothing to choose, or else 0."""
    plain = model.bands is None and model.pca is None and model.protocol == "nested"
    alphas = search_of(model, columns).alphas if plain and columns <= rows else None
    return float(alphas[0]) if alphas is not None and len(alphas) == 1 else 0.0


def _delayed(x: NDArray[np.floating], steps: Rows, run: Rows) -> NDArray[np.floating]:
    parts = np.split(x, np.flatnonzero(np.diff(run)) + 1)
    return np.concatenate([windows(each, steps) for each in parts]).reshape(len(x), -1)
