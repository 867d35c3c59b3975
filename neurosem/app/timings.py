"""Each recording's events: its events.tsv, and the word timings that it points to."""

import glob
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from neurosem.app.config import EventRules
from neurosem.data.errors import InputError
from neurosem.data.events import SOUND_ENDINGS, STORY, Events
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
        stimuli = next(
            (root / "stimuli" for root in self._roots if (root / "stimuli").is_dir()),
            self._roots[0] / "stimuli",
        )
        own = Events(self._read(path), (path,), stimuli) if path else None
        found, offset = self._transcripts(file, own, need_words), self._offset(file)
        if self._rules.anchor:
            offset = (offset or 0) + _anchor(own, self._rules.anchor, file)
        if not found:
            return (
                None
                if self._rules.pattern or not own
                else replace(own, table=_later(own.table, offset or 0))
            )
        lateness = 0 if offset is None else offset - found[0][1]  # the offset is the first one's
        tables = [
            _later(self._read(each), onset + lateness).assign(**{STORY: index})
            for index, (each, onset) in enumerate(found)
        ]
        others = [own.table.drop(columns="word", errors="ignore")] if own else []
        table = pd.concat([*tables, *others]).sort_values("onset", kind="stable", ignore_index=True)
        table.attrs["unaligned"] = sum(each.attrs["unaligned"] for each in tables)
        return Events(table, (*(own.files if own else ()), *(each for each, _ in found)), stimuli)

    def _transcripts(
        self, file: BidsFile, own: Events | None, need_words: bool
    ) -> list[tuple[Path, float]]:
        """The files of word timings that a run presents, and when each began."""
        pattern, plays = self._rules.pattern, own.plays() if own and own.has("stim_file") else []
        if pattern and "{stim}" not in pattern:
            if own and len(plays) > 1:
                raise InputError(
                    f"{own.name} plays several stimulus files, so events.pattern needs {{stim}}."
                )
            path = self._find(fill(pattern, _escaped(file.entities)))
            return [(path, plays[0].onset if plays else 0.0)] if path else []
        if own is None or not (pattern or (need_words and not own.has("word"))):
            return []
        paths = {play: self._transcript(play.name, file) for play in plays}
        lacking = [
            play.name
            for play, path in paths.items()
            if not path and play.name.lower().endswith(SOUND_ENDINGS)
        ]
        if lacking and any(paths.values()):
            raise InputError(
                f"{own.name} names the stim_file {lacking[0]}, but it has no word timings as the others do."
            )
        return [(path, play.onset) for play, path in paths.items() if path]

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


def _anchor(events: Events | None, kind: str, file: BidsFile) -> float:
    """The onset of the first event of a trial type."""
    rows = events.having("trial_type") if events else pd.DataFrame(columns=["trial_type"])
    if not (rows["trial_type"] == kind).any():
        raise InputError(
            f"{file.path} has no event of the trial_type {kind!r}, which events.anchor names."
        )
    return float(rows["onset"][rows["trial_type"] == kind].iloc[0])


def _escaped(entities: Mapping[str, str]) -> dict[str, str]:
    return {key: glob.escape(value) for key, value in entities.items()}


def _later(table: pd.DataFrame, seconds: float) -> pd.DataFrame:
    return table.assign(onset=table["onset"] + seconds) if seconds else table
