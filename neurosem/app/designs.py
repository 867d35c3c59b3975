"""The design matrices that go with the stored runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.job import Job
from neurosem.app.storing import add_rows
from neurosem.core.batches import Progress
from neurosem.data.cleaning import residual
from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.data.run import Run
from neurosem.data.stimuli import Presentation
from neurosem.features.baselines import BASELINES
from neurosem.features.design import Features


@dataclass(frozen=True)
class Design:
    """Bands side by side, (samples, columns), with columns of unit variance."""

    x: NDArray[np.float32]
    widths: list[int]
    scale: NDArray[np.float64]


def build_design(kept: Sequence[Presentation], features: Features, progress: Progress) -> Design:
    """The features, cleaned and averaged just as the data were, and then scaled over all runs."""
    parts, widths = [], []
    raw = np.zeros(1)

    def cleaned(run: Run) -> NDArray[np.float64]:
        nonlocal widths, raw
        bands = features.design(run.events, run.times, run.tr)
        widths, x = [band.shape[1] for band in bands], np.hstack(bands)
        raw = np.maximum(raw, np.abs(x).max(axis=0))
        return residual(x, run.nuisance)

    for each in progress(kept, "Extracting features"):
        total = add_rows(None, cleaned(each.runs[0]), each.rows[0], len(each.time))
        for run, rows in zip(each.runs[1:], each.rows[1:], strict=True):
            total = add_rows(total, cleaned(run), rows, len(each.time))
        parts.append((total / each.repeats[:, None]).astype(np.float32))
    x = np.concatenate(parts)
    scale = np.sqrt(np.einsum("ij,ij->j", x, x, dtype=np.float64) / len(x))
    flat = scale <= 1e-9 * raw
    if flat.all():
        raise InputError(
            "The features do not vary within any run. Check the times in "
            f"{kept[0].runs[0].events.name}."
        )
    x /= np.where(flat, np.inf, scale)
    return Design(x, widths, np.where(flat, 1, scale))


def item_features(
    features: Features, events: Events, column: str = "word"
) -> tuple[pd.DataFrame, list[NDArray[np.floating]]]:
    """The events in ``column`` that all bands have values for, and each band's (events, dims)."""
    rows, found = events.having(column), []
    keys = pd.MultiIndex.from_arrays([rows["onset"].round(6), rows.groupby("onset").cumcount()])
    for name, band in zip(features.names, features.bands, strict=True):
        signal = band.signal(events)
        onset = pd.Series(signal.onset).round(6)
        at = pd.MultiIndex.from_arrays([onset, onset.groupby(onset).cumcount()]).get_indexer(keys)
        if signal.weighting == "continuous" or at.max() < 0:
            raise InputError(
                f"This analysis needs a value for each {column}, which {name} does not give."
            )
        found.append((signal.values, at))
    whole = np.all([at >= 0 for _, at in found], axis=0)
    return rows[whole], [values[at[whole]].astype(np.float32) for values, at in found]


def baseline_of(job: Job, features: Features) -> Features | None:
    """What speech alone explains, if the features are more than that."""
    if all(band.description["source"] in BASELINES for band in features.bands):
        return None
    bands = [BASELINES[name] for name in ("word-rate", "position", "phoneme-rate")]
    known = [band for band in bands if all(run.events.has(band.column) for run in job.runs)]
    return Features(known, features.timing) if known else None
