"""The staged fit of one job: store its runs, then fit and test them by batches of sites."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from neurosem.app.config import Config
from neurosem.app.designs import Design, baseline_of, build_design
from neurosem.app.evidence import gather_evidence, vocabulary_of
from neurosem.app.findings import Findings, score_stats, scores_of
from neurosem.app.job import Job
from neurosem.app.storing import open_store, store_runs
from neurosem.core.batches import Progress, Workers
from neurosem.core.contrasts import Evidence
from neurosem.data.maps import Maps
from neurosem.data.stimuli import Presentation
from neurosem.encoding.courses import Courses
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.evaluation import evaluate
from neurosem.encoding.model import FittedBand, Model
from neurosem.encoding.study import Options
from neurosem.features.bands import Coverage
from neurosem.features.design import Features


def encoder_of(config: Config, bands: Sequence[int] | None = None, copies: int = 1) -> Encoder:
    """The estimator that a configuration asks for."""
    fit, resources = config.fit, config.resources
    return Encoder(
        fit.alphas,
        bands,
        fit.folds,
        resources.device,
        shared_alpha=fit.shared_alpha,
        pca=[feature.get("pca") for feature in config.features],
        n_delays=copies,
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
    return {name: coverage for name, band in bands if (coverage := band.coverage(events))}


def analyse(
    job: Job,
    features: Features,
    config: Config,
    progress: Progress,
    workers: Workers | None = None,
    shared: Path | None = None,
) -> Findings:
    """Fit and test one model. ``workers`` read the cleaned responses from the file ``shared``."""
    notes, coverage = list(job.notes), coverage_of(job, features)
    with open_store(job, config, shared=shared) as store:
        kept = store_runs(job, store, config, notes, progress)
        design = build_design(kept, features, progress)
        speech = baseline_of(job, features) if config.fit.baseline or coverage else None
        speech_x = build_design(kept, speech, progress).x if speech else None
        baseline = speech if config.fit.baseline else None
        result = evaluate(
            encoder_of(config, design.widths, features.timing.copies),
            design.x,
            store,
            baseline=speech_x if baseline else None,
            excerpt=True,
            workers=workers,
            **options_of(config, job, kept) | Options(progress=progress),
        )
        embedded = [name in coverage for name in features.names]
        evidence = gather_evidence(
            design, embedded, speech_x, job.rows(kept), store, job.runs[0].tr, progress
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
    model = Model(
        _fitted_bands(features, design, result.model, evidence),
        features.timing,
        Maps(job.sites, score_stats(result) | {"alpha": result.model.alpha_}),
        result.fold_r,
        job.runs[0].tr,
        summary,
        vocabulary_of(kept) if coverage else (),
        None if result.excerpt is None else Courses.of(result.excerpt, result.r, job.sites),
    )
    return Findings({"": model.maps}, scores_of(model.maps, method["protocol"]), summary, model)


def _fitted_bands(
    features: Features, design: Design, encoder: Encoder, evidence: Sequence[Evidence | None]
) -> dict[str, FittedBand]:
    edges = np.cumsum([0, *design.widths])
    weights = encoder.coef_.T
    weights /= design.scale[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        penalties = encoder.alpha_ / encoder.band_weights_.T
    copies = features.timing.copies
    return {
        name: FittedBand(
            band.description,
            band.fingerprint,
            weights[first:last].reshape(copies, -1, weights.shape[1]),
            design.scale[first:last].reshape(copies, -1),
            penalty,
            own,
        )
        for name, band, first, last, penalty, own in zip(
            features.names, features.bands, edges, edges[1:], penalties, evidence, strict=False
        )
    }
