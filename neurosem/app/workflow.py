"""A BIDS dataset in, tested encoding maps out."""

import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from neurosem.app.config import Config, ConfigSource, load_config
from neurosem.app.dataset import Dataset, load_dataset
from neurosem.app.derivatives import Derivatives, default_name
from neurosem.app.fitting import coverage_of, fit_job
from neurosem.app.job import Job, plan_job
from neurosem.app.reporting import model_blocks
from neurosem.core.batches import Progress, silent
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.encoding.model import load_model
from neurosem.features.design import Features
from neurosem.features.saved import SAVED_ENDING
from neurosem.features.sources import load_band
from neurosem.features.timing import Timing
from neurosem.io.files import fingerprint
from neurosem.viz.report import Heading, section

logger = logging.getLogger(__name__)

_LISTING = 10  # seconds between rewrites of scores.tsv while subjects finish

type Level = Literal["participant", "group"]


@dataclass(frozen=True)
class Analysis:
    """Everything that can be known and checked before any image is read."""

    config: Config
    dataset: Dataset
    features: Features
    jobs: Sequence[Job]


@dataclass(frozen=True)
class Results:
    """What `run` leaves.

    Attributes
    ----------
    scores : this analysis's rows of ``scores.tsv``.
    models : the path of each subject's, or the group's, `Model`.
    report : the path of the HTML report, unless it was switched off.
    """

    scores: pd.DataFrame
    models: Mapping[str, Path]
    report: Path | None


def plan_analysis(
    bids_dir: str | os.PathLike[str],
    level: Level,
    config: Config,
    participants: Sequence[str],
    progress: Progress,
) -> Analysis:
    """Find and check all inputs, so that a mistake stops the analysis before it writes anything."""
    if level not in ("participant", "group"):
        raise InputError(f"level must be 'participant' or 'group', not {level!r}.")
    try:
        pick_device(config.resources.device)
    except ValueError as error:
        raise InputError(str(error)) from None
    dataset = load_dataset(bids_dir, config, participants, progress)
    subjects: Sequence[str | None] = dataset.subjects if level == "participant" else [None]
    jobs = [plan_job(dataset, subject, config) for subject in subjects]
    events = [run.events for run in dataset.runs]
    timing = Timing(tuple(config.delays) if config.delays else None, config.resampling, config.hrf)
    features = Features([load_band(feature, events) for feature in config.features], timing)
    for job in jobs:
        coverage_of(job, features)
    resolved = _resolved(
        config, features, dataset.subjects if level == "group" and participants else []
    )
    name = config.name or default_name(resolved, features.names, dataset.root)
    return Analysis(resolved.model_copy(update={"name": name}), dataset, features, jobs)


def _resolved(config: Config, features: Features, group: Sequence[str]) -> Config:
    """The configuration with its models' revisions, and the subjects if a group is only some."""
    pinned = [
        feature | {"revision": band.description["revision"]}
        if "revision" in band.description and not feature["source"].endswith(SAVED_ENDING)
        else feature
        for feature, band in zip(config.features, features.bands, strict=True)
    ]
    select = config.recordings.select | ({"sub": list(group)} if group else {})
    return load_config(config, features=pinned, recordings={"select": select})


def run(
    bids_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    level: Level = "participant",
    config: ConfigSource = None,
    *,
    participants: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> Results:
    """Fit and test encoding models on a BIDS dataset, and write them as BIDS derivatives.

    A model that is already there, from the same settings and inputs, is not fitted again.

    Parameters
    ----------
    bids_dir, out_dir : path
    level : {"participant", "group"}
        A model for each subject, or one for all: subjects who heard one stimulus are averaged,
        and different stimuli are pooled.
    config : path, name or dict, optional
        A TOML file, the name of a ready configuration, or the same keys as a dictionary.
    participants : list of str, optional
        Subject labels; by default all.
    progress : callable, optional
        Such as ``rich.progress.track``.
    **settings
        Keys that replace the configuration's, such as ``features=["word-rate"], delays=[2, 4]``.
    """
    analysis = plan_analysis(
        bids_dir, level, load_config(config, **settings), participants, progress
    )
    derivatives = Derivatives(
        Path(out_dir).expanduser(), analysis.config, analysis.dataset.root, level == "group"
    )
    notes = [why for _, why in analysis.dataset.dropped] + [
        n for job in analysis.jobs for n in job.notes
    ]
    for note in dict.fromkeys(notes):
        logger.warning(note)
    listed = -math.inf
    for job in progress(analysis.jobs, "Models"):
        with derivatives.claim(job):
            if derivatives.is_current(job, inputs := _fingerprints(job, analysis)):
                logger.info("%s is already done.", job.label)
            else:
                derivatives.write(
                    job, fit_job(job, analysis.features, analysis.config, progress), inputs
                )
                if time.monotonic() - listed > _LISTING:
                    derivatives.scores()
                    listed = time.monotonic()
    scores, report = derivatives.scores(), None
    models = {job.label: derivatives.path(job, "model", ".h5") for job in analysis.jobs}

    def draw(job: Job) -> str:
        blocks = model_blocks(job, load_model(models[job.label]), analysis.config)
        return section([Heading(f"Subject {job.subject}" if job.subject else "Group", 2), *blocks])

    if analysis.config.report:
        head = section(
            [(scores.drop(columns="analysis"), f"Scores on {analysis.dataset.root.name}.")]
        )
        report = derivatives.report(progress(analysis.jobs, "Report"), draw, head)
    return Results(scores[scores["subject"].isin(models)].reset_index(drop=True), models, report)


def _fingerprints(job: Job, analysis: Analysis) -> dict[str, str]:
    """The hash of each file and each feature source that a job rests on."""
    root, features = analysis.dataset.root, analysis.features
    stimuli = [
        path for band in features.bands for each in job.runs for path in band.files(each.events)
    ]
    files = {
        (path.relative_to(root) if path.is_relative_to(root) else path).as_posix(): fingerprint(
            path
        )
        for path in dict.fromkeys([*job.files, *stimuli])
    }
    return files | {
        f"features:{name}": band.fingerprint
        for name, band in zip(features.names, features.bands, strict=True)
    }
