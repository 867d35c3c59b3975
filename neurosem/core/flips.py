"""The sign-flip test of a mean."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from neurosem.core.linalg import matmul
from neurosem.core.permutation import FIRST_DRAWS, POOL, STOP

_SITES = 128  # so that their pools stay in the cache
_GROUPS = 3


def flip_test(
    vectors: NDArray[np.floating], weights: NDArray[np.floating], draws: int, seed: int
) -> NDArray[np.float64]:
    """Two-sided p-values (sites,) for the mean of ``vectors @ weights``, flipping each vector's sign.

    As for block permutations, a draw adds one entry from each group's pool of flips, of which one
    flips nothing. Only sites with a small p after the first draws take the rest, and they skip
    those that could not reach their value even with the pools' largest entries.
    """
    rng, groups = np.random.default_rng(seed), min(_GROUPS, len(vectors))
    values = matmul(*(torch.as_tensor(each, dtype=torch.float32) for each in (vectors, weights)))
    observed = values.sum(0).abs() - 1e-5 * values.abs().sum(0)  # ties count
    values /= observed.clamp(min=1e-30)
    signs = torch.from_numpy(rng.choice(np.float32([-1, 1]), (POOL, len(vectors))))
    signs[0] = 1
    flips = [each.contiguous() for each in signs.tensor_split(groups, 1)]
    picks = torch.from_numpy(rng.integers(POOL, size=(draws, groups), dtype=np.int32))
    partly = (picks[FIRST_DRAWS:] == 0).any(1)  # unflipped
    picks += POOL * torch.arange(groups)
    first, rest = picks[:FIRST_DRAWS], picks[FIRST_DRAWS:]
    reach = torch.empty(values.shape[1])

    def count(wanted: Tensor, picks: Tensor) -> Tensor:
        counts = torch.zeros(values.shape[1], dtype=torch.float64)
        for some in wanted.nonzero()[:, 0].split(_SITES) if wanted.any() and len(picks) else ():
            own = values.index_select(1, some).tensor_split(groups)
            pools = torch.stack([matmul(*pair) for pair in zip(flips, own, strict=True)])
            reach[some] = pools[:, 1:].abs().amax(1).sum(0)
            for part in picks.split(FIRST_DRAWS):
                counts[some] += (
                    embedding_bag(part, pools.flatten(0, 1), mode="sum").abs_().ge_(1).sum(0)
                )
        return counts

    reached = count(torch.ones(len(reach), dtype=torch.bool), first) + 1
    reached[observed <= 0] = len(first) + 1
    going = reached <= STOP * (len(first) + 1)
    reached += count(going, rest[partly]) + count(going & (reach >= 1), rest[~partly])
    return (reached / torch.where(going, draws + 1, len(first) + 1)).numpy()
