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
        tests, width = np.array([fold.test for fold in folds]), z.shape[1] + 1
        fits = np.zeros((len(folds), width, len(x)), np.float32)
        held = np.ones((*tests.shape, width), np.float32)
        members = np.zeros((len(folds), len(x)), np.float32)
        for k, fold in enumerate(folds):
            own = z[fold.train if orders is None else orders[k]]
            mean = own.mean(axis=0)
            train = own - mean
            inverse = np.linalg.inv(train.T @ train + alpha * np.eye(len(mean)))
            fits[k][:-1, fold.train] = inverse @ train.T
            fits[k, -1, fold.train] = 1 / len(train)
            held[k, :, :-1] = z[fold.test] - mean
            members[k, fold.test] = 1
        self._fits, self._held, self._members = (
            torch.as_tensor(each, device=device) for each in (fits, held, members)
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
