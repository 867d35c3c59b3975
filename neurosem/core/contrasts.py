"""Tests of linear contrasts of ridge weights, which cover the weights' own uncertainty.

A contrast is linear in the data: ``c'w = a'y`` with ``a = X (X'X + alpha)^-1 c``. Its variance is
the sum over lags of a's lagged products times the site's noise autocovariance.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.batches import Batch
from neurosem.core.blocks import autocovariance
from neurosem.core.linalg import eigh, matmul

_LEAST_VARIANCE = 0.25  # of white noise's: estimated lags can add up to less than zero


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the data say about one band, once nuisance features are regressed out of both.

    Shrinkage lets a strong response to word rate leak into an embedding's weights. Tests made from
    these residuals do not see it.

    Attributes
    ----------
    design : (samples, features)
    run : (samples,), with each run's rows adjacent and in order of time.
    moments : (features, sites), ``X'Y``.
    noise : (lags, sites), the autocovariance of Y, which under the null is all noise.
    """

    design: NDArray[np.float32]
    run: NDArray[np.intp]
    moments: NDArray[np.float32]
    noise: NDArray[np.float32]

    @classmethod
    def gather(
        cls,
        x: NDArray[np.floating],
        nuisance: NDArray[np.floating],
        run: NDArray[np.intp],
        batches: Iterable[Batch],
        shape: tuple[int, int],
    ) -> "Evidence":
        """From all batches of sites. ``shape`` is the number of lags and of sites."""
        left, sizes, _ = np.linalg.svd(
            np.column_stack([np.ones(len(x)), nuisance]), full_matrices=False
        )
        basis = torch.from_numpy(left[:, sizes > 1e-6 * sizes[0]]).float()
        design = _residual(torch.as_tensor(x, dtype=torch.float32), basis)
        moments, noise = np.empty((x.shape[1], shape[1]), np.float32), np.empty(shape, np.float32)
        transposed = design.T.contiguous()
        for batch in batches:
            y = _residual(batch.y, basis.to(batch.y.device))
            moments[:, batch.sites] = matmul(transposed.to(y.device), y).cpu().numpy()
            noise[:, batch.sites] = lagged_products(y, run, shape[0]).cpu().numpy() / (
                len(y) - basis.shape[1]
            )
        return cls(design.numpy(), run, moments, noise)

    def z(
        self, contrasts: NDArray[np.floating], penalties: NDArray[np.floating]
    ) -> NDArray[np.float64]:
        """Standard normal scores (contrasts, sites), for contrasts (contrasts, features).

        Each site has its own penalty, to the nearest half decade. An infinite one scores zero.
        """
        x = torch.from_numpy(self.design)
        values, basis = eigh(matmul((double := x.double()).T, double))
        kept = values > 1e-10 * values[-1]
        values, basis = values[kept], basis[:, kept]
        rotated = basis.T @ torch.as_tensor(contrasts, dtype=torch.float64).T
        levels = np.round(2 * np.log10(penalties.clip(1e-30))) / 2
        z = np.zeros((len(contrasts), len(penalties)))
        for level in np.unique(levels[np.isfinite(levels)]):
            sites = np.flatnonzero(levels == level)
            filters = basis @ (rotated / (values + 10**level)[:, None])
            filters = (filters / filters.abs().amax(0).clamp(min=1e-300)).float()
            products = lagged_products(matmul(x, filters), self.run, len(self.noise)).numpy()
            white = np.outer(products[0], self.noise[0, sites])
            variance = np.maximum(
                white + 2 * products[1:].T @ self.noise[1:, sites], _LEAST_VARIANCE * white
            )
            z[:, sites] = filters.numpy().T @ self.moments[:, sites] / np.sqrt(variance).clip(1e-30)
        return z


def lagged_products(series: Tensor, run: NDArray[np.intp], lags: int) -> Tensor:
    """Each column's products with itself at lags 0, 1, ..., within runs: (lags, columns)."""
    parts = series.tensor_split((np.flatnonzero(np.diff(run)) + 1).tolist())
    return torch.stack([autocovariance(part, lags) for part in parts]).sum(0)


def _residual(values: Tensor, basis: Tensor) -> Tensor:
    return matmul(basis, matmul(basis.T, values)).neg_().add_(values)
