from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy import stats

from neurosem.core.blocks import LagVariance, Timeline
from neurosem.core.multiple import family_wise, fdr
from neurosem.core.permutation import BlockNull
from neurosem.core.scores import unit_length
from neurosem.core.widening import Widening
from tests.arrays import ar1, runs


def p_values(u, z, stimulus, time, block, draws=50_000, **options):
    null = BlockNull([Timeline(stimulus, time, block)], draws, 0, torch.device("cpu"))
    table = null.table(*([unit_length(torch.tensor(each, dtype=torch.float32))] for each in (u, z)))
    return null.test(table, Widening(), **options).p


@pytest.mark.parametrize(("stimuli", "blocks"), [(1, 6), (2, 4), (5, 3)])
def test_p_equals_the_enumeration_of_all_permutations_within_runs(rng, stimuli, blocks):
    u, z = rng.standard_normal((2, stimuli, blocks, 5, 12))
    z += u * np.linspace(0, 0.5, 12)
    sums = [
        [(a * b[list(order)]).sum(axis=(0, 1)) for order in permutations(range(blocks))]
        for a, b in zip(u, z, strict=True)
    ]
    null = np.array([sum(each) for each in product(*sums)])
    exact = (null >= null[0] - 1e-9).mean(axis=0)
    p = p_values(
        u.reshape(-1, 12),
        z.reshape(-1, 12),
        runs(stimuli, blocks * 5),
        np.tile(np.arange(blocks * 5), stimuli),
        5,
    )
    np.testing.assert_allclose(p, exact, atol=0.025)
    np.testing.assert_allclose(p[exact < 0.02], exact[exact < 0.02], atol=0.004)


def test_p_is_never_zero_and_two_sided_tests_see_both_signs(rng):
    u = rng.standard_normal((400, 2))
    arguments = u, u * [1, -1], np.zeros(400, int), np.arange(400), 10, 9999
    assert p_values(*arguments).tolist() == [1 / 10_000, 1]
    assert p_values(*arguments, two_sided=True).tolist() == [1 / 10_000] * 2


def test_exact_copies_of_a_run_are_no_further_evidence(rng):
    u, z = rng.standard_normal((2, 100, 20))
    once = p_values(u, z, np.zeros(100, int), np.arange(100), 10)
    thrice = p_values(
        np.tile(u, (3, 1)), np.tile(z, (3, 1)), np.zeros(300, int), np.tile(np.arange(100), 3), 10
    )
    np.testing.assert_allclose(thrice, once, atol=1e-3)


def test_blocks_grow_with_the_memory_of_the_noise(rng):
    def lags(rho):
        return LagVariance.of(
            [(torch.tensor(ar1(rng, 2000, 50, rho)), torch.tensor(ar1(rng, 2000, 50, rho)))]
        )

    assert lags(0.3).block_length(10) == 10
    slow, product = lags(0.9), 0.9**2
    assert 35 < slow.block_length(10) < 60
    kept = 1 + 2 * sum((1 - lag / 10) * product**lag for lag in range(1, 10))
    assert slow.widening(10) == pytest.approx((1 + product) / (1 - product) / kept, rel=0.1)


@pytest.mark.parametrize(("folds", "rank"), [(2, 1), (5, 4), (10, 30)])
def test_widening_bounds_the_tail_of_a_simulated_cross_validation(rng, folds, rank):
    z = rng.standard_normal((30_000, folds, rank))
    trained = z.sum(axis=1, keepdims=True) - z
    scores = torch.tensor(
        ((z * trained).sum(axis=2) / np.linalg.norm(trained, axis=2)).sum(axis=1) / folds**0.5
    )
    sharp, plain = (stats.norm.sf(Widening(1, folds, each)(scores)) for each in (rank, None))
    assert (stats.norm.sf(scores) <= 0.05).mean() > 0.08
    assert 0.02 < (sharp <= 0.05).mean() < 0.054
    assert (plain <= 0.005).mean() < (sharp <= 0.005).mean() < 0.006


@pytest.mark.parametrize("method", ["bh", "by"])
def test_fdr_equals_scipy_and_leaves_nan_out(rng, method):
    p = rng.random(200) ** 3
    q = fdr(np.insert(p, 5, np.nan), method)
    assert np.isnan(q[5])
    np.testing.assert_allclose(np.delete(q, 5), stats.false_discovery_control(p, method=method))


def test_family_wise_p_counts_the_maxima():
    p = family_wise(np.array([0.0, 2.0, 9.0, np.nan]), np.array([3.0, 1.0, 2.0]))
    np.testing.assert_array_equal(p, [1, 0.75, 0.25, np.nan])
