"""Explained variance of a ridge with one penalty over many splits, as in Mei et al."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.folds import Fold
from neurosem.core.linalg import Rows, matmul

_AT_ONCE = 10  # splits


class Shuffles:
    """Each split's fit as a linear map of the responses, made from X alone.

    All splits have the same sizes. ``orders`` gives, for each split, the rows of X that are
    trained on in place of its own.
    """

    def __init__(
        self,
        x: NDArray[np.floating],
        folds: Sequence[Fold],
        alpha: float,
        device: torch.device,
        orders: Sequence[Rows] | None = None,
    ) -> None:
        left, sizes, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        z = (left * sizes)[:, sizes >= 1e-7 * sizes[0]]  # repeated words leave a low rank
        trains, tests = (np.array([getattr(f, part) for f in folds]) for part in ("train", "test"))
        own, held = z[trains if orders is None else np.array(orders)], z[tests]
        mean, split = own.mean(axis=1, keepdims=True), np.arange(len(folds))[:, None]
        centred = (own - mean).swapaxes(1, 2)
        fits, members = (
            np.zeros((len(folds), z.shape[1] + 1, len(x))),
            np.zeros((len(folds), len(x))),
        )
        inverse = np.linalg.inv(centred @ centred.swapaxes(1, 2) + alpha * np.eye(z.shape[1]))
        fits[split, :-1, trains] = (inverse @ centred).swapaxes(1, 2)
        fits[split, -1, trains], members[split, tests] = 1 / trains.shape[1], 1
        held = np.dstack([held - mean, np.ones(tests.shape)])
        self._fits, self._held, self._members = (
            torch.as_tensor(each, dtype=torch.float32, device=device)
            for each in (fits, held, members)
        )
        self._tests = torch.as_tensor(tests, device=device)

    def explained(self, y: Tensor) -> Tensor:
        """Each site's R² about its test mean, averaged over the splits."""
        size, errors = self._tests.shape[1], []
        totals = matmul(self._members, y * y) - matmul(self._members, y).square() / size
        for fits, held, tests in zip(
            *(each.split(_AT_ONCE) for each in (self._fits, self._held, self._tests)), strict=True
        ):
            weights = matmul(fits.flatten(0, 1), y).unflatten(0, (len(fits), -1))
            residuals = y.index_select(0, tests.flatten()).unflatten(0, tests.shape)
            errors.append(residuals.baddbmm_(held, weights, alpha=-1).square_().sum(1))
        return (1 - torch.cat(errors) / totals).mean(0)
