"""What `run` would fit, in words."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from neurosem.app.config import ConfigSource, load_config
from neurosem.app.experiments.encoding import coverage_of, encoder_of, options_of
from neurosem.app.job import Job
from neurosem.app.planning import Analysis, Level, plan_analysis
from neurosem.core.batches import Progress, silent
from neurosem.encoding.study import Settings, Study

_LIBRARIES_GB = 0.7


def dry_run(
    bids_dir: str | os.PathLike[str],
    level: Level = "participant",
    config: ConfigSource = None,
    *,
    participants: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> str:
    """Describe the runs, stimuli, folds, coverage and memory of `run` with these arguments.

    It checks all that `run` checks before fitting, reads no image data and writes nothing.
    """
    analysis = plan_analysis(
        bids_dir, level, load_config(config, **settings), participants, progress
    )
    features, first = analysis.features, analysis.dataset.runs[0]
    kind = analysis.config.analysis
    if kind in ("repeats", "trials"):
        jobs = [
            f"{job.label}: {_counted(len(job.runs), 'run')}, {len(job.sites):,} sites"
            for each in analysis.jobs
            for job in each.parts or [each]
        ]
        return "\n".join(
            [
                f"Analysis {analysis.config.name}: {kind}",
                f"Features: {', '.join(features.names) or 'none'}",
                "",
                *jobs,
            ]
        )
    widths = [band.shape[1] for band in features.design(first.events, first.times, first.tr)]
    delays = features.timing.delays
    lines = [
        f"Analysis {analysis.config.name}: {_counted(len(analysis.dataset.subjects), 'subject')}",
        "Features: "
        + ", ".join(
            f"{name} ({width} columns)" for name, width in zip(features.names, widths, strict=True)
        ),
        "Timing: "
        + (
            f"delays of {', '.join(f'{d:g}' for d in delays)} s"
            if delays
            else f"lags from {analysis.config.lags[0]:g} to {analysis.config.lags[1]:g} s"
            if kind != "encoding"
            else f"the {features.timing.hrf} HRF"
        ),
    ]
    return "\n".join(
        lines
        + [
            line
            for each in analysis.jobs
            for job in each.parts or [each]
            for line in _describe(job, analysis, sum(widths))
        ]
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun if count == 1 else 'stimuli' if noun == 'stimulus' else noun + 's'}"


def _describe(job: Job, analysis: Analysis, columns: int) -> Iterator[str]:
    options = options_of(analysis.config, job, job.presentations)
    rows, sites = sum(len(each.time) for each in job.presentations), len(job.sites)
    study = Study(encoder_of(analysis.config), np.zeros((rows, 1)), Settings(**options))
    stimuli = {each.stimulus for each in job.presentations}
    yield ""
    size = f"{rows:,} samples, {sites:,} sites, TR {job.runs[0].tr:g} s"
    yield f"{job.label}: {_counted(len(job.runs), 'run')}, {_counted(len(stimuli), 'stimulus')}, {size}"
    for each in job.presentations:
        role = " (test)" if each.stimulus in job.test else ""
        more = f" and {len(each.runs) - 1} more, averaged" if len(each.runs) > 1 else ""
        source = f"{len(each.time):,} samples from {each.runs[0].name}{more}"
        yield f"  stimulus {each.stimulus + 1}{role}: {source}"
    sizes = ", ".join(str(len(fold.test)) for fold in study.choosing)
    yield f"  folds: {len(study.choosing)}, of {sizes} samples"
    for name, coverage in coverage_of(job, analysis.features).items():
        yield f"  coverage of {name}: {coverage.share:.1%}" + (
            f"; missing {', '.join(coverage.missing)}" if coverage.missing else ""
        )
    longest = max(len(each.time) for each in job.presentations)
    fixed = 4 * columns * (sites + 5 * rows) + 8 * longest * sites
    working = min(1.5 * study.budget, 40 * sites * (rows + columns) + 200 * min(rows, columns) ** 2)
    memory, scratch = _LIBRARIES_GB + (fixed + working) / 1e9, 4 * rows * sites / 1e9
    yield f"  memory: about {memory:.1f} GB, and {scratch:.2f} GB of scratch space"
    yield from (f"  {note}" for note in job.notes)
