"""Everything about a cross-validated banded ridge that follows from X and the folds alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.batches import Progress, silent
from neurosem.core.folds import Task
from neurosem.core.forms import Dual, Form, Primal, Spectrum
from neurosem.core.linalg import Rows, cast, column_power, mean_over
from neurosem.core.penalties import alpha_grid, band_candidates
from neurosem.core.power import Power
from neurosem.core.shelf import Shelf, Shelved

# The largest condition number, (l_max + alpha) / (l_min + alpha), at which float32 is enough for:
SINGLE_WEIGHTS = 1e3  # weights to 1e-4
SINGLE_EIGH = 1e4  # a decomposition that only ranks the alphas
SINGLE_SCORES = 5e6  # predictions and their errors


@dataclass(frozen=True)
class Search:
    """What to choose among, and how.

    Attributes
    ----------
    bands : column counts; ``None`` is one band.
    alphas : ``None`` scales a grid to the eigenvalues.
    candidates : (candidates, bands) band weights; ``None`` spreads them evenly.
    by_correlation : choose by held-out correlation, not by squared error.
    per_sample : multiply alphas by the number of training samples.
    always_score : cross-validate even when there is only one choice.
    components : how many principal components to keep of each band, which holds ``copies`` delays.
    """

    bands: Sequence[int] | None = None
    alphas: NDArray[np.float64] | None = None
    candidates: NDArray[np.float64] | None = None
    by_correlation: bool = False
    per_sample: bool = False
    always_score: bool = False
    components: Sequence[int | None] | None = None
    copies: int = 1


@dataclass(frozen=True)
class HeldOut:
    """What scores one test set: ``Z'1``, the prediction's power, and ``Z'`` where it is small."""

    sums: Tensor
    power: Power | None
    design: Shelved | None


@dataclass(frozen=True)
class Solver:
    """One candidate on one training set: eigenvalues, alphas, ``basis'`` and its test sets."""

    values: Tensor
    alphas: Tensor
    rotation: Shelved
    dtype: torch.dtype
    tests: list[HeldOut]


@dataclass(eq=False)
class Split:
    """A distinct training set, with its test sets and the tasks that each of them advises."""

    train: Rows
    tests: list[Rows] = field(default_factory=list)
    advises: list[list[int]] = field(default_factory=list)
    refits: bool = False
    solvers: list[Solver] = field(default_factory=list)

    def slot(self, test: Rows) -> int:
        """Where ``test`` is among the tests; it is added if new."""
        for index, known in enumerate(self.tests):
            if known is test:
                return index
        self.tests.append(test)
        self.advises.append([])
        return len(self.tests) - 1


def condition(values: Tensor, alphas: Tensor) -> Tensor:
    """The condition number of the ridge problem at each alpha."""
    return (values[-1] + alphas) / (values[0] + alphas)


class Plan:
    """The decompositions for some tasks on one design. Tasks share equal training sets.

    Attributes
    ----------
    norm : X is centred and divided by this.
    centre : the mean of X over the last task's training rows.
    candidates : (candidates, bands) band weights.
    alphas : (candidates, alphas), in the caller's units.
    refits : for each task, its training set and the slot of its test set.
    """

    def __init__(
        self,
        x: NDArray[np.floating],
        tasks: Sequence[Task],
        search: Search,
        device: torch.device,
        budget: int,
        progress: Progress = silent,
    ) -> None:
        self.tasks, self.search, self.device, self.budget = tasks, search, device, budget
        with_ones = np.empty((len(x), x.shape[1] + 1))
        with_ones[:, :-1], with_ones[:, -1] = x, 1
        design = torch.from_numpy(with_ones).to(device)
        centred = design[:, :-1]
        mean = centred[0].clone()
        centred -= mean  # exact for constant columns, which the mean is not
        mean += (offset := centred.mean(0))
        centred -= offset
        bands = list(search.bands or [x.shape[1]])
        power = [float(band.sum()) for band in column_power(centred).split(bands)]
        self.norm: float = sum(power) ** 0.5 or 1.0
        centred /= self.norm

        self.candidates = (
            band_candidates(bands, power) if search.candidates is None else search.candidates
        )
        several = len(self.candidates) > 1 or search.alphas is None or len(search.alphas) > 1
        self.chooses = several or search.always_score
        tests = self._share_training_sets()
        self.n_features = x.shape[1]
        self.centre = (mean_over(design, tasks[-1].train)[:-1] * self.norm + mean).cpu().numpy()

        band = torch.repeat_interleave(torch.tensor(bands)).to(device)
        primal = x.shape[1] <= np.median([len(split.train) for split in self.splits])
        self.form: Form = Primal(design, band, tests) if primal else Dual(centred, band)
        self._decompose(progress)

    @property
    def floats_per_site(self) -> int:
        """An upper estimate of the working memory of one site, in float32 values."""
        n, p = max(split.train[-1] for split in self.splits) + 1, self.n_features
        working = self.form.floats_per_site + 6 * min(n, p) + 4 * p + 3 * n
        return int(2 * working + 2 * len(self.tasks) * self.alphas.size)

    def _share_training_sets(self) -> list[Rows]:
        splits: dict[bytes, Split] = {}
        tests: dict[bytes, Rows] = {}

        def find(train: Rows, test: Rows | None) -> tuple[Split, int]:
            split = splits.setdefault(train.tobytes(), Split(train))
            return split, -1 if test is None else split.slot(tests.setdefault(test.tobytes(), test))

        self.refits = [find(task.train, task.test) for task in self.tasks]
        for split, _ in self.refits:
            split.refits = True
        if self.search.alphas is None:  # the grid comes from all rows, with or without a last refit
            everything = reduce(np.union1d, (task.train for task in self.tasks))
            find(everything, None)[0].refits = True
        for index, task in enumerate(self.tasks if self.chooses else []):
            for fold in task.folds:
                split, slot = find(fold.train, fold.test)
                split.advises[slot].append(index)
        self.splits = sorted(splits.values(), key=lambda s: (not s.refits, -len(s.train)))
        return list(tests.values())

    def _decompose(self, progress: Progress) -> None:
        decompose, shelf = self.form.decomposer(), Shelf(self.budget // 2)
        band_weights = torch.as_tensor(self.candidates, device=self.device)
        grids: list[Tensor] = []  # from the largest training set, which comes first
        precision = [torch.float32] * len(band_weights)
        for split in progress(self.splits, "Decomposing"):
            size = len(split.train) if self.search.per_sample else 1
            for index, weights in enumerate(band_weights):
                dtype = torch.float64 if split.refits else precision[index]
                spectrum = decompose(split.train, weights, dtype)
                if index == len(grids):
                    grids.append(self._grid(spectrum, size))
                alphas = grids[index] * size
                if not _single_is_enough(spectrum, alphas):
                    precision[index] = torch.float64
                    if dtype == torch.float32:
                        spectrum = decompose(split.train, weights, torch.float64)
                split.solvers.append(self._solver(split, spectrum, alphas, shelf))
        self.alphas = torch.stack(grids).cpu().numpy() * self.norm**2
        if self.search.alphas is not None:
            self.alphas[:] = self.search.alphas  # as given, to the last bit

    def _grid(self, spectrum: Spectrum, size: int) -> Tensor:
        if self.search.alphas is None:
            grid = alpha_grid(spectrum.values.cpu().numpy()) / size
        else:
            grid = self.search.alphas / self.norm**2
        return torch.as_tensor(grid, device=self.device)

    def _solver(self, split: Split, spectrum: Spectrum, alphas: Tensor, shelf: Shelf) -> Solver:
        hard = condition(spectrum.values, alphas.min()) > SINGLE_SCORES
        dtype = torch.float64 if hard else torch.float32
        tests = []
        for rows, advises in zip(split.tests, split.advises, strict=True):
            projection, power = spectrum.project(rows), None
            gram, sums, design = projection.gram, projection.sums, projection.design
            if advises:
                if self.search.by_correlation:
                    gram = gram.addr(sums, sums, alpha=-1 / len(rows))
                power = Power(gram, spectrum.values, alphas, dtype, shelf)
            kept = None if design is None else shelf.put(cast(design.T, dtype))
            tests.append(HeldOut(sums.to(dtype), power, kept))
        makes_weights = any(split is s and slot < 0 for s, slot in self.refits)
        rotation = shelf.put(cast(spectrum.basis.T, torch.float64 if makes_weights else dtype))
        return Solver(spectrum.values.double(), alphas, rotation, dtype, tests)


def _single_is_enough(spectrum: Spectrum, alphas: Tensor) -> bool:
    """Whether float32 resolves this spectrum, counting dropped eigenvalues as zero."""
    values = spectrum.values
    smallest = 0 if spectrum.deficient else values[0]
    return bool(values[-1] + alphas.min() <= SINGLE_EIGH * (smallest + alphas.min()))
