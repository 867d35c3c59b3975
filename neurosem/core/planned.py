"""Some tasks on one design: one plan for all, or one each where each has its own components."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from neurosem.core.batches import Batch, Progress
from neurosem.core.components import projection
from neurosem.core.folds import Task
from neurosem.core.plan import Plan, Search
from neurosem.core.ridge import BatchRidge, Weights, shared_choices


class Planned:
    """The plans of some tasks. ``last`` is the plan whose last task is refitted."""

    def __init__(
        self,
        x: NDArray[np.floating],
        tasks: Sequence[Task],
        search: Search,
        device: torch.device,
        budget: int,
        progress: Progress,
    ) -> None:
        self.n_features, self._axes = x.shape[1], None
        if search.components is None:
            self._plans = [Plan(x, tasks, search, device, budget, progress)]
        else:
            self._plans = []
            for task in progress(tasks, "Decomposing"):
                self._axes, widths = projection(
                    x, task.train, search.bands or [x.shape[1]], search.components, search.copies
                )
                self._plans.append(
                    Plan(
                        x @ self._axes,
                        [task],
                        replace(search, bands=widths),
                        device,
                        budget // len(tasks),
                    )
                )
        self.last = self._plans[-1]
        self.floats_per_site = sum(plan.floats_per_site for plan in self._plans) + 2 * x.shape[1]
        self._shared: list[Tensor | None] = [None] * len(self._plans)

    def share_choices(self, batches: Callable[[], Iterable[Batch]]) -> None:
        """Choose one alpha and candidate for all sites, in each task."""
        self._shared = [shared_choices(plan, batches()) for plan in self._plans]

    def on(self, batch: Batch) -> "Solved":
        ridges = [
            BatchRidge(plan, batch, shared)
            for plan, shared in zip(self._plans, self._shared, strict=True)
        ]
        tasks = [
            (ridge, task)
            for ridge, plan in zip(ridges, self._plans, strict=True)
            for task in range(len(plan.tasks))
        ]
        return Solved(tasks, self._axes)


@dataclass(frozen=True)
class Solved:
    """The tasks on one batch of sites."""

    tasks: Sequence[tuple[BatchRidge, int]]
    axes: sparse.csr_array | None

    def predict(self, task: int) -> Tensor:
        """The prediction (rows, sites) of a task's test rows, up to a constant."""
        ridge, index = self.tasks[task]
        return ridge.predict(index)

    def losses(self) -> Tensor:
        """The inner loss of each task's choice, (tasks, sites)."""
        return torch.cat(
            [
                ridge.losses[index].gather(0, ridge.choices[index, None])
                for ridge, index in self.tasks
            ]
        )

    def refit(self, dtype: torch.dtype) -> Weights:
        """The last task's weights, on the features as they were given."""
        fit = self.tasks[-1][0].refit(dtype)
        return fit if self.axes is None else replace(fit, weights=self.axes @ fit.weights)
