"""Each run read once, cleaned, averaged with its repeats, and stored."""

import logging

import numpy as np
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.job import Job
from neurosem.core.batches import Progress
from neurosem.data.cleaning import clean
from neurosem.data.errors import InputError
from neurosem.data.stimuli import Presentation
from neurosem.io.recordings import read_sites
from neurosem.io.smoothing import smoother
from neurosem.io.store import Store

logger = logging.getLogger(__name__)


def store_runs(
    job: Job, store: Store, config: Config, notes: list[str], progress: Progress
) -> list[Presentation]:
    """Clean each run, store the mean of each presentation, and return what was stored."""
    cleaning, sites = config.cleaning, job.sites
    smooth = smoother(sites.geometry, cleaning.smooth, cleaning.mesh) if cleaning.smooth else None
    steps = iter(progress(job.runs, "Reading and cleaning"))
    kept = []
    for each in job.presentations:
        total: NDArray[np.float32] | None = None
        present, per_site = [], np.zeros(len(sites), np.float32)
        for index, (rows, run) in enumerate(zip(each.rows, steps, strict=False)):
            data = read_sites(run, sites, smooth)
            usable = clean(data, run.nuisance)
            if not usable.any():
                notes.append(
                    f"{run.name} is left out: all its sites are constant or have missing values."
                )
                logger.warning(notes[-1])
                continue
            total = add_rows(total, data, rows, len(each.time))
            per_site += usable
            present.append(index)
        if total is not None:
            own = each.only(present)
            total = (
                total if len(own.time) == len(each.time) else total[np.isin(each.time, own.time)]
            )
            if len(present) > 1:
                total /= own.repeats[:, None]
                total *= len(present) / per_site.clip(1)
            store.append(total)
            store.usable &= per_site > 0
            kept.append(own)
    next(steps, None)
    if not (kept and store.usable.any()):
        raise InputError(
            f"No site varies and is finite in all runs, such as {job.runs[0].recording.files[0]}."
        )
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
