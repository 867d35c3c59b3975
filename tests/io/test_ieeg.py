"""High gamma from real and simulated intracranial recordings."""

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import neurosem as ns
from tests.arrays import pearson
from tests.datasets import write


def raw_of(data, rate=512.0, kinds="ecog"):
    info = mne.create_info([f"G{i}" for i in range(len(data))], rate, kinds)
    return mne.io.RawArray(data, info, verbose="error")


def test_a_tone_has_its_power_at_its_time_whatever_the_line_and_the_common_signal(rng):
    time = np.arange(512 * 70) / 512
    size = 1 + (time > 29.5) * (time < 33)  # across the seam of two stretches
    tone = size * np.sin(2 * np.pi * 95 * time)
    hum = 50 * np.sin(2 * np.pi * 120 * time)
    data = np.array([tone + hum, -tone - hum]) + 20 * rng.standard_normal(len(time))
    power = ns.high_gamma(raw_of(data), line=60).data
    assert power.shape == (700, 2)
    np.testing.assert_allclose(power[20:290], 1, atol=0.02)
    np.testing.assert_allclose(power[297:328], 4, atol=0.1)
    assert (power[:, 0] > 2.5)[20:-20].nonzero()[0][[0, -1]].tolist() == [275, 309]


def test_the_real_edf_agrees_with_a_butterworth_filter_and_hilbert(shared):
    folder = shared / "ecog"
    envelope = ns.high_gamma(folder / "sample_ecog.edf", folder / "sample_ecog_electrodes.tsv")
    names = list(envelope.sites.names)
    assert len(names) == 76
    assert "EKGL" not in names
    assert envelope.events["onset"].round(2).tolist() == [10.23]
    assert 10 < np.nanmax(np.abs(envelope.sites.geometry.positions)) < 150

    raw = mne.io.read_raw(folder / "sample_ecog.edf", preload=True, verbose="error").pick(names)
    x, rate = raw.get_data(), raw.info["sfreq"]
    x -= x.mean(axis=0)
    for harmonic in (100, 120, 150):
        x = signal.filtfilt(*signal.iirnotch(harmonic, 40, rate), x)
    x = signal.sosfiltfilt(signal.butter(8, [70, 150], "bandpass", fs=rate, output="sos"), x)
    bins = pd.DataFrame(np.abs(signal.hilbert(x)).T ** 2).groupby((raw.times * 10).astype(int))
    plain = bins.mean().to_numpy()[: len(envelope.data)]
    assert np.median(pearson(plain[10:-10], envelope.data[10:-10])) > 0.97


def test_the_real_fif_needs_to_be_called_an_envelope(shared):
    path = shared / "ecog/sample_ecog_ieeg.fif"
    with pytest.raises(ns.InputError, match="is_envelope"):
        ns.high_gamma(path)
    raw = mne.io.read_raw(path, verbose="error")
    envelope = ns.high_gamma(path, is_envelope=True, rate=raw.info["sfreq"])
    good = ~np.isnan(envelope.data[0])
    samples = raw.get_data(list(envelope.sites.names)).T[:, good]
    np.testing.assert_allclose(
        envelope.data[:-1, good], (samples[:-1] + samples[1:]) / 2, atol=1e-9
    )


@pytest.mark.parametrize("form", ["EDF", "BrainVision", "FIF"])
def test_what_mne_bids_writes_gives_the_envelope_of_what_it_reads(form, tmp_path, rng):
    raw = raw_of(1e-5 * rng.standard_normal((6, 512 * 12)), kinds=[*["ecog"] * 4, "seeg", "ecg"])
    raw.info["bads"], raw.info["line_freq"] = ["G1"], 50
    raw.set_annotations(mne.Annotations([1, 2], 0.1, "word"))
    path = mne_bids.BIDSPath("01", task="story", datatype="ieeg", root=tmp_path)
    written = "BrainVision" if form == "FIF" else form
    path = mne_bids.write_raw_bids(raw, path, format=written, allow_preload=True, verbose="error")
    expected = ns.high_gamma(mne_bids.read_raw_bids(path, verbose="error")).data
    if form == "FIF":
        path.fpath.unlink()
        raw.save(path.fpath.with_suffix(".fif"))
    [run] = ns.load_dataset(tmp_path, {"features": "column:trial_type"}).runs
    data = np.concatenate(list(run.recording.chunks()))
    assert np.isnan(data[0]).tolist() == [False, True, False, False, False]
    np.testing.assert_allclose(data, expected, rtol=1e-3)


def test_electrodes_are_joined_by_name_in_millimetres(tmp_path):
    table = pd.DataFrame({"name": ["02", "01"], "x": [-6.2, 4.0], "y": [-2.0, -2], "z": [0.8, 5]})
    path = write(tmp_path / "sub-01_electrodes.tsv", table)
    system = {"iEEGCoordinateSystem": "MNI152Lin", "iEEGCoordinateUnits": "cm"}
    write(tmp_path / "sub-01_coordsystem.json", system)
    geometry = ns.read_electrodes(path, ["01", "other", "02"]).geometry
    np.testing.assert_allclose(geometry.positions[:, 0], [40, np.nan, -62])
    assert [bool(area) for area in geometry.areas] == [True, False, True]
    with pytest.raises(ns.InputError, match="twice"):
        ns.read_electrodes(write(path, pd.concat([table, table])))
