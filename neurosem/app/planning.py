"""All that is found, checked and settled before any image is read."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from neurosem.app.config import Config, load_config
from neurosem.app.dataset import Dataset, load_dataset
from neurosem.app.experiments.encoding import coverage_of
from neurosem.app.job import Job, item_column, plan_job
from neurosem.app.naming import default_name
from neurosem.core.batches import Progress
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes
from neurosem.encoding.inputs import lag_steps
from neurosem.features.baselines import BASELINES
from neurosem.features.design import Features
from neurosem.features.saved import SAVED_ENDING
from neurosem.features.sources import column_of, load_band

logger = logging.getLogger(__name__)

_ISOLATED = 1.5  # seconds between items, from which they are trials and no story

type Level = Literal["participant", "group"]


@dataclass(frozen=True)
class Analysis:
    """Everything that can be known and checked before any image is read."""

    config: Config
    dataset: Dataset
    features: Features
    jobs: Sequence[Job]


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
