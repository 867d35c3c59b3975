"""From a BIDS folder to runs, with their clocks, events and cleaning, from headers alone."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosem.app.config import Config, ConfigSource, load_config
from neurosem.app.listing import find_events
from neurosem.core.batches import Progress, silent
from neurosem.data.cleaning import nuisance_basis
from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.data.run import Recording, Run
from neurosem.io.bids import BidsFile, Inheritance, fill
from neurosem.io.confounds import read_confounds
from neurosem.io.electrodes import best_table, system_file
from neurosem.io.ieeg import ENDINGS, Gamma, open_ieeg
from neurosem.io.recordings import open_recording

_LONGEST_TR = 30.0
_FEWEST_FREE_SAMPLES = 5


@dataclass(frozen=True)
class Dataset:
    """The runs that a configuration picks from a dataset.

    Attributes
    ----------
    masks : the brain mask that lies beside a run, by the run's name.
    dropped : (subject, reason) for each recording that was left out.
    """

    root: Path
    runs: Sequence[Run]
    masks: Mapping[str, Path]
    dropped: Sequence[tuple[str, str]]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(run.subject for run in self.runs))


def load_dataset(
    bids_dir: str | os.PathLike[str],
    config: ConfigSource = None,
    participants: Sequence[str] = (),
    progress: Progress = silent,
) -> Dataset:
    """Find a dataset's runs and check their headers, events and confounds. No image is read."""
    root, config = Path(os.path.abspath(Path(bids_dir).expanduser())), load_config(config)
    listing = find_events(root, config, participants, progress)
    runs, masks, dropped = [], {}, []
    for files, events in progress(
        list(zip(listing.recordings, listing.events, strict=True)), "Reading headers"
    ):
        run = events and _run(files, events, listing.inheritance, config)
        if run and len(run.nuisance) - run.nuisance.shape[1] >= _FEWEST_FREE_SAMPLES:
            runs.append(run)
            if beside := _brain_masks(files[0], listing.inheritance):
                masks[run.name] = beside[0]
        else:
            cause = (
                "too few samples remain after censoring and cleaning"
                if run
                else "it is a resting run"
            )
            dropped.append(
                (files[0].entities["sub"], f"{files[0].path.name} is left out: {cause}.")
            )
    if not runs:
        raise InputError(f"No run of {root} is left. {dropped[0][1]}")
    return Dataset(root, runs, masks, dropped)


def _brain_masks(file: BidsFile, inheritance: Inheritance) -> list[Path]:
    volumes = (".nii", ".nii.gz")
    return [
        mask.path
        for mask in inheritance.beside(file, "mask", "brain")
        if {file.entities["ext"], mask.entities["ext"]} <= set(volumes)
        and mask.entities.get("space") == file.entities.get("space")
    ]


def _run(
    files: Sequence[BidsFile], events: Events, inheritance: Inheritance, config: Config
) -> Run:
    file, rules, cleaning = files[0], config.recordings, config.cleaning
    metadata, sidecars = inheritance.metadata(file)
    where, betas = sidecars[-1] if sidecars else file.path, config.trials.method == "betas"
    if file.path.suffix.lower() in ENDINGS:
        recording, more = _open_ieeg(file, metadata, inheritance, config)
        sidecars, tr = [*sidecars, *more], 1 / config.ecog.rate
    else:
        subject = rules.pycortex.model_dump().values() if rules.pycortex else []
        pycortex = [fill(each, file.entities) for each in subject]
        paths = [each.path for each in files]
        recording = open_recording(paths, metadata.get("Columns"), rules.key, pycortex)
        tr = 1.0 if betas else rules.tr or _tr(metadata, recording, where)
    if betas:  # its rows are not times
        kept = np.ones(recording.n_samples, bool)
        return Run(
            recording,
            file.entities,
            events,
            tr,
            0,
            kept,
            nuisance_basis(kept, tr, False, None, None),
            tuple(sidecars),
        )
    start = _start(metadata, tr, where) if rules.start is None else rules.start
    _check_overlap(events, recording, start, tr)
    confounds, kept, tables = _confounds(file, recording, inheritance, config)
    marked = events.table[
        events.table.get("trial_type", events.table["onset"]).astype(str).str.startswith("BAD")
    ]
    ends = marked["onset"] + marked["duration"].fillna(0)
    for first, last in [
        *recording.spoiled,
        *zip(marked["onset"] - start, ends - start, strict=True),
    ]:
        kept[max(0, int(first / tr)) : max(0, int(last / tr) + 1)] = False
    kept[: cleaning.trim[0]] = False
    kept[max(0, len(kept) - cleaning.trim[1]) :] = False
    if cleaning.high_pass and cleaning.high_pass * tr >= 0.25:
        raise InputError(
            f"cleaning.high_pass is in Hz, and {cleaning.high_pass} would leave little of "
            f"{file.path.name}. 128 s is 0.0078 Hz."
        )
    nuisance = (
        nuisance_basis(kept, tr, cleaning.detrend, cleaning.high_pass, confounds)
        if kept.any()
        else np.empty((0, 0))
    )
    return Run(recording, file.entities, events, tr, start, kept, nuisance, (*sidecars, *tables))


def is_envelope(entities: Mapping[str, str], config: Config) -> bool:
    """Whether an iEEG recording holds high gamma already, as the settings or else its name say."""
    given = config.ecog.is_envelope
    return "gamma" in entities.get("desc", "").lower() if given is None else given


def _open_ieeg(
    file: BidsFile, metadata: Mapping[str, Any], inheritance: Inheritance, config: Config
) -> tuple[Recording, list[Path]]:
    """The recording's envelope, and the tables that describe its channels."""
    rules, line = config.ecog, metadata.get("PowerLineFrequency")
    given = rules.model_dump(include=set(Gamma.__dataclass_fields__), exclude_none=True)
    found: dict[str, Any] = {
        "is_envelope": is_envelope(file.entities, config),
        "line": line if isinstance(line, int | float) and line >= 10 else None,
    }
    channels = inheritance.nearest(file, "channels", ".tsv")
    electrodes = best_table(inheritance.applying(file, "electrodes", ".tsv"))
    recording, _ = open_ieeg(
        file.path,
        Gamma(**found | given),
        channels,
        electrodes,
        space=rules.space,
        regions=rules.regions,
    )
    tables = [channels, electrodes, electrodes and system_file(electrodes)]
    return recording, [path for path in tables if path and path.is_file()]


def _number(metadata: Mapping[str, Any], key: str, where: Path) -> float | None:
    value = metadata.get(key)
    try:
        return None if value is None else float(np.asarray_chkfinite(value, float).item())
    except (TypeError, ValueError):
        raise InputError(f"{where}: {key} is {value!r}, which is not a number.") from None


def _tr(metadata: Mapping[str, Any], recording: Recording, where: Path) -> float:
    """The sidecar's seconds between samples, or else the header's."""
    tr = _number(metadata, "RepetitionTime", where)
    if tr is None and metadata.get("SamplingFrequency", "TR") != "TR":
        tr = 1 / (_number(metadata, "SamplingFrequency", where) or np.inf)
    if tr is None:
        tr, where = recording.tr, recording.files[0]
    if tr is None:
        raise InputError(
            f"{where} has no repetition time. Give RepetitionTime in a sidecar, or `tr` under "
            "[recordings]."
        )
    if not 0 < tr <= _LONGEST_TR:
        raise InputError(
            f"{where} gives a repetition time of {tr:g}. It must be in seconds, not milliseconds, "
            "and above 0."
        )
    return tr


def _start(metadata: Mapping[str, Any], tr: float, where: Path) -> float:
    """When the first sample was taken. Slice-time correction moves it, by default to mid-volume."""
    start = _number(metadata, "StartTime", where)
    if start is None:
        return tr / 2 if metadata.get("SliceTimingCorrected") is True else 0.0
    return start


def _check_overlap(events: Events, recording: Recording, start: float, tr: float) -> None:
    onset, end = events.table["onset"], start + recording.n_samples * tr
    words = onset[events.table["word"].notna()] if events.has("word") else onset
    if ((words > end) | (words < start - 60)).mean() > 0.85:
        in_ms = end / 20 < onset.max() / 1000 <= 1.2 * end
        cause = (
            "They seem to be in milliseconds, and must be in seconds."
            if in_ms
            else "Check the events' offset and unit, and the repetition time."
        )
        raise InputError(
            f"{events.name}: the onsets run from {onset.min():g} to {onset.max():g}, but "
            f"{recording.files[0].name} lasts from {start:g} to {end:g} s. {cause}"
        )


def _confounds(
    file: BidsFile, recording: Recording, inheritance: Inheritance, config: Config
) -> tuple[NDArray[np.float64] | None, NDArray[np.bool_], list[Path]]:
    """A run's confounds, the samples that they leave uncensored, and their file."""
    wanted, limit = config.cleaning.confounds, config.cleaning.max_displacement
    beside = [
        each
        for suffix in ("timeseries", "regressors")
        for each in inheritance.beside(file, suffix, "confounds")
    ]
    tables = [each.path for each in beside if each.entities["ext"] == ".tsv"][:1]
    if not tables and (limit or wanted not in ("auto", "none")):
        raise InputError(
            f"{file.path} has no desc-confounds table beside it, which [cleaning] asks for."
        )
    if not tables:
        return None, np.ones(recording.n_samples, bool), []
    wanted = "simple" if wanted == "auto" else [] if wanted == "none" else wanted
    return *read_confounds(tables[0], recording, wanted, limit), tables
