"""From events to the recording's clock: the matrix T of ``X = T F``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gamma

type Seconds = NDArray[np.float64]
type Weighting = Literal["count", "time", "word", "continuous"]

GRID = 0.1  # seconds, as in the thesis
HRF_LENGTH = 32.0
_LOBES = 3
_HRFS = {"spm": (6, 16, 1.0, 1 / 6), "glover": (6, 12, 0.9, 0.48)}  # peak, dip, width, dip's size


@dataclass(frozen=True, eq=False)
class Signal:
    """Values (items, dims) that each last from an onset for a duration.

    ``weighting`` says how much an item counts: ``"count"``, once whatever its length; ``"time"``,
    for as long as it lasts; ``"word"``, for its length under an HRF and once under delays;
    ``"continuous"``, as ``"time"``, and always filtered against aliasing.
    """

    onset: Seconds
    duration: Seconds
    values: NDArray[np.floating]
    weighting: Weighting

    @classmethod
    def of(
        cls, events: pd.DataFrame, values: NDArray[np.floating], weighting: Weighting
    ) -> "Signal":
        """With the times of these events."""
        return cls(
            events["onset"].to_numpy(float), events["duration"].to_numpy(float), values, weighting
        )


@dataclass(frozen=True)
class Timing:
    """How features reach the recording's clock.

    Attributes
    ----------
    delays : seconds; ``None`` convolves with an HRF instead.
    hrf : ``"spm"`` or ``"glover"``; with ``"+derivative"``, its slope is a second copy.
    resampling : under delays, ``"bins"`` adds what falls within each sample, and ``"lanczos"``
        filters from each item's middle to each sample's middle.
    """

    delays: tuple[float, ...] | None = None
    resampling: Literal["bins", "lanczos"] = "bins"
    hrf: str = "spm"

    @property
    def copies(self) -> int:
        """How many columns each dimension becomes."""
        return len(self.delays or self.hrf.split("+"))

    def align(self, signal: Signal, times: Seconds, tr: float) -> NDArray[np.float64]:
        """The signal at samples that start at ``times``: (samples, delays x dims)."""
        if self.delays is None:
            response = partial(hrf, model=self.hrf.partition("+")[0])
            shapes: list[Callable[[Seconds], Seconds]] = [
                response,
                lambda t: (response(t) - response(t - GRID)) / GRID,
            ]
            matrices = [_convolution(signal, times, shape) for shape in shapes[: self.copies]]
        else:
            filtered = self.resampling == "lanczos" or signal.weighting == "continuous"
            resample = _lanczos if filtered else _bins
            matrices = [resample(signal, times - delay, tr) for delay in self.delays]
        values = signal.values.astype(np.float64)
        return np.hstack([matrix @ values for matrix in matrices])


def hrf(seconds: Seconds, model: str = "spm") -> Seconds:
    """A canonical double-gamma response, with unit area."""
    peak, dip, width, ratio = _HRFS[model]
    t = seconds.clip(0) / width
    first, second = (t ** (mean / width - 1) / gamma(mean / width) for mean in (peak, dip))
    return np.where(
        seconds <= HRF_LENGTH, (first - ratio * second) * np.exp(-t) / width / (1 - ratio), 0
    )


def _lasting(signal: Signal, shortest: float) -> Seconds:
    """Durations, where a missing or zero one is the others' median."""
    given = signal.duration > 0
    return np.where(
        given, signal.duration, np.median(signal.duration[given]) if given.any() else shortest
    )


def _banded(
    times: Seconds,
    first: Seconds,
    last: Seconds,
    weight: Callable[[Seconds, NDArray[np.intp]], Seconds],
) -> sparse.csr_array:
    """(times, items), with ``weight(time, item)`` where an item's first < time <= its last."""
    start, stop = np.searchsorted(times, first, "right"), np.searchsorted(times, last, "right")
    item = np.repeat(np.arange(len(start)), stop - start)
    sample = np.arange(len(item)) + (stop - np.cumsum(stop - start))[item]
    return sparse.csr_array(
        (weight(times[sample], item), (sample, item)), shape=(len(times), len(start))
    )


def _boxcars(onset: Seconds, duration: Seconds, starts: Seconds, width: float) -> sparse.csr_array:
    """The share of each bin, from its start for ``width``, that each item fills."""
    end = onset + duration
    return _banded(
        starts,
        onset - width,
        end,
        lambda t, i: (np.minimum(t + width, end[i]) - np.maximum(t, onset[i])) / width,
    )


def _bins(signal: Signal, starts: Seconds, tr: float) -> sparse.csr_array:
    if signal.weighting == "time":
        return _boxcars(signal.onset, _lasting(signal, tr), starts, tr)
    onset = signal.onset + 1e-7  # an onset on a bin's edge belongs to it, despite rounding
    return _banded(starts, onset - tr, onset, lambda t, _: np.ones(len(t)))


def _lanczos(signal: Signal, starts: Seconds, tr: float) -> sparse.csr_array:
    def kernel(centres: Seconds) -> sparse.csr_array:
        def weight(t: Seconds, item: NDArray[np.intp]) -> Seconds:
            lag = (t - centres[item]) / tr
            return np.sinc(lag) * np.sinc(lag / _LOBES)

        return _banded(starts + tr / 2, centres - _LOBES * tr, centres + _LOBES * tr, weight)

    if signal.weighting in ("count", "word"):
        return kernel(signal.onset + np.nan_to_num(signal.duration) / 2)
    fine = np.arange(starts[0] - _LOBES * tr, starts[-1] + (_LOBES + 1) * tr, step := tr / 10)
    return kernel(fine + step / 2) @ _boxcars(signal.onset, _lasting(signal, tr), fine, step) / 10


def _convolution(
    signal: Signal, times: Seconds, shape: Callable[[Seconds], Seconds]
) -> sparse.csr_array:
    grid = GRID * np.arange(np.floor((times[0] - HRF_LENGTH) / GRID), np.ceil(times[-1] / GRID))
    middles = grid + GRID / 2
    response = _banded(
        times, middles, middles + HRF_LENGTH, lambda t, i: shape(t - middles[i]) * GRID
    )
    duration = _lasting(signal, GRID)
    boxcars = _boxcars(signal.onset, duration, grid, GRID)
    return response @ (
        boxcars @ sparse.diags_array(1 / duration) if signal.weighting == "count" else boxcars
    )
