"""Latency, word-locked curves and response functions, on simulated electrodes."""

import numpy as np
import pytest
from mne.decoding import ReceptiveField

import neurosem as ns
from tests.arrays import ar1, pearson, ridge, runs


def test_planted_latencies_come_back_after_the_onset_delay(rng):
    x, steps = ar1(rng, 3000, 8, 0.5), np.array([2, 3, 5, 9, 14, 15])
    signal = np.column_stack([np.roll(x @ rng.standard_normal(8), step) for step in steps])
    y = np.hstack([signal / 4, np.zeros((3000, 4))]) + ar1(rng, 3000, 10)
    result = ns.lag_sweep(ns.Encoder(), x, y, tr=0.1, groups=runs(3, 1000), block=5)
    assert result.onset_delay == pytest.approx(0.2)
    np.testing.assert_allclose(result.latency()[:6], (steps - 2) / 10, atol=1e-9)
    assert np.isnan(result.latency()[6:]).all()


def test_each_lag_scores_like_a_ridge_of_its_own(rng):
    x = rng.standard_normal((400, 5))
    y = np.roll(x[:, :3], 2, axis=0) + rng.standard_normal((400, 3))
    group = runs(4, 100)
    result = ns.lag_sweep(ns.Encoder([30.0]), x, y, tr=0.1, lags=(0, 0.3), groups=group, block=1)
    rows = np.flatnonzero(np.arange(400) % 100 < 97)
    for step in range(4):
        folds = [(rows[group[rows] != k], rows[group[rows] == k]) for k in range(4)]
        r = [pearson(ridge(x[a], y[a + step], 30).predict(x[b]), y[b + step]) for a, b in folds]
        np.testing.assert_allclose(result.curves[:, step], np.mean(r, axis=0), atol=1e-4)


def test_choosing_the_best_lag_neither_flatters_noise_nor_makes_it_significant(rng):
    x, y = ar1(rng, 1500, 6, 0.7), ar1(rng, 1500, 400, 0.8)
    result = ns.lag_sweep(ns.Encoder(), x, y, tr=0.1, groups=runs(3, 500), permutations=500)
    assert abs(result.r.mean()) < 0.01 < result.curves.max(axis=1).mean()
    assert (result.p <= 0.05).mean() <= 0.07


def test_word_locked_curves_peak_before_and_after_the_onset(rng):
    onsets = 3 + np.cumsum(rng.uniform(0.2, 0.6, 900))
    x, y = rng.standard_normal((900, 6)), rng.standard_normal((4000, 3))
    for site, step in enumerate([-5, 4]):
        y[(onsets * 10).astype(int) + step, site] += x[:, site]
    result = ns.word_locked(ns.Encoder(), x, y, onsets, tr=0.1)
    assert result.curves.shape == (3, 41)
    np.testing.assert_allclose(result.lag[:2], [-0.5, 0.4])
    assert (result.q <= 0.05).tolist() == [True, True, False]
    table = result.by_region(["a", "a", "b"]).set_index(["region", "lag"])
    assert table.loc[("a", 0.4), "r"] == pytest.approx(result.curves[:2, 24].mean())


@pytest.mark.parametrize("lags", [(-0.2, 0.8), (0.1, 0.3), (-0.4, -0.1)])
def test_the_response_function_is_mnes(lags, rng):
    x = ar1(rng, 1500, 3) + 2
    y = np.roll(x, 2, axis=0) @ rng.standard_normal((3, 4)) + rng.standard_normal((1500, 4))
    ours = ns.response_function(ns.Encoder([50.0]), x, y, tr=0.1, lags=lags)
    theirs = ReceptiveField(*lags, 10, estimator=50.0, edge_correction=True).fit(x, y)
    np.testing.assert_allclose(ours.lags, theirs.delays_ / 10)
    np.testing.assert_allclose(ours.kernel, theirs.coef_, atol=1e-4)


def test_one_penalty_gives_the_ridge_of_the_delayed_runs(rng):
    group = runs(3, 900)
    x, y = ar1(rng, 2700, 2) + 50 + group[:, None], 1e4 + rng.standard_normal((2700, 3))
    timing = {"tr": 0.1, "lags": (-0.2, 0.5), "groups": group}
    expected = ridge(ns.delay(x, **timing), y, 9)
    y[5, 2] = np.nan
    for model in (ns.Encoder(9), ns.Encoder(9, bands=[2])):
        ours = ns.response_function(model, x, y, **timing)
        np.testing.assert_allclose(ours.kernel.reshape(3, -1)[:2], expected.coef_[:2], atol=1e-5)
        np.testing.assert_allclose(ours.intercept[:2], expected.intercept_[:2], atol=1e-2)
        assert np.isnan(ours.kernel[2]).all()
