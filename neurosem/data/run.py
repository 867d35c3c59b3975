"""One recording."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosem.data.events import Events
from neurosem.data.sites import Geometry


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's header, and its samples on demand.

    Attributes
    ----------
    files : one, or the two hemispheres.
    chunks : yields the data in order of time, as (samples, all elements) pieces.
    order : where each element of the geometry lies in a piece, if not in its own place.
    tr : the header's seconds between samples, if it has any that can be trusted.
    spoiled : the start and end, in seconds, of each stretch that the file marks as bad.
    """

    files: tuple[Path, ...]
    geometry: Geometry
    n_samples: int
    chunks: Callable[[], Iterator[NDArray[np.number]]]
    order: Callable[[NDArray[np.intp]], NDArray[np.intp]] = np.asarray
    tr: float | None = None
    spoiled: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, eq=False)
class Run:
    """A recording with its clock, its BIDS entities and its events.

    Attributes
    ----------
    tr : seconds between samples.
    start : the time of the first sample on the events' clock.
    kept : for each sample, whether it is neither trimmed nor censored.
    nuisance : (kept samples, regressors), an orthonormal basis of what cleaning removes.
    sources : the other files that it rests on: sidecars and confounds.
    """

    recording: Recording
    entities: Mapping[str, str]
    events: Events
    tr: float
    start: float
    kept: NDArray[np.bool_]
    nuisance: NDArray[np.float64]
    sources: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        return self.recording.files[0].name

    @property
    def subject(self) -> str:
        return self.entities["sub"]

    @property
    def times(self) -> NDArray[np.float64]:
        """When each kept sample starts, on the events' clock."""
        return self.start + self.tr * np.flatnonzero(self.kept)
