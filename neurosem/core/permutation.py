"""Block permutation tests, from tables of block cross-products.

A score is a sum of products of a prediction with the data. With k blocks, the k x k products of
each site are formed once, and a permutation is a sum of k of them. Tables are linear, so the
difference or mean of tables tests the difference or mean of scores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from neurosem.core.blocks import Timeline
from neurosem.core.linalg import empty
from neurosem.core.widening import Widening

FIRST_DRAWS = 5000  # every site takes these; they also give the family-wise null
STOP = 0.02  # a site whose p is above this after the first draws takes no more
POOL = 2048
_GROUPS = 4
_TIE = 1e-4  # permutations this close to the observed score count as reaching it
_FLAT = 1e-6  # a null narrower than this, in units of r, is rounding error


@dataclass(frozen=True)
class Outcome:
    """p-values and standardised statistics (sites), and each first draw's largest statistic."""

    p: NDArray[np.float64]
    z: NDArray[np.float32]
    maxima: NDArray[np.float32]


class BlockNull:
    """Random block permutations of some timelines, the same for every site.

    With several stretches, they are dealt into four groups, and each group gets a pool of joint
    permutations of which one is the identity. A draw takes one from each pool, so its cost does
    not grow with the data. The test stays exact, because under the null the identity is
    exchangeable with the rest of its pool.

    Parameters
    ----------
    timelines : one for each fold.
    draws : the number of permutations.
    """

    def __init__(
        self, timelines: Sequence[Timeline], draws: int, seed: int, device: torch.device
    ) -> None:
        self.timelines, self.draws = timelines, draws
        self.sizes = [stretch.blocks for line in timelines for stretch in line.stretches if draws]
        rng = np.random.default_rng(seed)
        pooled = len(self.sizes) > 1
        offsets = np.cumsum([0, *(k * k for k in self.sizes)])
        orders = []
        for k, offset in zip(self.sizes, offsets, strict=False):
            order = np.tile(np.arange(k), (POOL if pooled else draws, 1))
            order[pooled:] = rng.permuted(order[pooled:], axis=1)  # a pool starts with the identity
            orders.append(offset + k * np.arange(k) + order)
        groups = min(_GROUPS, len(orders)) if pooled else 0
        pools = [np.hstack(orders[group::groups]) for group in range(groups)]
        picks = rng.integers(POOL, size=(draws, groups))
        picks = orders[0] if len(orders) == 1 else picks + POOL * np.arange(groups)
        self._pools = [torch.as_tensor(pool, dtype=torch.int32, device=device) for pool in pools]
        self._picks = torch.as_tensor(picks, dtype=torch.int32, device=device)
        self.table_rows = int(offsets[-1])

    @property
    def smallest_p(self) -> float:
        """The p-value below which there are too few blocks or draws to go."""
        return max(math.exp(-sum(math.lgamma(k + 1) for k in self.sizes)), 1 / (self.draws + 1))

    def table(self, predictions: Sequence[Tensor], data: Sequence[Tensor]) -> Tensor:
        """All block cross-products, (entries, sites), from each fold's (rows, sites)."""
        table = empty((self.table_rows, data[0].shape[1]), torch.float32, data[0].device).zero_()
        if not self.draws:
            return table
        squares = iter(self._squares(table))
        for line, prediction, observed in zip(self.timelines, predictions, data, strict=True):
            first, second = line.mean(prediction), line.total(observed)
            for stretch in line.stretches:
                square, a, b = next(squares), stretch.of(first), stretch.of(second)
                for moment in range(stretch.length):
                    square.addcmul_(a[:, None, moment], b[None, :, moment])
        return table

    def test(
        self,
        table: Tensor,
        widening: Widening,
        two_sided: bool = False,
        rivals: Sequence[Tensor] = (),
    ) -> Outcome:
        """p-values for the scores in ``table``, against a widened null.

        If the score was chosen among others, ``rivals`` are their tables, and the null is their best.
        """
        width = 128 if table.is_cpu else 8192  # on the CPU, a pool that stays in the cache
        table = self._standardised(table)
        tables = [self._standardised(rival) for rival in rivals] or [table]

        def pools(sites: Tensor) -> list[Tensor]:
            return [self._pool(each.index_select(1, sites)) for each in tables]

        def draw(picks: Tensor, pools: list[Tensor]) -> Tensor:
            null = reduce(torch.maximum, (self._bag(picks, pool) for pool in pools))
            return null.abs_() if two_sided else null

        first = min(FIRST_DRAWS, self.draws)
        observed = torch.stack([square.diagonal().sum(1) for square in self._squares(table)]).sum(0)
        z = widening(observed.abs() if two_sided else observed) - _TIE
        p = torch.empty_like(z, dtype=torch.float64)
        maxima = table.new_full((first,), -torch.inf)
        for sites in torch.arange(table.shape[1], device=table.device).split(width):
            null = draw(self._picks[:first], pools(sites))
            maxima = maxima.maximum(null.amax(1))
            p[sites] = (null.ge_(z[sites]).sum(0).double() + 1) / (first + 1)
        if self.draws > first and (p <= STOP).any():
            for sites in (p <= STOP).nonzero()[:, 0].split(width):
                pool, count = pools(sites), (p[sites] * (first + 1)).round()
                for picks in self._picks[first:].split(FIRST_DRAWS):
                    count += draw(picks, pool).ge_(z[sites]).sum(0)
                p[sites] = count / (self.draws + 1)
        return Outcome(p.cpu().numpy(), z.cpu().numpy(), maxima.cpu().numpy())

    def _squares(self, table: Tensor) -> list[Tensor]:
        parts = table.split([k * k for k in self.sizes])
        return [part.unflatten(0, (k, k)) for part, k in zip(parts, self.sizes, strict=True)]

    def _standardised(self, table: Tensor) -> Tensor:
        """The table whose permutations have mean 0 and variance 1 (Hoeffding 1951)."""
        table = empty(table.shape, table.dtype, table.device).copy_(table)
        variance = table.new_zeros(table.shape[1])
        for square in self._squares(table):
            square -= square.mean(0, keepdim=True)
            square -= square.mean(1, keepdim=True)
            variance += square.square().sum((0, 1)) / (len(square) - 1)
        return table.mul_(torch.where(variance > _FLAT**2, variance.rsqrt(), 0))

    def _pool(self, table: Tensor) -> Tensor:
        return torch.cat([self._bag(pool, table) for pool in self._pools]) if self._pools else table

    @staticmethod
    def _bag(picks: Tensor, table: Tensor) -> Tensor:
        return embedding_bag(picks, table, mode="sum")
