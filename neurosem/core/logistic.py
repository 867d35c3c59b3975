"""Many L1 logistic regressions on one design, solved together.

Each takes proximal gradient steps of its own Barzilai-Borwein length (Wright, Nowak and Figueiredo
2009), and leaves the batch once it meets its optimality conditions.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from neurosem.core.linalg import matmul

_TOLERANCE = 0.01  # of the penalty
_MOST_STEPS = 2000


def l1_path(
    x: Tensor, y: Tensor, rows: Tensor, shares: Sequence[float]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Minimise the summed log loss plus ``penalty * |w|``, with a free intercept.

    ``y`` and the training ``rows`` are (problems, samples), of 0 and 1. For each share of the
    penalty that leaves all weights zero, this yields the logits of all samples and the objectives.
    """
    x = x - x.mean(0)
    rate = (y * rows).sum(1) / rows.sum(1)
    largest = matmul((y - rate[:, None]) * rows, x).abs().amax(1)
    design = torch.cat([x, torch.ones_like(x[:, :1])], 1)
    sizes = design.norm(dim=0).clamp(min=1e-6)
    design, costs = design / sizes, 1 / sizes
    costs[-1] = 0
    weights = x.new_zeros(len(y), design.shape[1])
    weights[:, -1] = rate.logit(1e-6) * sizes[-1]
    for share in shares:
        parts = zip(
            y.split(512),
            rows.split(512),
            weights.split(512),
            (share * largest).split(512),
            strict=True,
        )
        values = torch.cat([_solve(design, costs, sizes, *each) for each in parts])
        yield matmul(weights, design.T), values


def _solve(
    x: Tensor, costs: Tensor, sizes: Tensor, y: Tensor, rows: Tensor, out: Tensor, penalty: Tensor
) -> Tensor:
    """Improve the weights ``out`` in place, and return their objectives."""
    transposed, cost = x.T.contiguous(), penalty[:, None] * costs

    def at(w: Tensor) -> tuple[Tensor, Tensor]:
        logits = matmul(w, transposed)
        value = (softplus(logits).addcmul_(y, logits, value=-1) * rows).sum(1) + (
            cost * w.abs()
        ).sum(1)
        return value, matmul(logits.sigmoid_().sub_(y).mul_(rows), x)

    left, w = torch.arange(len(y), device=y.device), out.clone()
    value, slope = at(w)
    values, bound, step = value.clone(), value.clone(), torch.full_like(value, 4)[:, None]
    for count in range(1, _MOST_STEPS + 1):
        trial, reach = w - step * slope, step * cost
        trial -= trial.clamp(-reach, reach)
        new_value, new_slope = at(trial)
        good, move, turn = new_value <= bound * (1 + 1e-6), trial - w, new_slope - slope
        length = move.square().sum(1) / (move * turn).sum(1).clamp(min=1e-20)
        step = torch.where(good, length.clamp(1e-2, 1e5), step[:, 0] / 4)[:, None]
        w, slope = (
            torch.where(good[:, None], trial, w),
            torch.where(good[:, None], new_slope, slope),
        )
        value = torch.where(good, new_value, value)
        bound = bound.lerp(value, 0.1)
        if count % 5 == 0:
            out[left], values[left] = w, value
            fault = torch.where(
                w == 0, (slope.abs() - cost).relu(), (slope + cost * w.sign()).abs()
            )
            going = (fault * sizes).amax(1) > _TOLERANCE * penalty
            if not going.any():
                break
            left, w, value, slope, bound, step, y, rows, cost, penalty = (
                each[going] for each in (left, w, value, slope, bound, step, y, rows, cost, penalty)
            )
    return values
