"""A dataset's recordings and their events, without opening a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurosem.app.config import Config
from neurosem.app.timings import EventFinder
from neurosem.core.batches import Progress
from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.features.sources import column_of
from neurosem.io.bids import BidsFile, Inheritance, fill
from neurosem.io.discovery import find_recordings, numbered, one_version, raw_datasets, select


@dataclass(frozen=True)
class Listing:
    """Each recording's files and its events, which are ``None`` for a resting run."""

    recordings: Sequence[Sequence[BidsFile]]
    events: Sequence[Events | None]
    inheritance: Inheritance


def find_events(
    root: Path, config: Config, participants: Sequence[str], progress: Progress
) -> Listing:
    """List the recordings and read their events, without opening a recording."""
    rules = config.recordings
    folder, files = find_recordings(root, rules.folder, rules.pattern)
    labels = [participants] if isinstance(participants, str) else participants
    subjects = {"sub": [str(each).removeprefix("sub-") for each in labels]} if labels else {}
    recordings = one_version(
        select(select(numbered(files), subjects, {}), rules.select, rules.exclude)
    )
    raw = [config.events.dataset] if config.events.dataset else raw_datasets(root)
    inheritance = Inheritance(list(dict.fromkeys([*raw, root, folder])))
    finder = EventFinder([root, *raw], inheritance, config.events)
    columns = [column_of(each) for each in config.features]
    events = [
        _checked(file, finder.events(file, "word" in columns), columns, config)
        for file, *_ in progress(recordings, "Reading events")
    ]
    return Listing(recordings, events, inheritance)


def _checked(
    file: BidsFile, events: Events | None, columns: Sequence[str], config: Config
) -> Events | None:
    """The events if they have what the features need, or ``None`` for a resting run without."""
    task, repeats = file.entities.get("task", ""), config.analysis == "repeats"
    if events and not repeats and all(events.has(column) for column in columns):
        return events
    if task.lower().startswith("rest"):
        return None
    if repeats:  # without events, the stimulus starts with the run
        return events or Events(pd.DataFrame({"onset": [0.0], "duration": np.nan}))
    advice = f'To leave the task out, put exclude = {{ task = "{task}" }} under [recordings].'
    if events is None:
        pattern = config.events.pattern
        wanted = (
            f"word timings at {fill(pattern, file.entities, keep=['stim'])}"
            if pattern
            else "events.tsv, of its own or inherited"
        )
        raise InputError(
            f"{file.path} has no {wanted}. Add them, or say where they are under [events]. {advice}"
        )
    lacking = next(column for column in columns if not events.has(column))
    raise InputError(f"{events.lacks(lacking)} {advice}")
