"""The power of a held-out prediction, for all alphas at the cost of one.

With ``d = 1 / (l + alpha)`` it is ``sum_ij d_i d_j G_ij c_i c_j``. The partial fraction
``d_i d_j = (d_i - d_j) / (l_j - l_i)`` turns that into ``2 sum_i d_i c_i (H c)_i``, where
``H_ij = G_ij / (l_j - l_i)`` does not depend on alpha. Nearly equal eigenvalues would divide by
almost zero, so their pairs use ``d_i d_j = (d_i^2 + d_j^2) / 2`` instead.
"""

import torch
from torch import Tensor

from neurosem.core.linalg import matmul
from neurosem.core.shelf import Shelf

_NEAR = 2e-3  # relative gap that balances the two ways' errors in float32
_TILE = 32


class Power:
    """``|Z diag(d) c|^2`` for a held-out Gram ``G = Z'Z``, ascending eigenvalues and alphas."""

    def __init__(
        self, gram: Tensor, values: Tensor, alphas: Tensor, dtype: torch.dtype, shelf: Shelf
    ) -> None:
        d = 1 / (values.double() + alphas[:, None])
        self._squared = (d * d).to(dtype)
        # c'Hc = 0, so any constant may leave d. This one removes the cancellation at large alpha.
        self._shifted = (2 * (values[-1] - values) * d * d[:, -1:]).to(dtype)

        far = gram / (values - values[:, None])
        reach = (values + alphas.min()) * (1 + _NEAR) - alphas.min()
        last = torch.searchsorted(values.double(), reach.double(), right=True)
        index = torch.arange(len(values), device=values.device)
        first = torch.searchsorted(last, index, right=True)
        self._near = []  # the near pairs hug the diagonal: keep them as a staircase of tiles
        starts, stops = first.tolist(), last.tolist()
        for top in range(0, len(values), _TILE):
            rows = slice(top, min(top + _TILE, len(values)))
            columns = slice(starts[top], stops[rows.stop - 1])
            near = (index[columns] >= first[rows, None]) & (index[columns] < last[rows, None])
            far[rows, columns].masked_fill_(near, 0)
            self._near.append((rows, columns, (gram[rows, columns] * near).to(dtype)))
        self._far = shelf.put(far.to(dtype))

    def __call__(self, c: Tensor) -> Tensor:
        """The power, (alphas, sites), for rotated training moments ``c`` (rank, sites)."""
        terms = matmul(self._far(), c).mul_(c)
        power = matmul(self._shifted, terms)
        for rows, columns, tile in self._near:
            terms[rows] = matmul(tile, c[columns])
        return power.add_(matmul(self._squared, terms.mul_(c)))
