"""The power envelope of a band of frequencies, from a stretch of signal at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft

type Values = NDArray[np.floating]

MARGIN = 2.0  # seconds at both ends of a stretch that the filter spoils
_EDGE = 5.0  # Hz on either side of the band's edges, over which its gain falls to zero
_NOTCH = 1.0, 3.0  # Hz from a harmonic: all is removed up to the first, and nothing from the second


def band_power(
    signal: Values, rate: float, band: Sequence[float], lines: Sequence[float]
) -> tuple[Values, float]:
    """The squared size of the band's analytic signal (channels, time), and its rate in Hz.

    Harmonics of ``lines`` are removed. Only the band's own frequencies are transformed back, so the
    result is no more finely sampled than it needs to be.
    """
    length = signal.shape[1]
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) / rate
    tapered = (signal - signal.mean(axis=1, keepdims=True)) * _ramp(from_end, 0, MARGIN / 2)
    size = fft.next_fast_len(length, real=True)
    hertz = fft.rfftfreq(size, 1 / rate)
    gain = _ramp(hertz, band[0] - _EDGE, band[0] + _EDGE) * _ramp(
        hertz, band[1] + _EDGE, band[1] - _EDGE
    )
    first, last = np.flatnonzero(gain)[[0, -1]]
    for line in lines:
        gain *= _ramp(np.abs(hertz - line * np.round(hertz / line)), *_NOTCH)
    spectrum = (fft.rfft(tapered, size, workers=-1)[:, first : last + 1]) * gain[first : last + 1]
    coarse = fft.next_fast_len(4 * spectrum.shape[1])
    analytic = fft.ifft(spectrum, coarse, norm="forward", workers=-1) * (2 / size)
    return analytic.real**2 + analytic.imag**2, rate * coarse / size


def bin_means(signal: Values, rate: float, edges: Values) -> Values:
    """The mean of (channels, time) between adjacent ``edges``, in seconds: (bins, channels)."""
    place = (edges * rate + 0.5).clip(0, signal.shape[1] - 1e-6)
    whole = place.astype(np.intp)
    integral = signal.cumsum(axis=1)[:, whole] - (1 - (place - whole)) * signal[:, whole]
    return (np.diff(integral) / np.diff(place)).T


def _ramp(values: Values, zero: float, one: float) -> Values:
    return np.sin(np.pi / 2 * ((values - zero) / (one - zero)).clip(0, 1)) ** 2
