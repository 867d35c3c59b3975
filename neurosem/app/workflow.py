"""A BIDS dataset in, tested encoding maps out."""

import logging
import math
import os
import time
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from neurosem.app.cluster import connect
from neurosem.app.config import ConfigSource, load_config
from neurosem.app.derivatives import Derivatives
from neurosem.app.experiments import encoding, lags, repeats, trials
from neurosem.app.job import Job
from neurosem.app.planning import Analysis, Level, plan_analysis
from neurosem.app.reporting import findings_blocks, model_blocks
from neurosem.core.batches import Progress, Workers, silent
from neurosem.data.errors import InputError
from neurosem.encoding.model import load_model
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


def run(
    bids_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    level: Level = "participant",
    config: ConfigSource = None,
    *,
    participants: Sequence[str] = (),
    cluster: Any = None,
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
    cluster : Dask client or cluster, scheduler address or scheduler file, optional
        Its workers take the subjects, or one model's sites. By default all runs in this process.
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
    with connect(cluster) if cluster is not None else nullcontext() as workers:
        jobs = analysis.jobs
        if workers and not (analysis.config.analysis == "encoding" and len(jobs) < workers.count):
            order = _Order(
                analysis.dataset.root.absolute(),
                derivatives.root.absolute(),
                level,
                analysis.config.to_toml(),
                tuple(participants),
                uuid4().hex,
            )
            done = iter(
                workers.map(partial(_complete_elsewhere, order), [job.label for job in jobs])
            )
        else:
            done = map(partial(_complete, analysis, derivatives, progress, workers), jobs)
        for _ in zip(progress(jobs, "Models"), done, strict=True):
            if time.monotonic() - listed > _LISTING:
                derivatives.scores()
                listed = time.monotonic()
    scores, report = derivatives.scores(), None
    if analysis.config.report:
        caption = f"Scores on {analysis.dataset.root.name}."
        report = derivatives.report(section([(scores.drop(columns="analysis"), caption)]))
    paths = {job.label: derivatives.path(job, "model", ".h5") for job in analysis.jobs}
    return Results(scores[scores["subject"].isin(paths)].reset_index(drop=True), paths, report)


@dataclass(frozen=True)
class _Order:
    """What a worker plans the same analysis from. ``call`` tells one `run` from the next."""

    bids: Path
    out: Path
    level: Level
    config: str
    participants: tuple[str, ...]
    call: str


@lru_cache(maxsize=1)
def _planned(order: _Order) -> Analysis:
    config = load_config(tomllib.loads(order.config))
    return plan_analysis(order.bids, order.level, config, order.participants, silent)


def _complete_elsewhere(order: _Order, label: str) -> None:
    analysis = _planned(order)
    derivatives = Derivatives(order.out, analysis.config, order.bids, order.level == "group")
    job = next(each for each in analysis.jobs if each.label == label)
    _complete(analysis, derivatives, silent, None, job)


def _complete(
    analysis: Analysis,
    derivatives: Derivatives,
    progress: Progress,
    workers: Workers | None,
    job: Job,
) -> None:
    """Analyse a job and draw its part of the report, as far as that has not been done."""
    with derivatives.claim(job):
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
            sharing = (workers, derivatives.hidden(job, "responses", "")) if workers else ()
            findings = _EXPERIMENTS[config.analysis].analyse(
                job, analysis.features, config, progress, *sharing
            )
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
