"""Each run read once, cleaned, averaged with its repeats, and stored."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.job import Job
from neurosem.core.batches import CPU_BUDGET, Progress
from neurosem.data.cleaning import clean
from neurosem.data.errors import InputError
from neurosem.data.run import Run
from neurosem.data.sites import Sites
from neurosem.data.stimuli import Presentation
from neurosem.io.recordings import read_sites
from neurosem.io.smoothing import smoother
from neurosem.io.store import Store

logger = logging.getLogger(__name__)


def open_store(job: Job, config: Config, copies: int = 1, shared: Path | None = None) -> Store:
    """A store for a job's rows, in memory if they are few."""
    size = 4 * copies * len(job.sites) * sum(len(each.time) for each in job.presentations)
    return Store(len(job.sites), size <= CPU_BUDGET / 4, config.resources.scratch, shared)


def cleaned_runs(
    runs: Sequence[Run], sites: Sites, config: Config, notes: list[str], progress: Progress
) -> Iterator[tuple[int, NDArray[np.float32], NDArray[np.bool_]]]:
    """The place, the cleaned data and the usable sites of each run that has any."""
    cleaning, found = config.cleaning, False
    smooth = smoother(sites.geometry, cleaning.smooth, cleaning.mesh) if cleaning.smooth else None
    for index, run in enumerate(progress(runs, "Reading and cleaning")):
        data = read_sites(run, sites, smooth)
        if (usable := clean(data, run.nuisance)).any():
            found = True
            yield index, data, usable
        else:
            notes.append(
                f"{run.name} is left out: all its sites are constant or have missing values."
            )
            logger.warning(notes[-1])
    if not found:
        raise _nothing_varies(runs[0])


def _nothing_varies(run: Run) -> InputError:
    return InputError(
        f"No site varies and is finite in all runs, such as {run.recording.files[0]}."
    )


def store_runs(
    job: Job, store: Store, config: Config, notes: list[str], progress: Progress
) -> list[Presentation]:
    """Clean each run, store the mean of each presentation, and return what was stored."""
    places = [(each, index) for each in job.presentations for index in range(len(each.runs))]
    runs, kept = cleaned_runs(job.runs, job.sites, config, notes, progress), []
    for each, group in groupby(runs, lambda run: places[run[0]][0]):
        total: NDArray[np.float32] | None = None
        present, per_site = list[int](), np.zeros(len(job.sites), np.float32)
        for number, data, usable in group:
            present.append(places[number][1])
            total = add_rows(total, data, each.rows[present[-1]], len(each.time))
            per_site += usable
        assert total is not None
        own = each.only(present)
        total = total if len(own.time) == len(each.time) else total[np.isin(each.time, own.time)]
        if len(present) > 1:
            total /= own.repeats[:, None]
            total *= len(present) / per_site.clip(1)
        store.append(total)
        store.usable &= per_site > 0
        kept.append(own)
    if not store.usable.any():
        raise _nothing_varies(job.runs[0])
    return kept


def add_rows[T: np.floating](
    total: NDArray[T] | None, values: NDArray[T], rows: NDArray[np.intp], n_rows: int
) -> NDArray[T]:
    """``total`` with a run's values added to their rows."""
    if np.array_equal(rows, np.arange(n_rows)):
        return values if total is None else np.add(total, values, out=total)
    total = np.zeros((n_rows, values.shape[1]), values.dtype) if total is None else total
    total[rows[rows >= 0]] += values[rows >= 0]
    return total
