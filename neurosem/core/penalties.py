"""The alphas and band weights that cross-validation chooses among."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

N_ALPHAS = 20
N_CANDIDATES = 20
_NARROW = 16  # times fewer columns than the widest band


def alpha_grid(eigenvalues: NDArray[np.float64]) -> NDArray[np.float64]:
    """Alphas from almost no shrinkage to almost all, for ascending eigenvalues of ``X'X``."""
    smallest, largest = eigenvalues[[0, -1]]
    return np.geomspace(max(smallest / 100, largest * 1e-6), largest * 100, N_ALPHAS)


def band_candidates(widths: Sequence[int], power: Sequence[float]) -> NDArray[np.float64]:
    """Well-spread band weights, (candidates, bands), for bands with these sums of squares.

    A band's penalty is alpha over its weight, and the largest weight is 1. The candidates spread
    the bands' shares of the explained variance, so they do not depend on a band's units. The first
    is the plain ridge.
    """
    size = np.asarray(power)
    live = size > size.max() * 1e-24
    weights = np.zeros((1, len(size)))
    if live.sum() > 1:
        shares = _spread_shares(np.asarray(widths)[live])
        weights = np.zeros((1 + len(shares), len(size)))
        weights[1:, live] = shares / size[live]
    weights[0] = 1
    return weights / weights.max(axis=1, keepdims=True)


def _spread_shares(widths: NDArray[np.integer]) -> NDArray[np.float64]:
    """Each band alone, all bands together, and then whichever mix is furthest from those chosen.

    A narrow band beside a wide one can hardly overfit, so it needs few levels.
    """
    n, narrow = len(widths), widths * _NARROW <= widths.max()
    wide_levels, narrow_levels = (
        ([0, 1 / 64, 1 / 16, 1 / 4, 1], [0, 2, 32]) if n == 2 else ([0, 1 / 6, 1], [0, 8])
    )
    levels = [narrow_levels if each else wide_levels for each in narrow]
    if n <= 6:
        mixes = np.array(list(product(*levels)))
    else:
        rng = np.random.default_rng(0)
        mixes = np.column_stack([rng.choice(each, 1000) for each in levels])
    mixes = np.vstack(
        [np.eye(n), [each[-1] for each in levels], mixes[mixes[:, ~narrow].max(axis=1) == 1]]
    )
    points = np.sqrt(mixes / mixes.sum(axis=1, keepdims=True))
    chosen = list(range(n + 1))
    while len(chosen) < max(N_CANDIDATES - 1, 2 * n):
        nearness = (points @ points[chosen].T).max(axis=1)
        if nearness.min() > 1 - 1e-9:
            break
        chosen.append(int(nearness.argmin()))
    return mixes[chosen]
