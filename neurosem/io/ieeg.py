"""Intracranial recordings, read by MNE and turned into high-gamma power.

MNE-BIDS's reader is not used: it refuses derivatives and tables that list other channels than the file.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.core.envelope import MARGIN, band_power, bin_means
from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.data.sites import Sites
from neurosem.io.electrodes import electrode_sites, read_electrodes
from neurosem.io.files import reading
from neurosem.io.limits import check_size
from neurosem.io.tables import read_table

ENDINGS = (".edf", ".vhdr", ".fif")
_BRAIN = ("ecog", "seeg", "dbs")
_OTHER = r"(?i)^(ekg|ecg|emg|eog|trig|dc\d|mkr|osat|pleth|pr$|status|event)"
_STRETCH = 30.0  # seconds that are filtered at a time


@dataclass(frozen=True)
class Gamma:
    """How a recording becomes its envelope. The manual's page on ECoG describes each field."""

    rate: float = 10.0
    band: Sequence[float] = (70.0, 150.0)
    line: float | None = None
    reference: Literal["average", "median", "none"] = "average"
    scale: Literal["power", "amplitude", "log"] = "power"
    is_envelope: bool = False


@dataclass(frozen=True, eq=False)
class Envelope:
    """High gamma as ``data`` (samples, sites), with NaN at bad channels.

    Row k is the mean from ``k * tr`` to ``(k + 1) * tr`` seconds after the recording's first
    sample. ``events`` are its annotations on that clock.
    """

    data: NDArray[np.float32]
    tr: float
    sites: Sites
    events: pd.DataFrame


def high_gamma(
    raw: Any, electrodes: str | os.PathLike[str] | None = None, **options: Any
) -> Envelope:
    """The high-gamma envelope of an MNE ``Raw``, or of an EDF, BrainVision or FIF file.

    Positions are the recording's own, or those of an ``electrodes`` table. ``options`` are ``rate``,
    ``band``, ``line``, ``reference``, ``scale`` and ``is_envelope``, as under ``[ecog]``.
    """
    gamma = Gamma(**options)
    recording, raw = open_ieeg(raw, gamma, None, Path(electrodes) if electrodes else None)
    sites = Sites(recording.geometry, np.arange(recording.geometry.size))
    data = np.concatenate(list(recording.chunks()), dtype=np.float32)
    return Envelope(data, 1 / gamma.rate, sites, _annotations(raw))


def open_ieeg(
    source: Any, gamma: Gamma, channels: Path | None, electrodes: Path | None, **placing: Any
) -> tuple[Recording, Any]:
    """A recording whose samples are the envelope of its brain channels, and MNE's ``Raw``."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    raw = _read_raw(path) if path else source
    name, rate = path or "The recording", raw.info["sfreq"]
    if not gamma.is_envelope and not 10 <= gamma.band[0] < gamma.band[1] < rate / 2:
        raise InputError(
            f"{name} is sampled at {rate:g} Hz, which cannot hold a band of {list(gamma.band)} Hz. "
            "If it is high gamma already, set is_envelope to true."
        )
    if not 0 < gamma.rate <= rate or raw.n_times < rate / gamma.rate:
        raise InputError(
            f"{name} has {raw.n_times} samples at {rate:g} Hz, too few for {gamma.rate:g} Hz."
        )
    table = _brain_channels(raw, channels, name)
    picks, names = table["pick"].to_numpy(), list(table.index)
    if electrodes:
        sites = read_electrodes(electrodes, names, **placing)
    else:
        own = np.array([raw.info["chs"][pick]["loc"][:3] for pick in picks]) * 1000
        frame = str(raw.info["chs"][picks[0]]["coord_frame"])  # such as FIFFV_MNE_COORD_MNI_TAL
        positions = np.where(own.any(axis=1, keepdims=True), own, np.nan)
        sites = electrode_sites(names, positions, placing.get("space") or frame)
    count = int(raw.n_times / rate * gamma.rate + 1e-6)
    check_size(path or Path("The recording"), count, len(picks))

    def chunks() -> Iterator[NDArray[np.number]]:
        good = ~table["bad"].to_numpy()
        for first in range(0, count, step := max(1, round(_STRETCH * gamma.rate))):
            edges = np.arange(first, min(first + step, count) + 1) / gamma.rate
            chunk = np.full((len(edges) - 1, len(picks)), np.nan)
            chunk[:, good] = _envelope(raw, picks[good], edges, gamma)
            yield chunk

    spoiled = _annotations(raw).query("trial_type.str.lower().str.startswith('bad')")
    files = dict.fromkeys([path, *map(Path, raw.filenames)]) if path else ()
    gaps = tuple(zip(spoiled["onset"], spoiled["onset"] + spoiled["duration"], strict=True))
    return Recording(
        tuple(files), sites.geometry, count, chunks, tr=1 / gamma.rate, spoiled=gaps
    ), raw


def _read_raw(path: Path) -> Any:
    import mne

    with reading(path, "an EDF, BrainVision or FIF recording"):
        return mne.io.read_raw(path, verbose="error")


def _annotations(raw: Any) -> pd.DataFrame:
    marks = raw.annotations
    labels = pd.Series(marks.description.tolist(), dtype="str")
    return pd.DataFrame(
        {"onset": marks.onset - raw.first_time, "duration": marks.duration, "trial_type": labels}
    )


def _brain_channels(raw: Any, channels: Path | None, name: object) -> pd.DataFrame:
    """Each brain channel's place in the file, and whether it is bad."""
    table = pd.DataFrame({"type": raw.get_channel_types()}, pd.Index(raw.ch_names))
    table = table.assign(pick=range(len(table)), bad=table.index.isin(raw.info["bads"]))
    if channels:
        listed = read_table(channels, "name", "type").drop_duplicates("name").set_index("name")
        table["type"] = listed["type"].str.lower().reindex(table.index)
        if "status" in listed:
            table["bad"] |= listed["status"].str.lower().reindex(table.index) == "bad"
    brain = table["type"].isin(_BRAIN)
    if not brain.any():  # EDF and BrainVision call everything EEG
        brain = (table["type"] == "eeg") & ~table.index.str.match(_OTHER)
    if table["bad"][brain].all():
        raise InputError(
            f"{name} has no good ECoG, sEEG or DBS channel. Check {channels or 'its types'}."
        )
    return table[brain]


def _envelope(raw: Any, picks: NDArray[np.intp], edges: NDArray[np.float64], gamma: Gamma) -> Any:
    """The mean envelope (bins, channels) between ``edges``. A flat or broken channel is NaN."""
    rate = raw.info["sfreq"]
    start, stop = round((edges[0] - MARGIN) * rate), round((edges[-1] + MARGIN) * rate)
    with reading(Path(raw.filenames[0]), "a recording") if not raw.preload else np.errstate():
        signal = raw.get_data(picks, max(0, start), min(stop, raw.n_times), verbose="error")
    if gamma.is_envelope:
        return bin_means(signal, rate, edges - max(0, start) / rate)
    live = np.ptp(signal, axis=1) > 0
    if gamma.reference != "none" and live.sum() > 1:
        common = signal[live]
        signal[live] -= common.mean(0) if gamma.reference == "average" else np.median(common, 0)
    if any(ends := (max(0, -start), max(0, stop - raw.n_times))):
        signal = np.pad(signal, [(0, 0), ends], "reflect", reflect_type="odd")
    line = gamma.line or raw.info["line_freq"]
    power, coarse = band_power(signal, rate, gamma.band, [line] if line else [50, 60])
    means = bin_means(power, coarse, edges - start / rate).clip(1e-300)
    scaled = {"power": means, "amplitude": np.sqrt(means), "log": np.log(means)}[gamma.scale]
    return np.where(live, scaled, np.nan)
