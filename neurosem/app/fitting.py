"""The staged fit of one job: store the cleaned runs, then fit and test them by batches of sites."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.job import Job
from neurosem.core.batches import CPU_BUDGET, Progress
from neurosem.data.cleaning import clean, residual
from neurosem.data.errors import InputError
from neurosem.data.maps import Maps
from neurosem.data.run import Run
from neurosem.data.stimuli import Presentation
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.evaluation import Evaluation, evaluate
from neurosem.encoding.model import FittedBand, Model
from neurosem.encoding.study import Options
from neurosem.features.bands import BASELINES, Coverage, Words
from neurosem.features.design import Features
from neurosem.io.recordings import read_sites
from neurosem.io.smoothing import smoother
from neurosem.io.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Design:
    """Bands side by side, (samples, columns), with columns of unit variance."""

    x: NDArray[np.float32]
    widths: list[int]
    scale: NDArray[np.float64]


def encoder_of(config: Config, bands: Sequence[int] | None = None) -> Encoder:
    """The estimator that a configuration asks for."""
    fit, resources = config.fit, config.resources
    return Encoder(
        fit.alphas,
        bands,
        fit.folds,
        resources.device,
        shared_alpha=fit.shared_alpha,
        memory=resources.memory,
        protocol=fit.protocol,
    )


def options_of(config: Config, job: Job, kept: Sequence[Presentation]) -> Options:
    """How these presentations of a job are held out and tested."""
    samples, test = job.rows(kept)
    fit = config.fit
    return Options(
        samples=samples,
        tr=job.runs[0].tr,
        test=test,
        permutations=fit.permutations,
        block=fit.block,
        fdr=fit.fdr,
        seed=fit.seed,
    )


def coverage_of(job: Job, features: Features) -> dict[str, Coverage]:
    """The vocabulary coverage of each embedding."""
    events = [each.runs[0].events for each in job.presentations]
    bands = zip(features.names, features.bands, strict=True)
    return {name: band.coverage(events) for name, band in bands if isinstance(band, Words)}


def fit_job(job: Job, features: Features, config: Config, progress: Progress) -> Model:
    """Fit and test one model."""
    notes, coverage = list(job.notes), coverage_of(job, features)
    size = 4 * len(job.sites) * sum(len(each.time) for each in job.presentations)
    with Store(len(job.sites), size <= CPU_BUDGET / 4, config.resources.scratch) as store:
        kept = _store_runs(job, store, config, notes, progress)
        design = _design(kept, features, progress)
        baseline = _baseline(job, features) if config.fit.baseline else None
        result = evaluate(
            encoder_of(config, design.widths),
            design.x,
            store,
            baseline=_design(kept, baseline, progress).x if baseline else None,
            **options_of(config, job, kept) | Options(progress=progress),
        )
    method = asdict(result.method)
    summary = {
        "method": {key: value for key, value in method.items() if key != "notes"},
        "n_runs": sum(len(each.runs) for each in kept),
        "n_stimuli": len({each.stimulus for each in kept}),
        "n_samples": len(design.x),
        "baseline": baseline.names if baseline else [],
        "coverage": {name: asdict(each) for name, each in coverage.items()},
        "unaligned_words": sum(
            each.runs[0].events.table.attrs.get("unaligned", 0) for each in kept
        ),
        "smallest_alpha": int((result.model.alpha_edge_ < 0).sum()),
        "largest_alpha": int((result.model.alpha_edge_ > 0).sum()),
        "notes": [*notes, *method["notes"]],
    }
    return _model(job, features, design, result, summary)


def _store_runs(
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
            total = _add(total, data, rows, len(each.time))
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


def _add[T: np.floating](
    total: NDArray[T] | None, values: NDArray[T], rows: NDArray[np.intp], n_rows: int
) -> NDArray[T]:
    """``total`` with a run's values added to their rows."""
    if np.array_equal(rows, np.arange(n_rows)):
        return values if total is None else np.add(total, values, out=total)
    total = np.zeros((n_rows, values.shape[1]), values.dtype) if total is None else total
    total[rows[rows >= 0]] += values[rows >= 0]
    return total


def _design(kept: Sequence[Presentation], features: Features, progress: Progress) -> Design:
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
        total = _add(None, cleaned(each.runs[0]), each.rows[0], len(each.time))
        for run, rows in zip(each.runs[1:], each.rows[1:], strict=True):
            total = _add(total, cleaned(run), rows, len(each.time))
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


def _baseline(job: Job, features: Features) -> Features | None:
    """What speech alone explains, if the features are more than that."""
    if all(band in BASELINES.values() for band in features.bands):
        return None
    bands = [BASELINES[name] for name in ("word-rate", "position", "phoneme-rate")]
    known = [band for band in bands if all(run.events.has(band.column) for run in job.runs)]
    return Features(known, features.timing) if known else None


def _model(
    job: Job, features: Features, design: Design, result: Evaluation, summary: Mapping[str, Any]
) -> Model:
    encoder, edges = result.model, np.cumsum([0, *design.widths])
    weights = encoder.coef_.T
    weights /= design.scale[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        penalties = encoder.alpha_ / encoder.band_weights_.T
    copies = features.timing.copies
    bands = {
        name: FittedBand(
            band.description,
            band.fingerprint,
            weights[first:last].reshape(copies, -1, len(job.sites)),
            design.scale[first:last].reshape(copies, -1),
            penalty,
        )
        for name, band, first, last, penalty in zip(
            features.names, features.bands, edges, edges[1:], penalties, strict=False
        )
    }
    maps = {
        "r": result.r,
        "p": result.p,
        "q": result.q,
        "pfwe": result.p_family,
        "alpha": encoder.alpha_,
    }
    if result.gain is not None:
        maps |= {
            "baseline": result.baseline_r,
            "gain": result.gain.value,
            "gainp": result.gain.p,
            "gainq": result.gain.q,
        }
    return Model(
        bands, features.timing, Maps(job.sites, maps), result.fold_r, job.runs[0].tr, summary
    )
