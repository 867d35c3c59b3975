"""Comparisons, partitions, sweeps, groups and ceilings, on planted truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

import neurosem as ns
from tests.arrays import ar1, pearson, runs

OPTIONS = {"groups": runs(5, 160), "tr": 2.0, "permutations": 2000}


def test_a_comparison_finds_each_models_sites_and_regions(rng):
    a, b, c = rng.standard_normal((3, 800, 6))
    y = np.repeat(
        np.c_[a[:, 0], b[:, 0], a[:, 0] + b[:, 0], 0 * a[:, 0]], 5, axis=1
    ) / 2 + rng.standard_normal((800, 20))
    y[:, 0] = 3
    regions = [*np.repeat(["left", "right", "both"], 5), *[None] * 5]
    result = ns.compare(
        ns.Encoder(), {"a": a, "b": b, "c": (Ridge(), c)}, y, regions=regions, **OPTIONS
    )
    difference = result.differences["a", "b"]
    np.testing.assert_allclose(
        result.scores["a"].value, ns.evaluate(ns.Encoder(), a, y, **OPTIONS).r, atol=1e-6
    )
    assert (np.sign(difference.value) * (difference.q < 0.01))[1:].tolist() == [1] * 4 + [
        -1
    ] * 5 + [0] * 10
    table = result.by_region().loc["a", "b"]
    assert table["n_sites"].to_dict() == {"both": 5, "left": 4, "right": 5}
    assert table.loc["left", "value"] == pytest.approx(difference.value[1:5].mean())
    assert (table["q"] < 0.05).to_dict() == {"both": False, "left": True, "right": True}


def test_a_model_does_not_differ_from_itself(rng):
    x = rng.standard_normal((800, 4))
    result = ns.compare(
        ns.Encoder(), {"a": x, "b": x * 1000}, x + rng.standard_normal(x.shape), **OPTIONS
    )
    assert (result.differences["a", "b"].p == 1).all()


def test_a_partition_recovers_planted_shares(rng):
    only_a, only_b, common = rng.standard_normal((3, 800, 1))
    y = np.c_[only_a, only_b, common, only_a + only_b] + rng.standard_normal((800, 4))
    result = ns.partition(
        ns.Encoder(), {"a": np.c_[only_a, common], "b": np.c_[only_b, common]}, y, **OPTIONS
    )
    np.testing.assert_allclose(result.unique["a"].value, [1 / 2, 0, 0, 1 / 3], atol=0.06)
    np.testing.assert_allclose(result.shared["a"].value, [0, 0, 1 / 2, 0], atol=0.06)
    np.testing.assert_allclose(
        result.shared["a"].value + result.unique["a"].value, result.alone["a"].value, atol=1e-6
    )
    assert (result.unique["b"].q < 0.01).tolist() == [False, True, False, True]
    assert (result.shared["b"].q < 0.01).tolist() == [False, False, True, False]


@pytest.mark.parametrize("alphas", [None, 10.0])
def test_a_sweep_finds_the_planted_layer_and_does_not_flatter_noise(rng, alphas):
    layers = rng.standard_normal((6, 800, 5))
    y = np.c_[layers[:, :, 0].T, np.zeros((800, 300))] + rng.standard_normal((800, 306))
    result = ns.sweep(ns.Encoder(alphas), list(layers), y, **OPTIONS)
    assert result.best[:6].tolist() == list(range(6))
    np.testing.assert_allclose(
        result.layer_r[2], ns.evaluate(ns.Encoder(alphas), layers[2], y, **OPTIONS).r, atol=1e-5
    )
    assert abs(result.r[6:].mean()) < 0.01 < 0.04 < result.layer_r.max(axis=0)[6:].mean()
    assert (result.p[6:] <= 0.05).mean() < 0.06


def test_a_chance_fit_to_one_story_is_not_a_group_effect(rng):
    x, evoked = ar1(rng, 500, 5), ar1(rng, 500, 400)
    evoked[:, :10] += x[:, :1]
    subjects = [evoked + ar1(rng, 500, 400) for _ in range(8)]
    subjects[0][:, 10] += 20 * x[:, 0]  # one subject alone
    subjects[1][:, 0] = np.nan
    result = ns.evaluate_group(ns.Encoder(memory=0.005), x, subjects, tr=2.0, permutations=5000)
    np.testing.assert_allclose(
        result.subject_r[3],
        ns.evaluate(ns.Encoder(), x, subjects[3], tr=2.0, permutations=0).r,
        atol=1e-4,
    )
    naive = stats.ttest_1samp(result.subject_r[:, 11:], 0, alternative="greater").pvalue
    assert (result.p[11:] <= 0.05).mean() < 0.06 < 0.15 < (naive <= 0.05).mean()
    assert (result.q[:10] < 0.05).all()
    assert result.p[10] > 0.05
    assert (result.interval[0] < result.r).all()
    assert (result.interval[0, :10] > 0.4).all()


@pytest.mark.parametrize("averaged", [1, 4])
def test_the_ceiling_is_the_score_of_the_true_signal(rng, averaged):
    signal = rng.standard_normal((6000, 1)) * [0.5, 1, 2]
    repeats = [100 + signal + rng.standard_normal(signal.shape) for _ in range(4)]
    r = pearson(signal, np.mean(repeats[:averaged], axis=0))
    np.testing.assert_allclose(
        ns.normalise(r, ns.noise_ceiling(repeats, averaged=averaged)), 1, atol=0.06
    )


def test_a_site_without_signal_has_no_normalised_score(rng):
    repeats = rng.standard_normal((5, 4000, 2)) * [1, 0]
    assert np.isnan(ns.normalise([0.05, 0.05], ns.noise_ceiling(repeats, averaged=1))).all()


def test_the_lower_ceiling_on_alice_is_its_inter_subject_correlation(shared):
    subjects = [
        pd.read_csv(path, sep="\t")
        for path in shared.glob("alice/bids/derivatives/rois/*/func/*.tsv")
    ]
    lower, upper = ns.subject_ceiling(subjects)
    np.testing.assert_allclose(lower.mean(axis=0), [0.28, 0.14, 0.39, 0.27, 0.19, 0.12], atol=0.006)
    assert (upper > lower).all()
