"""One model to fit: a subject's runs, or a group's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.dataset import Dataset
from neurosem.data.errors import InputError
from neurosem.data.run import Run
from neurosem.data.samples import Samples
from neurosem.data.sites import Electrodes, Sites, Volume, same_geometry
from neurosem.data.stimuli import Presentation, presentations
from neurosem.features.sources import column_of
from neurosem.io.bids import fill
from neurosem.io.electrodes import joined
from neurosem.io.sites import label_files, names_file, region_masks, select_sites

GROUP = "group"
_OWN_SPACES = (
    "T1w",
    "T2w",
    "anat",
    "func",
    "run",
    "boldref",
    "sbref",
    "fsnative",
    "individual",
    "scanner",
    "orig",
)


@dataclass(frozen=True)
class Job:
    """The runs of one model, their shared sites, and how they are averaged.

    Attributes
    ----------
    subject : a subject's label, or ``None`` for the group.
    test : the codes of the stimuli that are kept for testing.
    files : every file that the result rests on, apart from the features'.
    notes : what was left out or trimmed.
    regions : for trials, each region's sites.
    parts : the subjects' own jobs, where the group does not average their runs.
    """

    subject: str | None
    sites: Sites
    presentations: Sequence[Presentation]
    test: frozenset[int]
    files: Sequence[Path]
    notes: Sequence[str]
    regions: Mapping[str, NDArray[np.intp]] | None = None
    parts: Sequence["Job"] = ()

    @property
    def label(self) -> str:
        return self.subject or GROUP

    @property
    def runs(self) -> list[Run]:
        return [run for each in self.presentations for run in each.runs]

    def rows(self, kept: Sequence[Presentation]) -> tuple[Samples, NDArray[np.bool_] | None]:
        """What the rows of these presentations are, and which of them are the test set."""
        run = np.repeat(np.arange(len(kept)), [len(each.time) for each in kept])
        stimulus = np.array([each.stimulus for each in kept])[run]
        time = np.concatenate([each.time for each in kept])
        return Samples(run, stimulus, time - time.min()), np.isin(
            stimulus, list(self.test)
        ) if self.test else None


def plan_job(dataset: Dataset, subject: str | None, config: Config) -> Job:
    """Check that a subject's runs, or everyone's, can be fitted together."""
    runs = [run for run in dataset.runs if subject in (None, run.subject)]
    first, rules = runs[0], config.recordings
    implanted, of_trials = (
        isinstance(first.recording.geometry, Electrodes),
        config.analysis == "trials",
    )
    if subject is None and (implanted or of_trials):
        return _pooled([plan_job(dataset, each, config) for each in dataset.subjects], config)
    _check_alike(runs)

    def own(path: Path | None) -> list[Path]:
        paths = [
            Path(
                fill(str(path), run.entities, keep=["hemi", "region"]) if "{" in str(path) else path
            )
            for run in runs
            if path
        ]
        return list(dict.fromkeys(paths))

    masks = own(rules.mask) or [
        dataset.masks[run.name] for run in runs if run.name in dataset.masks
    ]
    atlases = own(rules.atlas)
    if len(atlases) > 1:
        raise InputError(
            f"One model needs one atlas, but its runs have {atlases[0]} and {atlases[1]}."
        )
    atlas = atlases[0] if atlases else None
    sites = select_sites(
        first.recording.geometry,
        masks,
        atlas,
        rules.average_regions and not of_trials,
        first.entities.get("space", ""),
    )

    regions, region_files = None, list[Path]()
    if of_trials and config.trials.masks:
        sites, regions, region_files = region_masks(sites, own(config.trials.masks)[0])
    elif of_trials and sites.regions is not None:
        regions = {
            name: np.flatnonzero(sites.regions == name)
            for name in np.unique(sites.regions).tolist()
        }
    columns = [column_of(feature) for feature in config.features]
    if of_trials:
        found = [Presentation.of(0, [run], [0]) for run in runs]
    else:
        found = (
            [_aligned(runs, config)]
            if config.analysis == "repeats"
            else presentations(runs, columns)
        )
    files = [
        path for run in runs for path in (*run.recording.files, *run.events.files, *run.sources)
    ]
    files += [
        path
        for each in [*masks, *atlases, *region_files, *own(config.cleaning.mesh)]
        for path in label_files(each)
    ]
    files += [names_file(each) for each in atlases if names_file(each).is_file()]
    notes = [reason for owner, reason in dataset.dropped if subject in (None, owner)]
    if (
        isinstance(sites.geometry, Volume)
        and not sites.space
        and len({run.subject for run in runs}) > 1
    ):
        notes.append(
            "The subjects' images name no space. They are taken to be aligned, since they share a grid."
        )
    if config.analysis not in ("trials", "repeats"):
        notes += _trimmed(found) + (_recurring(found) if "stim_file" in columns else [])
    return Job(
        subject,
        sites,
        found,
        _test_stimuli(found, config.fit.test),
        list(dict.fromkeys(files)),
        notes,
        regions,
    )


def item_column(config: Config) -> str:
    """The events column that says what a trial presents."""
    return "word" if "word" in map(column_of, config.features) else "stim_file"


def condition_of(run: Run, name: str) -> pd.Series:
    """Each event's value in the column ``name``, or else the run's entity of that name."""
    if name in run.entities and not run.events.has(name):
        return pd.Series(run.entities[name], run.events.table.index)
    return (
        run.events.having(name)[name]
        .map(lambda v: f"{v:g}" if isinstance(v, float) else v)
        .reindex(run.events.table.index)
    )


def _pooled(parts: Sequence[Job], config: Config) -> Job:
    """The group's job, where each subject has sites of their own."""
    if config.analysis in ("encoding", "repeats"):
        raise InputError(
            "Subjects have electrodes of their own, so they cannot be averaged. Use the participant "
            "level, or pool them with the analysis latency or word-locked."
        )
    implanted = isinstance(parts[0].sites.geometry, Electrodes)
    return Job(
        None,
        joined({each.label: each.sites for each in parts}) if implanted else parts[0].sites,
        [presentation for each in parts for presentation in each.presentations],
        frozenset(),
        list(dict.fromkeys(path for each in parts for path in each.files)),
        [note for each in parts for note in each.notes],
        parts=parts,
    )


def _aligned(runs: Sequence[Run], config: Config) -> Presentation:
    """Repeats of one stimulus, from its onset until its end or the end of the shortest run."""
    heard: dict[str, set[int]] = {}
    for each in presentations(
        [run for run in runs if run.events.has("stim_file") or run.events.has("word")] or runs[:1],
        ["stim_file"],
    ):
        for run in each.runs:
            heard.setdefault(
                str(condition_of(run, config.condition or "task").dropna().iloc[0]), set()
            ).add(each.stimulus)
    if mixed := [name for name, stimuli in heard.items() if len(stimuli) > 1]:
        raise InputError(
            f"The runs of {mixed[0]!r} present different stimuli. "
            "Choose one with `select` under [recordings]."
        )
    onsets, lengths = [], []
    for run in runs:
        column = next(name for name in ("stim_file", "word", "onset") if run.events.has(name))
        rows = run.events.having(column)
        onsets.append(float(rows["onset"].min()))
        lengths.append(
            (rows["onset"] + rows["duration"].where(rows["duration"] > 0)).max() - onsets[-1]
        )
    whole, tr = Presentation.of(0, runs, onsets), runs[0].tr
    first = max(0, *(each[each >= 0][0] for each in whole.rows), np.searchsorted(whole.time, 0))
    last = min(
        *(each.max() + 1 for each in whole.rows),
        np.searchsorted(whole.time, np.fmin.reduce([*lengths, np.inf]) / tr),
    )
    if last - first < 3:
        raise InputError(f"The runs share no stretch of the stimulus. Check {runs[0].events.name}.")
    places = [np.where((each >= first) & (each < last), each - first, -1) for each in whole.rows]
    return replace(whole, time=whole.time[first:last], rows=places)


def _check_alike(runs: Sequence[Run]) -> None:
    first = runs[0]
    for run in runs:
        space = run.entities.get("space")
        if run.subject != first.subject and space in _OWN_SPACES:
            raise InputError(
                f"{run.name} is in its subject's own space, {space}. A group needs a template "
                "space or regions."
            )
        if space != first.entities.get("space") or not same_geometry(
            run.recording.geometry, first.recording.geometry
        ):
            raise InputError(
                f"{run.recording.files[0]} does not have the same sites as {first.name}, so they "
                "cannot be fitted together. Bring them to one grid and space, or choose runs with "
                "`select` under [recordings]."
            )
        if abs(run.tr / first.tr - 1) > 1e-3:
            raise InputError(
                f"{run.recording.files[0]} has a repetition time of {run.tr:g} s and {first.name} "
                f"has {first.tr:g} s. "
                "Fit them apart, with `select` under [recordings]."
            )


def _trimmed(found: Sequence[Presentation]) -> list[str]:
    return [
        f"{run.name} is trimmed by {lost} sample(s) to match its repeats."
        for each in found
        for run, rows in zip(each.runs, each.rows, strict=True)
        if (lost := np.count_nonzero(rows < 0))
    ]


def _recurring(found: Sequence[Presentation]) -> list[str]:
    """A warning where folds of whole runs cannot keep a stimulus file out of training."""
    shown = {(each.stimulus, play.name) for each in found for play in each.runs[0].events.plays()}
    recurring = len(shown) - len({name for _, name in shown})
    return [
        f"Stimulus files recur {recurring} times across folds, so r does not show generalising to new ones."
    ] * bool(recurring)


def _test_stimuli(found: Sequence[Presentation], wanted: Sequence[str]) -> frozenset[int]:
    """The stimuli that a task's label, or the name of a stimulus or transcript file, points to."""
    named: dict[str, set[int]] = {}
    for each in found:
        for run in each.runs:
            played = (
                run.events.table["stim_file"].dropna().unique()
                if run.events.has("stim_file")
                else []
            )
            for name in (
                run.entities.get("task", ""),
                *(Path(path).stem for path in (*played, *run.events.files)),
            ):
                named.setdefault(name, set()).add(each.stimulus)
    subject = f"sub-{found[0].runs[0].subject}"
    for name in wanted:
        if name not in named:
            tasks = sorted({run.entities.get("task", "") for each in found for run in each.runs})
            raise InputError(
                f"fit.test names {name!r}, which {subject} does not have. Its tasks are: "
                f"{', '.join(tasks)}."
            )
    test = frozenset(stimulus for name in wanted for stimulus in named[name])
    if test == {each.stimulus for each in found}:
        raise InputError(f"fit.test leaves {subject} no stimulus to train on.")
    return test
