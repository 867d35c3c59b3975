import h5py
import numpy as np
import pandas as pd
import pytest
from himalaya.ridge import GroupRidgeCV, RidgeCV
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurosem as ns
from tests.arrays import ar1, held_out_errors, pearson, problem, ridge, runs
from tests.core.test_ridge import DESIGNS

ALPHAS = np.logspace(-1, 4, 6)


@parametrize_with_checks([ns.Encoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_same_weights(found, expected):
    error = np.abs(found - expected).max(axis=-1) / np.abs(expected).max(axis=-1)
    assert error.max() < 1e-4


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("alpha", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize(("mean", "unit"), [(0, 1), (8000, 20), (0, 1e-25)])
def test_weights_equal_scikit_learn(rng, design, alpha, mean, unit):
    x = DESIGNS[design](rng)
    y = mean + unit * (x[:, :1] / x[:, 0].std() + rng.standard_normal((len(x), 4)))
    model, truth = ns.Encoder(alpha).fit(x, y), ridge(x, y, alpha)
    assert_same_weights(model.coef_, truth.coef_)
    np.testing.assert_allclose(model.predict(x), truth.predict(x), rtol=0, atol=1e-3 * unit)


def test_no_penalty_is_least_squares_even_on_one_hot_columns(rng):
    x, y = DESIGNS["one-hot"](rng), rng.standard_normal((200, 3))
    assert_same_weights(
        ns.Encoder(0).fit(x, y).coef_, (np.linalg.pinv(x - x.mean(axis=0), 1e-10) @ y).T
    )


def test_each_site_takes_the_alpha_with_the_least_squared_error(rng):
    x, y = problem(rng, sites=30)
    model = ns.Encoder(ALPHAS).fit(x, y, groups=runs(4, 50))
    best = ALPHAS[held_out_errors(x, y, list(KFold(4).split(x)), ALPHAS).argmin(axis=0)]
    assert len(set(best)) > 2
    np.testing.assert_array_equal(model.alpha_, best)
    assert_same_weights(model.coef_, ridge(x, y, best).coef_)


def test_a_shared_alpha_counts_each_site_alike_whatever_its_units(rng):
    x, y = problem(rng, sites=30)
    errors = held_out_errors(x, y, list(KFold(5).split(x)), ALPHAS) / y.var(axis=0)
    y[:, 0] *= 1000  # nearly pure noise, which wants the largest alpha
    model = ns.Encoder(ALPHAS, cv=KFold(5), shared_alpha=True, memory=1e-4).fit(x, y)
    assert set(model.alpha_) == {ALPHAS[errors.sum(axis=1).argmin()]}


def test_equals_himalaya(rng):
    x, y = problem(rng, p=20, sites=40)
    theirs = RidgeCV(ALPHAS, cv=KFold(5), fit_intercept=True).fit(x, y)
    assert_same_weights(ns.Encoder(ALPHAS, cv=KFold(5)).fit(x, y).coef_, theirs.coef_.T)


@pytest.mark.parametrize("n", [300, 50])
def test_banded_weights_equal_himalaya_on_the_same_candidates(rng, n):
    x, y = problem(rng, n, 60, 30)
    candidates = np.array([[0.5, 0.5], [0.9, 0.1], [0.02, 0.98]])
    search = {"alphas": ALPHAS, "n_iter": candidates, "progress_bar": False, "warn": False}
    theirs = GroupRidgeCV(
        [0] * 40 + [1] * 20, solver_params=search, fit_intercept=True, cv=KFold(5)
    ).fit(x, y)
    ours = ns.Encoder(ALPHAS, [40, 20], KFold(5), band_weights=candidates).fit(x, y)
    assert_same_weights(ours.coef_, theirs.coef_.T)


def test_bands_beat_the_plain_ridge_whatever_their_units(rng):
    x = rng.standard_normal((900, 124))
    y = np.hstack(
        [
            x[:, 120:] @ rng.standard_normal((4, 20)) / 4,
            x[:, :120] @ rng.standard_normal((120, 20)) / 11,
        ]
    )
    y += rng.standard_normal(y.shape)
    x[:, 120:] *= 1e-3
    banded, plain = (ns.Encoder(bands=bands).fit(x[:400], y[:400]) for bands in ([120, 4], None))
    r, plain_r = (pearson(model.predict(x[400:]), y[400:]) for model in (banded, plain))
    assert r[:20].mean() > plain_r[:20].mean() + 0.3
    assert r[20:].mean() > plain_r[20:].mean() - 0.01


def test_the_default_grid_follows_the_units_and_reports_its_edges(rng):
    x, y = problem(rng)
    y[:, 0], y[:, 1] = x[:, 0], np.linalg.qr(np.c_[np.ones(200), x, y])[0][:, 15]
    model, scaled = ns.Encoder().fit(x, y), ns.Encoder().fit(x * 1e-6, y * 1e-13)
    np.testing.assert_allclose(scaled.alpha_, model.alpha_ * 1e-12)
    assert model.alpha_edge_[[0, 1, 4]].tolist() == [-1, 1, 0]


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "int16", "frame", "big-endian"])
def test_responses_in_any_container_and_any_batch_size_give_the_same_fit(rng, tmp_path, kind):
    x, y = problem(rng, sites=70)
    y = (1000 + 50 * y).round()
    np.save(tmp_path / "y.npy", y.astype(np.float32))
    with h5py.File(tmp_path / "y.h5", "w") as file:
        held = {
            "memmap": np.load(tmp_path / "y.npy", mmap_mode="r"),
            "hdf5": file.create_dataset("y", data=y),
            "int16": y.astype(np.int16),
            "frame": pd.DataFrame(y),
            "big-endian": y.astype(">f4"),
        }[kind]
        assert_same_weights(
            ns.Encoder(memory=1e-4).fit(x, held).coef_, ns.Encoder().fit(x, y).coef_
        )


def test_constant_and_missing_sites_do_not_touch_the_others(rng):
    x, y = problem(rng)
    expected = ns.Encoder(shared_alpha=True).fit(x, y[:, 3:]).coef_
    y[:, 0], y[7, 1], y[9, 2] = 1234.567, np.nan, np.inf
    model = ns.Encoder(shared_alpha=True).fit(x, y)
    assert_same_weights(model.coef_[3:], expected)
    assert np.isnan(model.coef_[1:3]).all()
    assert (model.predict(x)[:, 0] == 1234.567).all()


def test_repeats_of_a_word_do_not_choose_each_others_alpha(rng):
    word = np.tile(np.arange(30), 6)
    x = rng.standard_normal((30, 50))[word]
    y = rng.standard_normal((30, 40))[word] + 0.3 * rng.standard_normal((180, 40))
    by_run = ns.Encoder(ALPHAS).fit(x + rng.normal(0, 1e-6, x.shape), y, groups=runs(6, 30))
    by_word = ns.Encoder(ALPHAS).fit(x, y, groups=runs(6, 30), stimuli=word)
    assert np.median(by_run.alpha_) <= 10
    assert np.median(by_word.alpha_) >= 1000


def test_a_group_splitter_gets_the_runs(rng):
    x, y = ar1(rng, 200, 5), ar1(rng, 200, 20)
    expected = ns.Encoder(ALPHAS).fit(x, y, runs(4, 50)).alpha_
    np.testing.assert_array_equal(
        ns.Encoder(ALPHAS, cv=GroupKFold(4)).fit(x, y, runs(4, 50)).alpha_, expected
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bands": [5, 5]}, "add up to X's 12"),
        ({"alphas": [-1]}, "not negative"),
        ({"alphas": []}, "finite"),
        ({"cv": 1}, "at least 2 folds"),
        ({"device": "gpu"}, "'auto', 'cpu', 'cuda'"),
        ({"bands": [6, 6], "band_weights": [[0, 0]]}, "not all zero"),
        ({"cv": [([0, 1], [1, 2])]}, "none of them twice"),
    ],
)
def test_wrong_settings_are_named(rng, settings, message):
    with pytest.raises(ValueError, match=message):
        ns.Encoder(**settings).fit(*problem(rng))
