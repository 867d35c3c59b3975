"""Acoustic features of sound files: spectral flux, envelope and mel spectrogram."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import PositiveInt
from scipy import fft, signal

from neurosem.data.errors import InputError
from neurosem.features.bands import SoundEmbedding
from neurosem.features.embedding import Embedding, Vectors, described
from neurosem.io.media import read_sound

type Samples = NDArray[np.float32]

_RATE = 16_000  # Hz, of the envelope and the mel spectrogram, so that files of any rate agree
_FLUX_WINDOW = 0.05  # seconds, half overlapping: MIRtoolbox's frames, which the thesis used
_MEL_WINDOW, _HOP = 400, 160  # 25 ms every 10 ms
_MEL_BANDS = 40
_FLOOR_DB = 80
_FRAMES = 4096  # at a time


def load_sound(
    name: Literal["flux", "envelope", "mel"], bands: PositiveInt | None = None
) -> Embedding:
    """An acoustic feature; ``bands`` is the number of mel bands."""
    if bands is not None and (name != "mel" or bands > 128):
        raise InputError("bands is the number of mel bands, at most 128, and only for sound:mel.")
    return Acoustics(name, bands)


@dataclass(frozen=True)
class Acoustics(SoundEmbedding):
    kind: str
    bands: int | None

    @property
    def description(self) -> Mapping[str, Any]:
        return described(f"sound:{self.kind}", bands=self.bands)

    @property
    def fingerprint(self) -> str:
        return ""

    def frames(self, path: str | Path) -> tuple[Vectors, float]:
        samples, rate = read_sound(Path(path))
        if self.kind == "flux":
            hop = round(_FLUX_WINDOW * rate / 2)
            return spectral_flux(samples, hop)[:, None], hop / rate
        samples = resample(samples, rate, _RATE)
        if self.kind == "envelope":
            return np.sqrt(
                np.square(_framed(samples, _HOP, _HOP)).mean(axis=1, keepdims=True)
            ), _HOP / _RATE
        return mel_spectrogram(samples, self.bands or _MEL_BANDS), _HOP / _RATE


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    """The sound at another rate, without aliasing."""
    return samples if rate == new_rate else signal.resample_poly(samples, new_rate, rate)


def spectral_flux(samples: Samples, hop: int) -> Samples:
    """The 2-norm between adjacent frames' magnitude spectra, each normalised to sum to 1."""
    flux, previous = [], None
    for spectra in _spectra(samples, 2 * hop, hop, "hamming"):
        unit = spectra / spectra.sum(axis=1, keepdims=True).clip(1e-12)
        flux.append(
            np.linalg.norm(
                np.diff(unit, axis=0, prepend=unit[:1] if previous is None else previous), axis=1
            )
        )
        previous = unit[-1:]
    return np.concatenate(flux)


def mel_spectrogram(samples: Samples, bands: int) -> Vectors:
    """Power in triangular mel bands up to 8 kHz, in dB above a floor, so that silence is zero."""
    edges = 700 * ((1 + _RATE / 2 / 700) ** np.linspace(0, 1, bands + 2) - 1)
    hertz = fft.rfftfreq(_MEL_WINDOW, 1 / _RATE)
    filters = np.array(
        [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(bands)], np.float32
    )
    power = np.concatenate(
        [each**2 @ filters.T for each in _spectra(samples, _MEL_WINDOW, _HOP, "hann")]
    )
    full_scale = (_MEL_WINDOW / 4) ** 2  # of a sine of amplitude 1
    return (10 * np.log10(power.clip(1e-30) / full_scale) + _FLOOR_DB).clip(0)


def _framed(samples: Samples, size: int, hop: int) -> Samples:
    """Windows (frames, size), each centred on its own hop of the sound."""
    before = (size - hop) // 2
    padded = np.pad(samples, (before, size - hop - before + -len(samples) % hop))
    return sliding_window_view(padded, size)[::hop]


def _spectra(samples: Samples, size: int, hop: int, window: str) -> Iterator[Samples]:
    frames, taper = _framed(samples, size, hop), signal.get_window(window, size).astype(np.float32)
    for start in range(0, len(frames), _FRAMES):
        yield np.abs(fft.rfft(frames[start : start + _FRAMES] * taper))
