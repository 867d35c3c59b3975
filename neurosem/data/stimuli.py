"""Which runs present the same stimulus, judged by content, and how they line up."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neurosem.data.events import Events, bare
from neurosem.data.run import Run

_PHRASE = 6  # words in a row that two different stories hardly ever share
_RELATED = 0.2  # share of phrases above which two runs are held out together
_SAME = 0.8  # share of phrases, at the same times, above which they are averaged
_TRIM = 0.9  # repeats are trimmed to what all have, unless that leaves less than this

type Phrases = dict[tuple[object, ...], float]


@dataclass(frozen=True, eq=False)
class Presentation:
    """Runs that are averaged into one stretch of rows.

    Attributes
    ----------
    stimulus : a code that presentations of related content share.
    time : each row's sample number on the stimulus's clock.
    rows : for each run, the row of each kept sample, or -1 where it was trimmed.
    """

    stimulus: int
    runs: Sequence[Run]
    time: NDArray[np.intp]
    rows: Sequence[NDArray[np.intp]]

    @classmethod
    def of(cls, stimulus: int, runs: Sequence[Run], shifts: Sequence[float]) -> "Presentation":
        """Line up runs whose stimulus began ``shifts`` seconds late."""
        lead = runs[0].start - shifts[0]
        firsts = [
            round(lead / r.tr) + round((r.start - s - lead) / r.tr)
            for r, s in zip(runs, shifts, strict=True)
        ]
        places = [first + np.flatnonzero(run.kept) for first, run in zip(firsts, runs, strict=True)]
        time = np.unique(np.concatenate(places))
        common = time[(time >= max(p[0] for p in places)) & (time <= min(p[-1] for p in places))]
        if len(common) >= _TRIM * len(time):
            time = common
        rows = [
            np.where(np.isin(place, time), np.searchsorted(time, place), -1) for place in places
        ]
        return cls(stimulus, runs, time, rows)

    @property
    def repeats(self) -> NDArray[np.intp]:
        """How many runs have each row."""
        return np.bincount(np.concatenate(self.rows) + 1, minlength=len(self.time) + 1)[1:]

    def only(self, runs: Sequence[int]) -> "Presentation":
        """With just these of its runs, and without the rows that none of them has."""
        some = Presentation(
            self.stimulus, [self.runs[i] for i in runs], self.time, [self.rows[i] for i in runs]
        )
        present = some.repeats > 0
        renumbered = np.append(np.cumsum(present) - 1, -1)
        return Presentation(
            self.stimulus, some.runs, self.time[present], [renumbered[rows] for rows in some.rows]
        )


def presentations(runs: Sequence[Run], conditions: Sequence[str] = ()) -> list[Presentation]:
    """Group runs by what they present. Task and run labels play no part.

    Runs with the same words, or else the same stimulus files, at the same times are one
    presentation. Runs that only share much of them are separate presentations of one stimulus.
    Where events have neither, only values in the columns ``conditions``, a subject's runs stay
    apart, and different subjects' runs are averaged if their conditions and times agree.
    """
    seen: Counter[tuple[object, ...]] = Counter()
    keys: dict[tuple[object, ...], int] = {}
    contents: list[Phrases] = []
    content_of = []
    for run in runs:
        labels, onsets, specific = _content(run.events, conditions)
        seen[run.subject, labels] += 1
        repeat = 0 if specific else seen[run.subject, labels]
        content_of.append(keys.setdefault((repeat, labels, onsets), len(keys)))
        if len(keys) > len(contents):
            contents.append(_phrases(labels, onsets) if specific else {(repeat, labels): onsets[0]})
    stimulus = _related(contents)

    placed: dict[int, tuple[int, float]] = {}  # each content's leader, and its lag behind it
    leaders: defaultdict[int, list[int]] = defaultdict(list)
    for content, phrases in enumerate(contents):
        lags = [
            (leader, *_lag(contents[leader], phrases, runs[0].tr))
            for leader in leaders[stimulus[content]]
        ]
        leader, lag, agreement = max(lags, key=lambda each: each[2], default=(content, 0.0, 0.0))
        if agreement < _SAME:
            leaders[stimulus[content]].append(content)
        own_lag = lag + (placed[leader][1] if leader != content else 0)
        placed[content] = (leader if agreement >= _SAME else content), own_lag
    members: defaultdict[int, list[tuple[Run, float]]] = defaultdict(list)
    for run, content in zip(runs, content_of, strict=True):
        members[placed[content][0]].append((run, placed[content][1]))
    return [
        Presentation.of(int(stimulus[leader]), *zip(*each, strict=True))
        for leader, each in members.items()
    ]


def _content(
    events: Events, conditions: Sequence[str]
) -> tuple[tuple[object, ...], tuple[float, ...], bool]:
    """The events' labels and onsets, and whether the labels name particular items."""
    for column in ("word", "stim_file"):
        if events.has(column) and (column == "word" or column in conditions):
            rows = events.having(column)
            return (
                tuple(bare(str(each)).casefold() for each in rows[column]),
                tuple(rows["onset"]),
                True,
            )
    table = events.table
    values = table[[column for column in conditions if column in table]].assign(
        gap=table["onset"].diff().round()
    )
    return tuple(values.to_csv(index=False).splitlines()), tuple(table["onset"]), False


def _phrases(labels: tuple[object, ...], onsets: tuple[float, ...]) -> Phrases:
    """The onset of each run of a few labels. Among few labels, each counts by itself."""
    size = _PHRASE if len(labels) > 4 * _PHRASE else 1
    return {labels[i : i + size]: onsets[i] for i in reversed(range(len(labels) - size + 1))}


def _related(contents: Sequence[Phrases]) -> NDArray[np.intp]:
    """A code for each content, which those with many phrases in common share."""
    known: dict[tuple[object, ...], int] = {}
    entries = np.array(
        [(i, known.setdefault(p, len(known))) for i, each in enumerate(contents) for p in each]
    )
    holds = coo_array((np.ones(len(entries)), tuple(entries.T))).tocsr()
    shared = (holds @ holds.T).toarray()
    sizes = shared.diagonal()
    codes: NDArray[np.intp] = connected_components(
        shared > _RELATED * np.minimum.outer(sizes, sizes)
    )[1]
    return codes


def _lag(leader: Phrases, other: Phrases, tr: float) -> tuple[float, float]:
    """How long after ``leader`` the other begins, and the share of phrases that keep that lag."""
    lags = np.array([onset - leader[phrase] for phrase, onset in other.items() if phrase in leader])
    if not len(lags):
        return 0.0, 0.0
    lag = float(np.median(lags))
    return lag, np.count_nonzero(abs(lags - lag) <= tr / 2) / max(len(leader), len(other))
