"""The ridge of a design of adjacent lags, from its structure and without forming it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg

from neurosem.core.linalg import Rows, matmul

type Values = NDArray[np.floating]

_ROWS = 2048


def windows(x: Values, steps: Rows) -> Values:
    """A view (samples, features, lags) of one run. Beyond its ends a feature has its mean."""
    reach = int(np.abs(steps).max())
    padded = np.pad(x, [(reach, reach), (0, 0)], "mean")
    view = np.lib.stride_tricks.sliding_window_view(padded, len(steps), axis=0)
    return view[reach - steps[-1] :, :, ::-1][: len(x)]


def lagged_gram(run: Values) -> Values:
    """``X'X`` of `windows`. Moving both lags by one gains the first row and loses the last."""
    _, features, lags = run.shape
    gram = np.empty((features, lags, features, lags))
    for lag in range(lags):
        gram[:, 0, :, lag] = run[..., 0].T @ run[..., lag]
        gram[:, lag, :, 0] = gram[:, 0, :, lag].T
    for lag in range(1, lags):
        gained = np.multiply.outer(run[0, :, lag], run[0, :, 1:])
        lost = np.multiply.outer(run[-1, :, lag - 1], run[-1, :, :-1])
        gram[:, lag, :, 1:] = gram[:, lag - 1, :, :-1] + gained - lost
    return gram.reshape(features * lags, -1)


def lagged_ridge(
    xs: Sequence[Values], ys: Sequence[Values], steps: Rows, alpha: float
) -> tuple[Values, Values]:
    """Weights (sites, features x lags) and intercepts, for runs of X and Y and one penalty."""
    n, centre = sum(map(len, xs)), np.concatenate(xs).mean(axis=0, dtype=float)
    level = ys[0][:_ROWS].mean(axis=0)  # keeps a large offset out of float32 products
    gram = sum(lagged_gram(windows(x - centre, steps)) for x in xs)
    moments = np.zeros((len(centre) * len(steps) + 1, len(level) + 1))
    for x, y in zip(xs, ys, strict=True):
        run = windows((x - centre).astype(np.float32), steps)
        for start in range(0, len(x), _ROWS):
            own, data = run[start : start + _ROWS], y[start : start + _ROWS] - level
            moments += matmul(_with_ones(own.reshape(len(own), -1)).T, _with_ones(data)).numpy()
    mean = moments[:-1, -1] / n
    system = gram - n * np.outer(mean, mean) + alpha * np.eye(len(mean))
    cross = moments[:-1, :-1] - np.outer(mean, moments[-1, :-1])
    weights = linalg.solve(system, cross, assume_a="pos", check_finite=False).T
    return weights, level + moments[-1, :-1] / n - weights @ (mean + centre.repeat(len(steps)))


def _with_ones(values: Values) -> torch.Tensor:
    ones = np.ones((len(values), 1))
    return torch.from_numpy(np.hstack([values, ones], dtype=np.float32))
