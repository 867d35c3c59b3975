"""A planned ridge on few rows, as two matrices, for when it is fitted millions of times.

Each held-out loss is a quadratic form in the responses, and each prediction is linear in them. Both
are read off the engine's answers for unit vectors.
"""

import numpy as np
import torch
from torch import Tensor

from neurosem.core.batches import Batch
from neurosem.core.linalg import matmul
from neurosem.core.plan import Plan
from neurosem.core.ridge import BatchRidge


class Tabulated:
    """The tasks of a plan that chooses by squared error, on ``n`` rows."""

    def __init__(self, plan: Plan, n: int) -> None:
        eye, tasks = torch.eye(n, device=plan.device), range(len(plan.tasks))
        first, second = torch.triu_indices(n, n, device=plan.device)
        sums = BatchRidge(plan, _batch(eye[:, first] + eye[:, second])).losses
        alone = sums[..., first == second] / 4
        forms = (sums - alone[..., first] - alone[..., second]) / (1 + (first == second))
        self._forms, self._choices = forms.flatten(0, 1), forms.shape[1]
        fixed = [
            BatchRidge(plan, _batch(eye), first.new_full((len(tasks),), choice))
            for choice in range(self._choices)
        ]
        self._hats = [torch.cat([each.predict(task) for each in fixed]) for task in tasks]

    def predict(self, y: Tensor) -> list[Tensor]:
        """Each task's prediction (rows, sites), at each site's own choice."""
        products = y.new_empty(self._forms.shape[1], y.shape[1])
        for row, part in enumerate(products.split(list(range(len(y), 0, -1)))):
            torch.mul(y[row], y[row:], out=part)
        best = matmul(self._forms, products).unflatten(0, (-1, self._choices)).min(1).indices
        every = (matmul(hat, y).unflatten(0, (self._choices, -1)) for hat in self._hats)
        return [
            each.gather(0, choice.expand(1, each.shape[1], -1))[0]
            for each, choice in zip(every, best, strict=True)
        ]


def _batch(y: Tensor) -> Batch:
    ones = np.ones(y.shape[1])
    return Batch(slice(None), y, 0 * ones, ones, ones > 0, ones > 0)
