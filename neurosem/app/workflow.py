"""A BIDS dataset in, tested encoding maps out."""

import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from neurosem.app.config import Config, ConfigSource, load_config
from neurosem.app.dataset import Dataset, load_dataset
from neurosem.app.derivatives import Derivatives, default_name
from neurosem.app.experiments import encoding, lags, repeats, trials
from neurosem.app.experiments.encoding import coverage_of
from neurosem.app.job import Job, item_column, plan_job
from neurosem.app.reporting import findings_blocks, model_blocks
from neurosem.core.batches import Progress, silent
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes
from neurosem.encoding.inputs import lag_steps
from neurosem.encoding.model import load_model
from neurosem.features.baselines import BASELINES
from neurosem.features.design import Features
from neurosem.features.saved import SAVED_ENDING
from neurosem.features.sources import column_of, load_band
from neurosem.io.files import fingerprint, require
from neurosem.viz.report import Heading, section

logger = logging.getLogger(__name__)

_LISTING = 10  # seconds between rewrites of scores.tsv while subjects finish

_EXPERIMENTS = {
    "encoding": encoding,
    "latency": lags,
    "word-locked": lags,
    "repeats": repeats,
    "trials": trials,
}
_ISOLATED = 1.5  # seconds between items, from which they are trials and no story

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
    report : the path of the HTML report, unless it was switched off.
    """

    scores: pd.DataFrame
    _paths: Mapping[str, Path]
    report: Path | None

    @property
    def models(self) -> dict[str, Path]:
        """The path of each subject's, or the group's, `Model`, if the analysis fits one."""
        return {label: path for label, path in self._paths.items() if path.is_file()}

    def table(self, name: str, subject: str | None = None) -> pd.DataFrame:
        """A table such as ``"regions"``, by default of the first subject or the group."""
        model = self._paths[subject or next(iter(self._paths))]
        path = require(model.with_name(model.name.replace("_model.h5", f"_{name}.tsv")))
        labels = dict.fromkeys(("subject", "site", "region", "condition", "model"), str)
        return pd.read_csv(path, sep="\t", dtype=labels, keep_default_na=False, na_values="n/a")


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
    config = _settled(config, dataset)
    subjects: Sequence[str | None] = dataset.subjects if level == "participant" else [None]
    jobs = [plan_job(dataset, subject, config) for subject in subjects]
    needed = [column_of(feature) for feature in config.features]
    events = [run.events for run in dataset.runs if all(map(run.events.has, needed))]
    features = Features([load_band(feature, events) for feature in config.features], config.timing)
    for job in jobs if config.analysis != "repeats" else ():
        coverage_of(job, features)
    resolved = _resolved(
        config, features, dataset.subjects if level == "group" and participants else []
    )
    name = config.name or default_name(resolved, features.names, dataset.root)
    return Analysis(resolved.model_copy(update={"name": name}), dataset, features, jobs)


def _settled(config: Config, dataset: Dataset) -> Config:
    """The configuration with the analysis, and the timing, that suit the recordings."""
    first = dataset.runs[0]
    implanted = isinstance(first.recording.geometry, Electrodes)
    if config.analysis == "auto" and implanted:
        config = load_config(config, analysis="encoding" if config.delays else "latency")
    elif config.analysis == "auto" and _are_trials(dataset, config):
        window = config.delays and {
            "method": "window",
            "window": [min(config.delays), max(config.delays) + first.tr],
        }
        logger.info("The items stand alone and recur, so they are analysed as trials.")
        config = load_config(config, analysis="trials", trials=window or {})
    elif config.analysis == "auto":
        config = load_config(config, analysis="encoding")
    if implanted and config.analysis == "trials" and config.trials.method == "glm":
        raise InputError('ECoG has no HRF. Give method = "window", and the window, under [trials].')
    if implanted and config.analysis in ("encoding", "repeats") and not config.delays:
        steps = lag_steps(config.lags if config.analysis == "encoding" else (0, 0), first.tr)
        return load_config(config, delays=(steps * first.tr).round(9).tolist())
    return config


def _are_trials(dataset: Dataset, config: Config) -> bool:
    """Whether folds of whole runs would leave an embedded item in both training and test."""
    sources = [each["source"] for each in config.features]
    if all(
        each in BASELINES or each.startswith(("column:", "sound:", "speech:")) for each in sources
    ):
        return False
    column = item_column(config)
    shown = [
        run.events.having(column) for run in dataset.runs if run.subject == dataset.subjects[0]
    ]
    items, gaps = (
        pd.concat(each[column] for each in shown),
        pd.concat(each["onset"].diff() for each in shown),
    )
    return bool(
        gaps.median() >= (_ISOLATED if column == "word" else 0)
        and 6 <= items.nunique() <= 0.8 * len(items)
    )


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
            _complete(job, analysis, derivatives, progress)
        if time.monotonic() - listed > _LISTING:
            derivatives.scores()
            listed = time.monotonic()
    scores, report = derivatives.scores(), None
    if analysis.config.report:
        caption = f"Scores on {analysis.dataset.root.name}."
        report = derivatives.report(section([(scores.drop(columns="analysis"), caption)]))
    paths = {job.label: derivatives.path(job, "model", ".h5") for job in analysis.jobs}
    return Results(scores[scores["subject"].isin(paths)].reset_index(drop=True), paths, report)


def _complete(job: Job, analysis: Analysis, derivatives: Derivatives, progress: Progress) -> None:
    """Analyse a job and draw its part of the report, as far as that has not been done."""
    config, inputs = analysis.config, _fingerprints(job, analysis)
    saved, wanted = (
        derivatives.path(job, "model", ".h5"),
        config.report and not derivatives.is_drawn(job),
    )
    if derivatives.is_current(job, inputs) and (saved.is_file() or not wanted):
        logger.info("%s is already done.", job.label)
        if not wanted:
            return
        blocks = model_blocks(job, load_model(saved), config)
    else:
        findings = _EXPERIMENTS[config.analysis].analyse(job, analysis.features, config, progress)
        derivatives.write(job, findings, inputs)
        blocks = (
            model_blocks(job, findings.model, config)
            if findings.model
            else findings_blocks(job, findings)
        )
    if config.report:
        heading = Heading(f"Subject {job.subject}" if job.subject else "Group", 2)
        derivatives.keep_section(job, section([heading, *blocks]))


def _fingerprints(job: Job, analysis: Analysis) -> dict[str, str]:
    """The hash of each file and each feature source that a job rests on."""
    root, features = analysis.dataset.root, analysis.features
    stimuli: list[Path] = []
    for band, each in product(features.bands, job.runs):
        with suppress(InputError):  # among repeats, a run may lack what a feature is made from
            stimuli += band.files(each.events)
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
