"""The engine against brute force, without the estimator around it."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from neurosem.core.batches import pilot_batch, site_slices
from neurosem.core.folds import Fold, Task, cut, hold_out, nest
from neurosem.core.forms import Dual, Primal
from neurosem.core.penalties import band_candidates
from neurosem.core.plan import Plan, Search
from neurosem.core.ridge import BatchRidge
from tests.arrays import held_out_errors, problem

CPU = torch.device("cpu")
ALPHAS = np.logspace(-2, 5, 8)


def engine_errors(x, y, folds, search, budget=10**9):
    folds = [Fold(np.sort(train), np.sort(test)) for train, test in folds]
    plan = Plan(x, [Task(np.arange(len(x)), folds)], search, CPU, budget)
    return BatchRidge(plan, pilot_batch(y, CPU)).losses[0].numpy(), plan


def assert_same_errors(ours, truth):
    """The engine leaves out each site's constant."""
    np.testing.assert_allclose((ours - ours[-1]) / truth, (truth - truth[-1]) / truth, atol=2e-4)


DESIGNS = {
    "tall": lambda rng: rng.standard_normal((200, 12)),
    "folds shorter than the features": lambda rng: rng.standard_normal((150, 70)),
    "dual": lambda rng: rng.standard_normal((60, 150)),
    "one-hot": lambda rng: np.eye(8)[np.arange(200) % 8],
    "a column in one fold": lambda rng: np.c_[rng.standard_normal((200, 3)), np.arange(200) < 9],
    "36 words": lambda rng: rng.standard_normal((36, 100))[rng.integers(36, size=300)],
    "36 words, dual": lambda rng: rng.standard_normal((36, 300))[rng.integers(36, size=100)],
    "unequal units": lambda rng: rng.standard_normal((200, 7)) * np.logspace(-3, 3, 7) + 500,
    "smooth": lambda rng: rng.standard_normal((200, 40)).cumsum(axis=0).cumsum(axis=1),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_errors_equal_a_refit_of_every_fold(rng, design):
    x = DESIGNS[design](rng)
    y = (x / x.std(axis=0)) @ rng.standard_normal((x.shape[1], 5)) / 4 + rng.standard_normal(
        (len(x), 5)
    )
    folds = list(KFold(5).split(x))
    ours, plan = engine_errors(x, y, folds, Search(alphas=ALPHAS))
    assert isinstance(plan.form, Dual if "dual" in design else Primal)
    assert_same_errors(ours, held_out_errors(x, y, folds, ALPHAS))


@pytest.mark.parametrize(
    "cv", [ShuffleSplit(4, random_state=0), TimeSeriesSplit(4, gap=5), KFold(40)]
)
@pytest.mark.parametrize("p", [30, 130])
def test_folds_may_overlap_or_leave_rows_out(rng, cv, p):
    x, y = problem(rng, n=120, p=p, sites=3)
    folds = list(cv.split(x))
    ours, _ = engine_errors(x, y, folds, Search(alphas=ALPHAS))
    assert_same_errors(ours, held_out_errors(x, y, folds, ALPHAS))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(20, 80), st.lists(st.integers(1, 40), min_size=1, max_size=3), st.integers(0, 4))
def test_band_weights_rescale_the_columns(n, bands, gap):
    rng = np.random.default_rng(n)
    x, y = problem(rng, n, sum(bands), 3)
    weights = rng.random(len(bands)) * (np.arange(len(bands)) != 1)
    folds = [(f.train, f.test) for f in hold_out(cut(np.arange(n), 4), np.zeros(n, int), gap)]
    ours, _ = engine_errors(x, y, folds, Search(bands, ALPHAS, weights[None]))
    assert_same_errors(
        ours, held_out_errors(x * np.repeat(weights, bands) ** 0.5, y, folds, ALPHAS)
    )


def test_decompositions_beyond_the_budget_go_to_disk_unchanged(rng):
    x, y = problem(rng, p=50)
    folds = list(KFold(5).split(x))
    np.testing.assert_array_equal(
        engine_errors(x, y, folds, Search(), budget=0)[0], engine_errors(x, y, folds, Search())[0]
    )


def test_ten_nested_folds_share_45_training_sets(rng):
    outer = hold_out(cut(np.arange(200), 10), np.zeros(200, int), gap=2)
    plan = Plan(rng.standard_normal((200, 3)), nest(outer, None), Search(), CPU, 10**9)
    assert sum(not split.refits for split in plan.splits) == 45


@pytest.mark.parametrize("widths", [[300, 4], [50, 50], [300, 300, 4], [40] * 3, [20] * 8])
def test_candidates_are_few_and_hold_each_band_alone(widths):
    weights = band_candidates(widths, widths)
    assert len(weights) <= 20
    assert (weights[0] == 1).all()
    assert (weights[1 : 1 + len(widths)] == np.eye(len(widths))).all()


@given(st.integers(1, 10**5), st.integers(1, 10**7))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_batches_cover_the_sites_within_the_budget(n_sites, floats):
    slices = site_slices(n_sites, floats, 10**9, CPU)
    assert [s.start for s in slices] == [0, *(s.stop for s in slices[:-1])]
    assert slices[-1].stop == n_sites
    assert max(s.stop - s.start for s in slices) * floats * 4 <= 10**9
