"""Explained variance of a ridge with one penalty over many splits, as in Mei et al."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.folds import Fold
from neurosem.core.linalg import Rows, column_power, matmul


class Shuffles:
    """Each split's fit as a linear map of the responses, made from X alone.

    ``orders`` gives, for each split, the rows of X that are trained on in place of its own.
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
        self._splits, members = [], np.zeros((len(folds), len(x)), np.float32)
        for fold, order, member in zip(
            folds, orders or [f.train for f in folds], members, strict=True
        ):
            mean, fit = z[order].mean(axis=0), np.zeros((z.shape[1] + 1, len(x)))
            train = z[order] - mean
            fit[:-1, fold.train] = (
                np.linalg.inv(train.T @ train + alpha * np.eye(len(mean))) @ train.T
            )
            fit[-1, fold.train], member[fold.test] = 1 / len(train), 1
            held = np.column_stack([z[fold.test] - mean, np.ones(len(fold.test))])
            fit_, held_ = (
                torch.as_tensor(each, dtype=torch.float32, device=device) for each in (fit, held)
            )
            self._splits.append((fit_, held_, torch.as_tensor(fold.test, device=device)))
        self._members = torch.as_tensor(members, device=device)

    def explained(self, y: Tensor) -> Tensor:
        """Each site's R² about its test mean, averaged over the splits."""
        sizes = self._members.sum(1, keepdim=True)
        totals = matmul(self._members, y * y) - matmul(self._members, y).square() / sizes
        errors = [
            column_power(matmul(held, matmul(fit, y)).sub_(y.index_select(0, test)))
            for fit, held, test in self._splits
        ]
        return (1 - torch.stack(errors) / totals).mean(0)
