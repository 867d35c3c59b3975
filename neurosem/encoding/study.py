"""What the models of one evaluation share: samples, outer folds, device and blocks."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from neurosem.core.batches import (
    Batch,
    Progress,
    Responses,
    memory_budget,
    read_batches,
    silent,
    site_slices,
)
from neurosem.core.blocks import AMPLE_BLOCKS, NO_MEMORY, LagVariance, Timeline, memory
from neurosem.core.folds import MAX_FOLDS, Fold, Task, hold_out, nest
from neurosem.core.linalg import Rows, pick_device, take
from neurosem.core.multiple import FdrMethod, fdr
from neurosem.core.permutation import BlockNull
from neurosem.core.scores import unit_length
from neurosem.core.widening import Widening
from neurosem.data.errors import InputError
from neurosem.data.samples import Samples
from neurosem.encoding.encoder import Encoder, folds_of

logger = logging.getLogger(__name__)

BLOCK_DRAWS = 100_000
_ITEMS_A_FOLD = 5
_EXCERPT = 300


class Options(TypedDict, total=False):
    """The keywords of `evaluate` that every analysis takes."""

    groups: ArrayLike | None
    stimuli: ArrayLike | None
    samples: Samples | None
    tr: float | None
    test: ArrayLike | None
    cv: Any
    permutations: int | None
    block: float
    fdr: FdrMethod
    seed: int
    progress: Progress


@dataclass(frozen=True)
class Settings:
    """`Options` with their defaults."""

    groups: ArrayLike | None = None
    stimuli: ArrayLike | None = None
    samples: Samples | None = None
    tr: float | None = None
    test: ArrayLike | None = None
    cv: Any = None
    permutations: int | None = None
    block: float = 20.0
    fdr: FdrMethod = "bh"
    seed: int = 0
    progress: Progress = silent

    def __post_init__(self) -> None:
        for name, seconds in (("tr", self.tr), ("block", self.block)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise InputError(f"{name} is in seconds and must be above 0, not {seconds}.")
        if not 0 <= (self.permutations or 0) <= 10**7:
            raise InputError(f"permutations must be from 0 to 10,000,000, not {self.permutations}.")
        fdr([], self.fdr)


class Study:
    """The held-out folds of a design, and how scores on them are tested.

    ``model`` lends its device, memory, ``cv`` and protocol if it is an `Encoder`.
    """

    def __init__(self, model: Any, x: NDArray[np.floating], settings: Settings) -> None:
        lead = model if isinstance(model, Encoder) else Encoder()
        self.settings, self.protocol = settings, lead.protocol
        self.device = pick_device(lead.device)
        self.budget = memory_budget(self.device, lead.memory)
        self.notes: list[str] = []
        describe = Samples.of_trials if settings.tr is None else Samples.of_series
        self.samples = settings.samples or describe(x, settings.groups, settings.stimuli)
        self.of_items = settings.tr is None and not self.samples.time.any()
        self.shortest = 1 if settings.tr is None else math.ceil(settings.block / settings.tr - 1e-6)
        self._gap = 0 if self.of_items else max(memory(x), self.shortest if settings.tr else 0)

        self.cross_validated = settings.test is None
        self.training = np.arange(len(x)) if settings.test is None else self._training_rows()
        self.choosing = self._folds(lead.cv if settings.cv is None else settings.cv, self.training)
        self.folds = self.choosing if self.cross_validated else [self._test_fold()]
        if min(len(fold.test) for fold in self.folds) < 3:
            raise InputError("A held-out fold has fewer than 3 rows, too few for a correlation.")
        self._warn_of_leaks()

    def tasks(self, refit: bool) -> list[Task]:
        """A task for each held-out fold and, with ``refit``, a last one for the final weights."""
        if self.cross_validated and self.protocol != "thesis":
            tasks = nest(self.folds, lambda rows: self._folds(None, rows))
        else:
            tasks = [Task(fold.train, self.choosing, fold.test) for fold in self.folds]
        return tasks + [Task(self.training, self.choosing)] * refit

    def batches(self, responses: Responses, floats_per_site: int, label: str) -> Iterator[Batch]:
        """The responses in batches, for work that takes this much memory a site."""
        slices = site_slices(responses.shape[1], floats_per_site, self.budget, self.device)
        return read_batches(responses, slices, self.device, self.settings.progress, label)

    def observed(self, batch: Batch) -> list[Tensor]:
        """Each fold's held-out data, with columns of unit length."""
        return [unit_length(take(batch.y, fold.test)) for fold in self.folds]

    def excerpt(self) -> Rows:
        """The first held-out rows of one run, which plots show."""
        rows = self.folds[0].test[:_EXCERPT]
        return rows[np.cumprod(self.samples.run[rows] == self.samples.run[rows[0]]) > 0]

    def lag_variance(self, predictions: Sequence[Tensor], data: Sequence[Tensor]) -> LagVariance:
        """The memory of the scores of these predictions, on a pilot batch."""
        if self.of_items or self.protocol == "thesis":
            return NO_MEMORY
        pieces: list[tuple[Tensor, Tensor]] = []
        for line, u, z in zip(self._timelines(self.shortest), predictions, data, strict=True):
            residual = z - u * (u * z).sum(0) / u.square().sum(0).clamp(min=1e-12)
            pieces += zip(
                line.mean(u).split(line.pieces),
                line.total(residual).split(line.pieces),
                strict=True,
            )
        return LagVariance.of(pieces)

    def null(self, length: int) -> BlockNull:
        """The permutations of blocks of ``length`` samples."""
        timelines = self._timelines(length)
        draws = BLOCK_DRAWS if self.settings.permutations is None else self.settings.permutations
        if draws and not any(line.stretches for line in timelines):
            raise InputError(
                f"No held-out fold is long enough for two blocks of {length} samples, so nothing "
                "can be permuted. Check tr, or use fewer folds, a shorter block or permutations=0."
            )
        return BlockNull(timelines, draws, self.settings.seed, self.device)

    def widening(self, memory: float, rank: int | None = None, bands: int = 1) -> Widening:
        """What the null of a score on these folds needs. The thesis does not widen it."""
        return Widening(memory, 1 if self.protocol == "thesis" else len(self.folds), rank, bands)

    def note(self, message: str) -> None:
        """Tell the user, now and in the result."""
        if message not in self.notes:
            logger.warning(message)
            self.notes.append(message)

    def _timelines(self, length: int) -> list[Timeline]:
        stimulus, time = self.samples.stimulus, self.samples.time
        return [Timeline(stimulus[fold.test], time[fold.test], length) for fold in self.folds]

    def _folds(self, cv: Any, rows: Rows) -> list[Fold]:
        if self.of_items and cv is None:
            items = len(np.unique(self.samples.stimulus[rows]))
            if items < 6 and len(rows) == len(self.samples):
                raise InputError(
                    f"There are only {items} stimuli, too few to hold out whole. If the rows are "
                    "time series, give tr. If the stimuli are conditions, give groups and leave "
                    "stimuli out."
                )
            cv = int(np.clip(items // _ITEMS_A_FOLD, 2, MAX_FOLDS))
        moments = len(np.unique(self.samples.time[rows]))
        stretches = int(np.clip(moments // (AMPLE_BLOCKS * self.shortest), 3, MAX_FOLDS))
        return folds_of(cv, self.protocol, self.samples, rows, self._gap, stretches)

    def _test_fold(self) -> Fold:
        return Fold(self.training, np.flatnonzero(np.asarray(self.settings.test)))

    def _training_rows(self) -> Rows:
        """All but the test rows and the gap beside them."""
        test = np.asarray(self.settings.test)
        if test.dtype != bool or test.shape != (len(self.samples),) or test.all() or not test.any():
            raise InputError(
                f"test must be {len(self.samples)} booleans, true for the test rows and false for "
                "the training rows, such as runs == 3."
            )
        shown = self.samples.moment
        if np.isin(shown[test], shown[~test]).any():
            raise InputError(
                "The test rows present a stimulus that the training rows present too. "
                "Put all repeats of a stimulus on one side."
            )
        return hold_out(test.astype(np.intp), self.samples.run, self._gap)[1].train

    def _warn_of_leaks(self) -> None:
        shown, run = self.samples.moment, self.samples.run
        if any(np.isin(shown[fold.test], shown[fold.train]).any() for fold in self.folds):
            self.note(
                "These folds train and test on repeats of one stimulus, which inflates scores."
            )
        if (
            self.settings.groups is not None
            and self.settings.stimuli is None
            and run.any()
            and not self.samples.stimulus.any()
        ):
            self.note(
                "All runs have the same features, so they count as repeats and are held out by time. "
                "If the features are conditions, pass the runs as stimuli too."
            )
        before = self.folds[0].test[self.folds[0].test > 0] - 1
        touching = np.isin(before, self.folds[0].train) & (run[before] == run[before + 1])
        if self.settings.tr is not None and touching.mean() > 0.2:
            self.note("These folds shuffle a time series, so noise alone will score above zero.")
