"""ECoG and trials on simulated data, beside scikit-learn, himalaya and MNE."""

import sys
import tempfile
from pathlib import Path

from timing import alone, header, peak_memory, row, timed  # isort: skip

import mne
import numpy as np
from himalaya.ridge import RidgeCV
from mne.decoding import ReceptiveField
from scipy.signal import lfilter
from scipy.stats import zscore
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, StratifiedShuffleSplit
from sklearn.preprocessing import scale

import neurosem as ns

rng = np.random.default_rng(0)
mne.set_log_level("error")


def report(job, ours, theirs):
    (a, own), (b, other) = timed(ours), timed(theirs, patience=5)
    row([job, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}", f"{np.abs(own - other).max():.0e}"])


def electrodes(n, features, sites=128):
    x = lfilter([1], [1, -0.5], rng.standard_normal((n, features)), axis=0)
    y = np.roll(x, 3, axis=0) @ rng.standard_normal((features, sites)) / np.sqrt(features) / 3
    return np.float32(x), np.float32(y + rng.standard_normal((n, sites)))


def sweep(sessions=4, length=3000, features=300):
    x, y = electrodes(sessions * length, features)
    group, alphas = np.repeat(np.arange(sessions), length), np.logspace(1, 6, 10)
    rows = np.flatnonzero(np.arange(len(x)) % length < length - 15)

    def held_out(step, train, test):
        inner = list(LeaveOneGroupOut().split(train, groups=group[train]))
        model = RidgeCV(alphas, fit_intercept=True, cv=inner).fit(x[train], y[train + step])
        return (zscore(model.predict(x[test])) * zscore(y[test + step])).mean(axis=0)

    folds = [(rows[group[rows] != k], rows[group[rows] == k]) for k in range(sessions)]
    report(
        f"16 lags, {len(x):,} x {features} x 128; a loop over himalaya's RidgeCV",
        lambda: ns.lag_sweep(ns.Encoder(alphas), x, y, tr=0.1, groups=group).curves.T,
        lambda: np.mean([[held_out(step, *fold) for step in range(16)] for fold in folds], axis=0),
    )


def response():
    for n, features, rate in ((60_000, 16, 100), (18_000, 50, 10), (30_000, 1, 100)):
        x, y = electrodes(n, features)
        report(
            f"Response function, {n:,} x {features} x 128 at {rate} Hz; MNE",
            lambda x=x, y=y, rate=rate: (
                ns.response_function(ns.Encoder([1e3]), x, y, tr=1 / rate).kernel
            ),
            lambda x=x, y=y, rate=rate: (
                ReceptiveField(-0.2, 0.8, rate, estimator=1e3).fit(x, y).coef_
            ),
        )


def shuffles(sites=3000):
    words = np.tile(np.arange(36), 7)
    x = np.float32(scale(rng.standard_normal((36, 300))[words]))
    y = np.float32(x @ rng.standard_normal((300, sites)) / 30 + rng.normal(size=(len(x), sites)))

    def ours():
        scores = ns.score_trials({"m": x}, y, words, protocol="mei", categories=words % 2)
        return scores.sites["all", "m"].value

    def one(train, test):
        model = Ridge(100.0 * len(train)).fit(x[train], y[train])
        return r2_score(y[test], model.predict(x[test]), multioutput="raw_values")

    splits = list(StratifiedShuffleSplit(100, test_size=0.2, random_state=0).split(x, words % 2))
    report(
        f"100 shuffles, 252 x 300 x {sites:,}; a loop over scikit-learn's Ridge",
        ours,
        lambda: np.mean([one(*split) for split in splits], axis=0),
    )
    seconds, _ = timed(lambda: ns.score_trials({"m": x}, y, words), 1)
    row(["The same trials with words held out, and 1,000 refits", f"{seconds:.2f}", "", "", ""])


def _gamma(path):
    return timed(lambda: ns.high_gamma(path), 1)[0], peak_memory()


def gamma():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "hour.vhdr"
        minute = 1e-5 * rng.standard_normal((128, 120_000))
        mne.io.RawArray(minute, mne.create_info(128, 2000, "eeg"), verbose="error").export(
            path, verbose="error"
        )
        samples = path.with_suffix(".eeg").read_bytes()
        with path.with_suffix(".eeg").open("ab") as file:
            file.writelines([samples] * 59)
        seconds, memory = alone(_gamma, path)
    row(
        [
            f"High gamma, an hour of 128 channels at 2 kHz: {memory:.2f} GB",
            f"{seconds:.1f}",
            "",
            "",
            "",
        ]
    )


if __name__ == "__main__":
    header("Job; peer", "neurosem, s", "Peer, s", "Ratio", "Largest difference")
    for job in (sweep, response, shuffles, gamma):
        if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
            job()
