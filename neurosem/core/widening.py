"""How much wider a cross-validated score's true null is than its permutation null.

Each fold is in the others' training sets, so the folds' scores are correlated, and their mean has
up to twice the variance that permuting held-out blocks gives. The full factor is reached with many
features. With few, the tail is much shorter: with one, the score is just a two-sided test.

For noise seen through d orthogonal features in K folds, the standardised score is close to
``((K-1) Q - R) / sqrt((K-1)^2 Q + R)``. Q is chi-squared with d degrees of freedom, and is what the
folds agree on. R has (d-1)(K-1), and is what they do not. Unequal features act like fewer, so the
design's rank is a safe d.

The same dependence keeps an inner loop from hiding a choice among feature spaces: the one that wins
on most folds tends to win on the held-out fold too. The tail is then nearly that of the best of them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

_SPARE_RANK = 2  # a margin for the choice of alpha and for the blocks' own approximations
_SCORES = np.linspace(0, 10, 101)


@dataclass(frozen=True)
class Widening:
    """Turns a standardised score into the one that has its p-value under permutation.

    Attributes
    ----------
    memory : the factor for noise that outlasts the blocks.
    folds : how many held-out folds train on each other; 1 for a separate test set.
    rank : at least the rank of a linear model's design; ``None`` if there is no such bound.
    bands : how many feature spaces each site chooses among.
    """

    memory: float = 1.0
    folds: int = 1
    rank: int | None = None
    bands: int = 1

    @property
    def factor(self) -> float:
        """The most by which the standard deviation is wider."""
        return self.memory * (math.sqrt(2) if self.folds > 1 else 1)

    def __call__(self, z: Tensor) -> Tensor:
        if self.folds == 1:
            return z / self.memory
        scores = z.double().cpu().numpy() / self.memory
        widened = scores / math.sqrt(2)
        if self.rank is not None:
            sharper = np.interp(scores, _SCORES, self._normal_scores)
            widened = np.where(scores > 0, np.maximum(widened, sharper), widened)
        if self.bands > 1:  # Sidak's correction
            widened = special.ndtri_exp(self.bands * special.log_ndtr(widened.clip(max=30)))
        return torch.as_tensor(widened).to(z)

    @cached_property
    def _normal_scores(self) -> NDArray[np.float64]:
        assert self.rank is not None
        d, others = self.rank + _SPARE_RANK, self.folds - 1
        normal = np.linspace(-8, 5, 131)[:, None]  # R by its normal score, far into its lower tail
        weight = np.exp(-(normal**2) / 2)
        r = 2 * special.gammaincinv((d - 1) * others / 2, special.ndtr(normal))
        q = (
            r / others
            + _SCORES**2 / 2
            + _SCORES * np.sqrt(r / others + r / others**2 + _SCORES**2 / 4)
        )
        tail = (weight * special.chdtrc(d, q)).sum(axis=0) / weight.sum()
        return np.asarray(-special.ndtri(tail))
