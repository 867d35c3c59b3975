"""Blocks of held-out time, and how long the noise's memory makes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.linalg import Rows

MIN_BLOCKS = 3  # stimuli with fewer are permuted together with the fold's other short ones
AMPLE_BLOCKS = 7  # fewer in a fold leave the test little power
MAX_BLOCKS = 32  # longer stretches are split, since the cost is the square of this
_CAPTURED = 0.9  # of a score's variance, which the blocks should keep


@dataclass(frozen=True)
class Stretch:
    """Adjacent blocks that are permuted among themselves."""

    start: int
    blocks: int
    length: int

    def of(self, series: Tensor) -> Tensor:
        """This stretch of a timeline, as (blocks, length, sites)."""
        rows = series[self.start : self.start + self.blocks * self.length]
        return rows.unflatten(0, (self.blocks, self.length))


class Timeline:
    """One fold's stimuli laid end to end. Repeats share their places, so they move together."""

    def __init__(
        self, stimulus: NDArray[np.integer], time: NDArray[np.integer], block: int
    ) -> None:
        moments, moment = np.unique(stimulus * (time.max() + 1) + time, return_inverse=True)
        _, owner, lengths = np.unique(
            moments // (time.max() + 1), return_inverse=True, return_counts=True
        )
        short = lengths < MIN_BLOCKS * block
        self._place: Rows = np.argsort(np.argsort(short[owner], kind="stable"))[moment]
        self._in_order = np.array_equal(self._place, np.arange(len(time)))
        self.pieces = [int(n) for n in (*lengths[~short], lengths[short].sum()) if n]
        self.stretches = list(self._stretches(block))

    def _stretches(self, block: int) -> Iterator[Stretch]:
        start = 0
        for piece in self.pieces:
            blocks = piece // block
            splits = max(1, -(-blocks // MAX_BLOCKS))
            for index in range(splits):
                first, last = piece * index // splits, piece * (index + 1) // splits
                if (count := (last - first) // block) > 1:
                    yield Stretch(start + first, count, (last - first) // count)
            start += piece

    def total(self, rows: Tensor) -> Tensor:
        """The fold's rows (rows, sites), added over repeats."""
        if self._in_order:
            return rows
        place = torch.as_tensor(self._place, device=rows.device)
        return rows.new_zeros(sum(self.pieces), rows.shape[1]).index_add_(0, place, rows)

    def mean(self, rows: Tensor) -> Tensor:
        """The fold's rows (rows, sites), averaged over repeats."""
        return (
            rows if self._in_order else self.total(rows) / self.total(torch.ones_like(rows[:, :1]))
        )


def autocovariance(series: Tensor, lags: int) -> Tensor:
    """Each column's lagged products, (lags, columns), about zero."""
    size = 1 << (len(series) + lags).bit_length()
    spectrum = torch.fft.rfft(series.T, size)
    products: Tensor = torch.fft.irfft(spectrum * spectrum.conj(), size)[:, :lags].T.contiguous()
    return products


def memory(x: NDArray[np.floating]) -> int:
    """The lag, in rows, beyond which the features no longer resemble themselves."""
    some = torch.from_numpy(np.array(x[:4096, :: -(-x.shape[1] // 32)], np.float64))
    products = autocovariance(some - some.mean(0), len(some))
    correlation = (products / products[0]).nanmean(1)
    return max(0, int((~(correlation > 0.1)).int().argmax()) - 1)


@dataclass(frozen=True)
class LagVariance:
    """A score's variance under the null, lag by lag.

    Each term is the prediction's autocovariance times the residuals'. Blocks of length L keep the
    share ``1 - lag / L`` of it, so a permutation null is too narrow when the noise outlasts them.
    """

    terms: NDArray[np.float64]
    longest: int  # the longest blocks of which a typical stimulus still has enough

    @classmethod
    def of(cls, pieces: Sequence[tuple[Tensor, Tensor]]) -> "LagVariance":
        """From (prediction, residual) pairs, each (time, sites), of unbroken held-out time."""
        typical = int(np.median([len(prediction) for prediction, _ in pieces]))
        lags = np.arange(max(1, typical // 2))
        terms = np.zeros(len(lags))
        for prediction, residual in pieces:
            both = autocovariance(prediction - prediction.mean(0), len(lags))
            both *= autocovariance(residual - residual.mean(0), len(lags))
            terms += both.sum(1).cpu().numpy() / np.maximum(len(residual) - lags, len(residual) / 2)
        terms[1:] *= 2
        return cls(terms, typical // AMPLE_BLOCKS)

    def block_length(self, shortest: int) -> int:
        """The shortest blocks that keep most of the variance."""
        enough = (n for n in range(shortest, self.longest) if self._kept(n) >= _CAPTURED)
        return next(enough, max(shortest, self.longest))

    def widening(self, length: int) -> float:
        """The factor by which the null of blocks of this length is widened.

        The lost variance calls for the square root of this. The rest is a margin for drift, whose
        slowest part a held-out fold is too short to show.
        """
        return 1 / self._kept(length)

    def _kept(self, length: int) -> float:
        terms = self.terms[:length]
        kept = float(terms @ (1 - np.arange(len(terms)) / length))
        return kept / float(self.terms.sum()) if 0 < kept < self.terms.sum() else 1.0


NO_MEMORY = LagVariance(np.ones(1), 0)
