"""A planned ridge on batches of sites: choose the penalties, predict, and refit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.batches import Batch
from neurosem.core.forms import Moments, Primal, Source
from neurosem.core.linalg import cast, column_power, empty, matmul, take
from neurosem.core.plan import SINGLE_WEIGHTS, Plan, Solver, Split, condition


@dataclass(frozen=True)
class Weights:
    """A batch's weights (features, sites) and intercepts, in the caller's units."""

    weights: NDArray[np.floating]
    intercept: NDArray[np.float64]
    candidate: NDArray[np.intp]
    alpha: NDArray[np.intp]  # index into the candidate's grid


class BatchRidge:
    """The tasks of a plan on one batch. ``shared`` fixes each task's choice for all sites."""

    def __init__(self, plan: Plan, batch: Batch, shared: Tensor | None = None) -> None:
        self._plan, self._batch, self._shared = plan, batch, shared
        self._cast: dict[torch.dtype, tuple[Tensor, Source]] = {}

    @cached_property
    def losses(self) -> Tensor:
        """Held-out loss, (tasks, candidates x alphas, sites), up to a constant for each site."""
        plan = self._plan
        losses = self._batch.y.new_zeros(
            len(plan.tasks), *plan.alphas.shape, self._batch.y.shape[1]
        )
        for split in plan.splits:
            if any(split.advises):
                for candidate, tasks, loss in self._split_losses(split):
                    for task in tasks:
                        losses[task, candidate] += loss
        return losses.flatten(1, 2)

    @cached_property
    def choices(self) -> Tensor:
        """Each task's best candidate and alpha as one index, (tasks, sites)."""
        if self._shared is not None:
            return self._shared[:, None].expand(-1, self._batch.y.shape[1])
        return self.losses.min(dim=1).indices

    def predict(self, task: int) -> Tensor:
        """The prediction (rows, sites) of a task's test rows, without the training mean."""
        split, slot = self._plan.refits[task]
        prediction = self._batch.y.new_empty(len(split.tests[slot]), self._batch.y.shape[1])
        moments = {dtype: self._source(dtype).training(split.train)[0] for dtype in _dtypes(split)}
        for candidate, sites, alphas in self._chosen(task):
            solver = split.solvers[candidate]
            rotation = solver.rotation().to(solver.dtype)
            shrunk = _shrink(
                solver, matmul(rotation, _columns(moments[solver.dtype], sites)), alphas
            )
            if (design := solver.tests[slot].design) is not None:
                part = matmul(design().T, shrunk)
            else:
                assert isinstance(self._plan.form, Primal)
                x = self._plan.form.rows(split.tests[slot], solver.dtype)
                part = matmul(x, matmul(rotation.T, shrunk))
            if len(sites) == prediction.shape[1]:
                return part.float()
            prediction.index_copy_(1, sites, part.float())
        return prediction

    def refit(self, dtype: torch.dtype = torch.float32) -> Weights:
        """The last task's weights. Sites whose problem is ill-conditioned are solved in float64."""
        plan, batch, task = self._plan, self._batch, -1
        split, _ = plan.refits[task]
        source = self._source(torch.float32)
        moments, mean = source.training(split.train)
        weights = empty((plan.n_features, len(mean)), dtype, plan.device)
        for candidate, sites, alphas in self._chosen(task):
            solver = split.solvers[candidate]
            band_weights = torch.as_tensor(plan.candidates[candidate], device=plan.device)
            hard = condition(solver.values, alphas) > SINGLE_WEIGHTS
            for precise in hard.unique().tolist():
                these = hard == precise
                if precise:
                    own = plan.form.source(cast(_columns(batch.y, sites[these]), torch.float64))
                    matrix = own.training(split.train)[0]
                else:
                    own, matrix = source, _columns(moments, sites[these])
                rotation = solver.rotation().to(matrix.dtype)
                shrunk = _shrink(solver, matmul(rotation, matrix), alphas[these])
                part = own.weights(split.train, matmul(rotation.T, shrunk), band_weights).to(dtype)
                if part.shape == weights.shape:
                    weights = part
                else:
                    weights.index_copy_(1, sites[these], part)
        scale = np.where(batch.finite, batch.scale / plan.norm, np.nan)
        weights *= torch.as_tensor(scale, dtype=dtype, device=plan.device)
        candidate_of, alpha_of = np.divmod(self.choices[task].cpu().numpy(), plan.alphas.shape[1])
        on_host = weights.cpu().numpy()
        intercept = (
            mean.cpu().numpy() * batch.scale + batch.shift - np.einsum("i,ij", plan.centre, on_host)
        )
        return Weights(on_host, intercept, candidate_of, alpha_of)

    def _y(self, dtype: torch.dtype) -> Tensor:
        self._source(dtype)
        return self._cast[dtype][0]

    def _source(self, dtype: torch.dtype) -> Source:
        if dtype not in self._cast:
            y = cast(self._batch.y, dtype)
            self._cast[dtype] = y, self._plan.form.source(y)
        return self._cast[dtype][1]

    def _chosen(self, task: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each candidate in use, with the sites that chose it and their alphas."""
        n_alphas = self._plan.alphas.shape[1]
        candidates, alphas = self.choices[task] // n_alphas, self.choices[task] % n_alphas
        for candidate in candidates.unique().tolist():
            sites = (candidates == candidate).nonzero()[:, 0]
            yield (
                candidate,
                sites,
                self._plan.refits[task][0].solvers[candidate].alphas[alphas[sites]],
            )

    def _split_losses(self, split: Split) -> Iterator[tuple[int, list[int], Tensor]]:
        by_correlation = self._plan.search.by_correlation
        training = {dtype: self._source(dtype).training(split.train) for dtype in _dtypes(split)}
        for candidate, solver in enumerate(split.solvers):
            source, (moments, mean) = self._source(solver.dtype), training[solver.dtype]
            rotation = solver.rotation().to(solver.dtype)
            c = matmul(rotation, moments)
            d = (1 / (solver.values + solver.alphas[:, None])).to(solver.dtype)
            for rows, tasks, test in zip(split.tests, split.advises, solver.tests, strict=True):
                if test.power is None:
                    continue
                if test.design is not None:
                    b = matmul(test.design(), take(self._y(solver.dtype), rows))
                else:
                    assert isinstance(source, Moments)
                    b = matmul(rotation, source.of_test(rows))
                if by_correlation:
                    y = take(self._y(solver.dtype), rows)
                    mean = y.mean(0)
                cross = matmul(d, b.addr_(test.sums, mean, alpha=-1).mul_(c))
                power = test.power(c)
                if by_correlation:
                    size = power * column_power(y - mean)
                    yield candidate, tasks, torch.where(size > 0, -cross * size.rsqrt(), 0)
                else:
                    yield candidate, tasks, power.sub_(cross, alpha=2)


def shared_choices(plan: Plan, batches: Iterable[Batch]) -> Tensor:
    """Each task's one choice for all sites, which count alike whatever their variance."""
    total = torch.zeros(len(plan.tasks), plan.alphas.size, dtype=torch.float64, device=plan.device)
    for batch in batches:
        variance = batch.y.var(0)
        weight = torch.where(variance > 0, 1 if plan.search.by_correlation else 1 / variance, 0)
        total += (BatchRidge(plan, batch).losses * weight).sum(2, dtype=torch.float64)
    return total.argmin(dim=1)


def _shrink(solver: Solver, c: Tensor, alphas: Tensor) -> Tensor:
    return c.div_(solver.values.to(c.dtype)[:, None] + alphas.to(c.dtype))


def _columns(matrix: Tensor, sites: Tensor) -> Tensor:
    return matrix if len(sites) == matrix.shape[1] else matrix.index_select(1, sites)


def _dtypes(split: Split) -> set[torch.dtype]:
    return {solver.dtype for solver in split.solvers}
