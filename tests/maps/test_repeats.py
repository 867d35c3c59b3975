"""Reproducibility, on simulated repeats."""

from itertools import combinations, product

import numpy as np
import pytest

import neurosem as ns
from tests.arrays import ar1, pearson

CONDITIONS = ["hear", "hear", "hear", "imagine", "imagine"]


def test_each_effect_is_a_mean_of_plain_correlations(rng):
    common = ar1(rng, 200, 6)
    ys = [common + 2 * ar1(rng, 200, 6) + k for k in range(5)]
    result = ns.reproducibility(ys, conditions=CONDITIONS, regions=list("aabbcc"), tr=2)
    for name, pairs in {
        "hear": combinations(ys[:3], 2),
        "imagine": [ys[3:]],
        "hear & imagine": product(ys[:3], ys[3:]),
    }.items():
        expected = np.mean([pearson(a, b) for a, b in pairs], axis=0)
        np.testing.assert_allclose(result.effects[name].value, expected, atol=1e-5)
    assert result.effects["hear"].q.max() < 0.05
    assert result.by_region().loc[("hear & imagine", "b"), "r"] == pytest.approx(
        expected[2:4].mean(), abs=1e-5
    )


@pytest.mark.parametrize("subjects", [1, 2])
def test_autocorrelated_noise_is_not_reproducible(subjects, rng):
    result = ns.reproducibility(
        [ar1(rng, 240, 1000, 0.8) for _ in range(5 * subjects)],
        conditions=CONDITIONS * subjects,
        subjects=np.repeat(range(subjects), 5),
        features={"flux": ar1(rng, 240, 1, 0.8)},
        tr=2,
        permutations=500,
    )
    for name, effect in result.effects.items():
        assert 0.01 < (effect.p <= 0.05).mean() < 0.075, name


def test_a_features_map_has_both_signs(rng):
    x = ar1(rng, 300, 1)
    y = x * [1, -1, 0] + ar1(rng, 300, 3)
    effect = ns.feature_map(x[:, 0], y, tr=2)
    np.testing.assert_allclose(effect.value, pearson(x, y), atol=1e-5)
    assert (effect.q <= 0.05).tolist() == [True, True, False]
