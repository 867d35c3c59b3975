"""Feature spaces: what each takes from the events."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from neurosem.data.errors import InputError
from neurosem.data.events import SOUND_ENDINGS, STORY, Events, Play
from neurosem.features.embedding import Embedding, Vectors
from neurosem.features.timing import Signal

MIN_COVERAGE = 0.25
_ENDINGS = re.compile(r"(\.(txt|vec|bin|csv|tsv|kv|model|gz))+$")


@dataclass(frozen=True)
class Coverage:
    """The share of the words that have a vector, and the commonest that have none."""

    share: float
    missing: Mapping[str, int]


class Band(Protocol):
    """One feature space. ``column`` is the events column that it needs."""

    column: str

    @property
    def description(self) -> Mapping[str, Any]:
        """What `load_band` needs to make it again."""

    @property
    def name(self) -> str:
        source = self.description["source"]
        last = _ENDINGS.sub("", re.split(r"[/\\:]", source.rstrip("/"))[-1])
        return f"{last}-surprisal" if source.startswith("surprisal:") else last

    @property
    def fingerprint(self) -> str:
        """Changes whenever a file or model behind it does."""
        return ""

    def signal(self, events: Events) -> Signal:
        """The band's values over one run's time."""

    def files(self, events: Events) -> list[Path]:
        """The stimulus files that the signal is made from."""
        return []

    def coverage(self, events: Sequence[Events]) -> Coverage | None:
        """How many of these events' words have a vector, if the band looks words up."""
        return None


@dataclass(frozen=True)
class _Embedded[E: Embedding](Band):
    embedding: E

    @property
    def description(self) -> Mapping[str, Any]:
        return self.embedding.description

    @property
    def fingerprint(self) -> str:
        return self.embedding.fingerprint


class Words(_Embedded[Embedding]):
    """The words' vectors. Context starts afresh with each transcript or stimulus file."""

    column = "word"

    def coverage(self, events: Sequence[Events]) -> Coverage:
        counts = Counter(word for each in events for word in each.having("word")["word"])
        known = self.embedding.known(list(counts))
        missing = Counter(
            {w: n for (w, n), has in zip(counts.items(), known, strict=True) if not has}
        )
        coverage = Coverage(1 - missing.total() / counts.total(), dict(missing.most_common(10)))
        if coverage.share < MIN_COVERAGE:
            raise InputError(
                f"{self.description['source']} has vectors for only {coverage.share:.0%} of the words "
                f"in {events[0].name}; it lacks {list(coverage.missing)[:5]}. Is it for another language?"
            )
        return coverage

    def signal(self, events: Events) -> Signal:
        rows = events.having("word")
        rows = rows[self.embedding.known(list(rows["word"]))]
        source = rows.filter([STORY, "stim_file"]).ffill().astype(str).fillna("")
        starts = np.flatnonzero((source != source.shift()).any(axis=1))[1:]
        stories = np.split(rows["word"].to_numpy(), starts)
        return Signal.of(
            rows, np.vstack([self.embedding.embed_story(list(each)) for each in stories]), "word"
        )


class Pictures(_Embedded[Embedding]):
    """The vector of the picture that each event's ``stim_file`` names, for as long as it is shown."""

    column = "stim_file"

    def files(self, events: Events) -> list[Path]:
        return [events.stimuli / name for name in self._shown(events)["stim_file"]]

    def signal(self, events: Events) -> Signal:
        vectors = self.embedding.embed([str(path) for path in self.files(events)])
        return Signal.of(self._shown(events), vectors, "time")

    @staticmethod
    def _shown(events: Events) -> pd.DataFrame:
        rows = events.having("stim_file")
        return rows[~rows["stim_file"].str.lower().str.endswith(SOUND_ENDINGS)]


class SoundEmbedding(Embedding, Protocol):
    """An embedding of sound files, which also has a vector for each moment of them."""

    def frames(self, path: str | Path) -> tuple[Vectors, float]:
        """Vectors (frames, dims), and the seconds that each frame stands for."""

    def embed(self, items: Sequence[str]) -> Vectors:
        """Each file's mean frame."""
        return np.array([self.frames(item)[0].mean(axis=0) for item in items])


class Sounds(_Embedded[SoundEmbedding]):
    """The frames of each ``stim_file``, from its onset until it or its event ends."""

    column = "stim_file"

    def files(self, events: Events) -> list[Path]:
        return [events.stimuli / play.name for play in self._heard(events)]

    def signal(self, events: Events) -> Signal:
        onsets, steps, values = [], [], []
        for play in self._heard(events):
            frames, step = self.embedding.frames(events.stimuli / play.name)
            onset = play.onset + step * np.arange(len(frames))
            onsets.append(onset[onset < play.end])
            steps.append(np.full(len(onsets[-1]), step))
            values.append(frames[: len(onsets[-1])])
        return Signal(
            np.concatenate(onsets), np.concatenate(steps), np.concatenate(values), "continuous"
        )

    @staticmethod
    def _heard(events: Events) -> list[Play]:
        plays = [play for play in events.plays() if play.name.lower().endswith(SOUND_ENDINGS)]
        if not plays:
            raise InputError(
                f"{events.name} names no stim_file that ends in {', '.join(SOUND_ENDINGS)}."
            )
        return plays
