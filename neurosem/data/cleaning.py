"""Cleaning as one projection, which the data and the features both pass through."""

import numpy as np
import torch
from numpy.typing import NDArray

from neurosem.core.linalg import column_power, matmul

_SITES = 4096
_FLAT = 1e-5  # of a site's own variation: what is left of it after cleaning is rounding error


def nuisance_basis(
    kept: NDArray[np.bool_],
    tr: float,
    detrend: bool,
    high_pass: float | None,
    confounds: NDArray[np.float64] | None,
) -> NDArray[np.float64]:
    """An orthonormal basis, over the kept samples, of the mean, trend, drifts and confounds."""
    samples = np.arange(len(kept), dtype=np.float64)
    columns = [samples[:, None]] * detrend + ([] if confounds is None else [confounds])
    if high_pass:
        from nilearn.signal import create_cosine_drift

        columns.append(create_cosine_drift(high_pass, samples * tr)[:, :-1])
    nuisance = np.hstack([np.empty((len(kept), 0)), *columns])[kept]
    nuisance = nuisance[:, np.ptp(nuisance, axis=0) > 0]
    nuisance = (nuisance - nuisance.mean(axis=0)) / nuisance.std(axis=0)
    basis, sizes, _ = np.linalg.svd(
        np.column_stack([np.ones(len(nuisance)), nuisance]), full_matrices=False
    )
    return basis[:, sizes > 1e-8 * sizes[0]]


def residual(values: NDArray[np.float64], nuisance: NDArray[np.float64]) -> NDArray[np.float64]:
    """What the nuisance basis leaves of each column."""
    centred = values - values[0]  # so that a constant column leaves exactly zero
    return centred - nuisance @ (nuisance.T @ centred)


def clean(data: NDArray[np.float32], nuisance: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Turn (samples, sites) into z-scored residuals, in place, and return which sites are usable.

    A site that is constant or has missing values becomes zero.
    """
    basis = torch.from_numpy(nuisance).float()
    usable = []
    for y in torch.from_numpy(data).split(_SITES, dim=1):
        centred = y - y[len(y) // 2]
        centred /= centred.abs().amax(0)
        centred -= matmul(basis, matmul(basis.T, centred))
        spread = (column_power(centred) / (len(y) - 1)).sqrt()
        usable.append(spread > _FLAT)
        torch.div(centred, spread, out=y).masked_fill_(~usable[-1], 0)
    return torch.cat(usable).numpy()
