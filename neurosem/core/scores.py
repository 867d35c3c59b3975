"""Held-out correlations and their bootstrap intervals."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.blocks import Timeline
from neurosem.core.linalg import column_power, matmul

RESAMPLES = 1000


def unit_length(series: Tensor) -> Tensor:
    """Centred columns of length 1, whose products are correlations. Flat columns become zero."""
    mean = series.mean(0)
    centred = series - mean
    power = column_power(centred)
    varies = power > (10 * torch.finfo(series.dtype).eps * mean).square() * len(series)
    return centred.mul_(torch.where(varies, power.rsqrt(), 0))


def correlations(predictions: Sequence[Tensor], data: Sequence[Tensor]) -> Tensor:
    """Pearson r, (folds, sites), from each fold's columns of unit length."""
    return torch.stack([(u * z).sum(0) for u, z in zip(predictions, data, strict=True)])


def block_influence(
    timelines: Sequence[Timeline], predictions: Sequence[Tensor], data: Sequence[Tensor]
) -> Tensor:
    """How far each block moves the mean r, to first order: (blocks, sites)."""
    blocks = []
    for line, u, z in zip(timelines, predictions, data, strict=True):
        influence = line.total(u * z - (u * z).sum(0) / 2 * (u * u + z * z)) / len(timelines)
        for stretch in line.stretches:
            # A fold's influences add to zero, which takes one block's worth of their variance.
            blocks.append(stretch.of(influence).sum(1) * (1 - 1 / stretch.blocks) ** -0.5)
    return torch.cat(blocks)


def resample_counts(n: int, seed: int) -> NDArray[np.int64]:
    """How often each of ``n`` things is drawn in each bootstrap resample: (resamples, n)."""
    return np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), RESAMPLES)


def bootstrap(influence: Tensor, confidence: float, seed: int) -> Tensor:
    """Lower and upper percentile deviations, (2, sites), when the rows are resampled."""
    counts = resample_counts(len(influence), seed) - 1
    deviations = matmul(torch.as_tensor(counts).to(influence), influence)
    tail = max(1, round(RESAMPLES * (1 - confidence) / 2))
    return torch.stack([deviations.topk(tail, 0, largest).values[-1] for largest in (False, True)])
