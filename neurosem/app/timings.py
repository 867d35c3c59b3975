"""Each recording's events: its events.tsv, and the word timings that it points to."""

import glob
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from neurosem.app.config import EventRules
from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.io.bids import BidsFile, Inheritance, fill
from neurosem.io.events import read_events

_TRANSCRIPTS = (".TextGrid", ".tsv", ".csv", ".json")


class EventFinder:
    """Finds and reads events, each file once. ``roots`` are the datasets to look in."""

    def __init__(self, roots: list[Path], inheritance: Inheritance, rules: EventRules) -> None:
        self._roots, self._inheritance, self._rules = roots, inheritance, rules
        self._tables: dict[Path, pd.DataFrame] = {}

    def events(self, file: BidsFile, need_words: bool) -> Events | None:
        """The events of a recording on its own clock, or ``None`` if it has none."""
        path = self._inheritance.nearest(file, "events", ".tsv")
        own = Events(self._read(path), (path,)) if path else None
        pattern = self._rules.pattern
        transcripts: list[tuple[Path | None, float]] = []
        if pattern and "{stim}" not in pattern:
            transcripts = [(self._find(fill(pattern, _escaped(file.entities))), _story_onset(own))]
        elif own and own.has("stim_file") and (pattern or (need_words and not own.has("word"))):
            transcripts = [(self._transcript(name, file), onset) for name, onset in _plays(own)]
        found = [(each, onset) for each, onset in transcripts if each]
        offset = self._offset(file)
        if not found:
            return None if pattern or not own else Events(_later(own.table, offset or 0), own.files)
        if len(found) < len(transcripts) and own:
            lacking = next(name for name, _ in _plays(own) if not self._transcript(name, file))
            if Path(lacking).suffix.lower() in (".wav", ".flac", ".ogg", ".mp3"):
                raise InputError(
                    f"{own.name} names the stim_file {lacking}, but it has no word timings as the "
                    "others do."
                )
        if offset is not None:  # the configuration says when the first begins
            found = [(each, onset - found[0][1] + offset) for each, onset in found]
        tables = [_later(self._read(each), onset) for each, onset in found]
        others = [own.table.drop(columns="word", errors="ignore")] if own else []
        table = pd.concat([*tables, *others]).sort_values("onset", kind="stable", ignore_index=True)
        table.attrs["unaligned"] = sum(each.attrs["unaligned"] for each in tables)
        return Events(table, (*(own.files if own else ()), *(each for each, _ in found)))

    def _read(self, path: Path) -> pd.DataFrame:
        if path not in self._tables:
            self._tables[path] = read_events(path, self._rules.tier)
        return self._tables[path]

    def _offset(self, file: BidsFile) -> float | None:
        offset = self._rules.offset
        return offset.get(file.entities.get("task", "")) if isinstance(offset, dict) else offset

    def _transcript(self, stim_file: str, file: BidsFile) -> Path | None:
        stem = Path(stim_file).with_suffix("")
        if self._rules.pattern:
            names = (stem.name, stem.name.removesuffix("_audio"))
            patterns = [
                fill(self._rules.pattern, _escaped({**file.entities, "stim": name}))
                for name in names
            ]
        else:
            patterns = [
                f"stimuli/{glob.escape(stem.as_posix())}{ending}" for ending in _TRANSCRIPTS
            ]
        return next(filter(None, map(self._find, patterns)), None)

    def _find(self, pattern: str) -> Path | None:
        for root in self._roots:
            found = sorted(glob.glob(pattern, root_dir=root))
            if len(found) > 1:
                raise InputError(f"Both {root / found[0]} and {found[1]} fit events.pattern.")
            if found:
                return root / found[0]
        return None


def _escaped(entities: Mapping[str, str]) -> dict[str, str]:
    return {key: glob.escape(value) for key, value in entities.items()}


def _later(table: pd.DataFrame, seconds: float) -> pd.DataFrame:
    return table.assign(onset=table["onset"] + seconds) if seconds else table


def _plays(events: Events) -> list[tuple[str, float]]:
    """Each stimulus file, and when it began.

    Rows in a row that name one file under different trial types, such as its music and then its
    story, are parts of one playing.
    """
    plays: list[tuple[str, float]] = []
    parts: set[object] = set()
    for row in events.having("stim_file").to_dict("records"):
        if not plays or row["stim_file"] != plays[-1][0] or str(row.get("trial_type")) in parts:
            plays.append((row["stim_file"], row["onset"]))
            parts = set()
        parts.add(str(row.get("trial_type")))
    return plays


def _story_onset(events: Events | None) -> float:
    """When the one stimulus file of these events began; 0 if they name none."""
    plays = _plays(events) if events and events.has("stim_file") else [("", 0.0)]
    if events and len(plays) > 1:
        raise InputError(
            f"{events.name} plays several stimulus files, so events.pattern needs {{stim}}."
        )
    return plays[0][1]
