"""The sign-flip test of a mean."""

import numpy as np
import torch
from numpy.typing import NDArray

from neurosem.core.linalg import matmul
from neurosem.core.permutation import FIRST_DRAWS, STOP

_SITES = 256  # with the first draws, a block that stays in the cache


def flip_test(
    vectors: NDArray[np.floating], weights: NDArray[np.floating], draws: int, seed: int
) -> NDArray[np.float64]:
    """Two-sided p-values (sites,) for the mean of ``vectors @ weights``, flipping each vector's sign.

    As for block permutations, only sites with a small p after the first draws take the rest.
    """
    values = matmul(*(torch.as_tensor(each, dtype=torch.float32) for each in (vectors, weights)))
    signs = (
        torch.from_numpy(
            np.random.default_rng(seed).integers(2, size=(draws, len(vectors)), dtype=np.int8)
        )
        * 2.0
        - 1
    )
    observed = values.sum(0).abs() - 1e-5 * values.abs().sum(0)  # ties count
    first, *rest = signs.split(FIRST_DRAWS)

    def count(sites: torch.Tensor, flips: list[torch.Tensor]) -> torch.Tensor:
        counts = torch.zeros(len(observed), dtype=torch.float64)
        for some in sites.split(_SITES) if len(sites) else ():
            own = values.index_select(1, some)
            for each in flips:
                counts[some] += matmul(each, own).abs_().ge_(observed[some]).sum(0)
        return counts

    reached = count(torch.arange(len(observed)), [first]) + 1
    going = reached <= STOP * (len(first) + 1)
    reached += count(going.nonzero()[:, 0], rest)
    return (reached / torch.where(going, draws + 1, len(first) + 1)).numpy()
