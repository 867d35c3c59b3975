import numpy as np
import pytest
from himalaya.ridge import RidgeCV
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import neurosem as ns
from tests.arrays import ar1, held_out_errors, pearson, problem, ridge, runs

ALPHAS = np.logspace(0, 4, 5)
QUICK = {"tr": 2.0, "permutations": 2000}


@pytest.mark.parametrize("p", [10, 300])
@pytest.mark.parametrize("n_runs", [1, 5])
def test_nested_scores_equal_a_brute_force_refit(rng, p, n_runs):
    x, y = problem(rng, 350, p)
    y = 5000 + 30 * y
    groups = runs(n_runs, 350 // n_runs)
    result = ns.evaluate(ns.Encoder(ALPHAS), x, y, groups=groups, tr=2.0, permutations=0)
    assert len(result.folds) == 5
    for outer, r in zip(result.folds, result.fold_r, strict=True):
        inner = [
            (np.intersect1d(outer.train, f.train), f.test) for f in result.folds if f is not outer
        ]
        alpha = ALPHAS[held_out_errors(x, y, inner, ALPHAS).argmin(axis=0)]
        prediction = ridge(x[outer.train], y[outer.train], alpha).predict(x[outer.test])
        np.testing.assert_allclose(r, pearson(prediction, y[outer.test]), atol=1e-4)
    np.testing.assert_allclose(result.r, result.fold_r.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(
        result.model.coef_, ridge(x, y, result.model.alpha_).coef_, atol=1e-3
    )


def test_a_test_set_is_scored_by_a_model_that_never_saw_it(rng):
    x, y = problem(rng, 400)
    groups = runs(4, 100)
    result = ns.evaluate(ns.Encoder(), x, y, groups=groups, test=groups == 1, **QUICK)
    alone = ns.Encoder().fit(x[groups != 1], y[groups != 1], groups[groups != 1])
    np.testing.assert_allclose(result.r, pearson(alone.predict(x[100:200]), y[100:200]), atol=1e-4)
    np.testing.assert_allclose(result.model.coef_, alone.coef_, atol=1e-5)
    assert result.method.protocol == "test set"
    assert result.method.widening < 1.1


@pytest.mark.parametrize("other", [Ridge(10.0), RidgeCV([10.0], fit_intercept=True)])
def test_other_estimators_stand_in(rng, other):
    x, y = problem(rng, 300)
    y[3, 0] = np.nan
    ours, theirs = (
        ns.evaluate(m, x, y, groups=runs(3, 100), **QUICK) for m in (ns.Encoder(10.0), other)
    )
    np.testing.assert_allclose(theirs.r, ours.r, atol=1e-4)
    assert (theirs.q[4:] < 0.01).all()


def test_results_do_not_depend_on_the_batches(rng):
    x, y = problem(rng, 300, sites=60, noise=4)
    one, many = (
        ns.evaluate(ns.Encoder(bands=[8, 4], memory=memory), x, y, groups=runs(3, 100), **QUICK)
        for memory in (None, 3e-4)
    )
    for name in ("r", "p", "q", "p_family"):
        np.testing.assert_allclose(getattr(many, name), getattr(one, name), atol=2e-3)


def test_a_single_run_gets_long_folds_with_a_gap(rng):
    x, y = ar1(rng, 362, 40, 0.9), ar1(rng, 362, 300, 0.9)
    result = ns.evaluate(ns.Encoder(1.0), x, y, **QUICK)
    assert [len(fold.test) for fold in result.folds] == [73, 73, 72, 72, 72]
    assert all(np.abs(fold.train[:, None] - fold.test).min() > 10 for fold in result.folds)
    assert result.r.mean() < 0.03
    shuffled = ns.evaluate(
        ns.Encoder(1.0, cv=KFold(5, shuffle=True, random_state=0)), x, y, **QUICK
    )
    assert shuffled.r.mean() > 0.5
    assert "shuffle" in shuffled.method.notes[0]


def test_a_repeated_story_is_recognised_and_held_out_whole(rng):
    story = np.r_[0:300, 0:99]  # the repeat is a volume short
    x, y = rng.standard_normal((300, 150))[story], rng.standard_normal((300, 100))[story]
    groups = runs(4, 100)[:-1]
    result = ns.evaluate(ns.Encoder(1.0), x, y, groups=groups, **QUICK)
    assert len(result.folds) == 3
    assert abs(result.r.mean()) < 0.03
    with pytest.raises(ns.InputError, match="training rows present too"):
        ns.evaluate(ns.Encoder(), x, y, groups=groups, test=groups == 3, **QUICK)


@pytest.mark.parametrize("labelled", [True, False])
def test_random_word_vectors_score_nothing_and_true_ones_are_found(rng, labelled):
    word = rng.permutation(runs(36, 5))
    vectors = rng.standard_normal((36, 4))
    means = np.hstack([vectors, rng.standard_normal((36, 150))])
    y = means[word] + 0.5 * rng.standard_normal((180, 154))
    result = ns.evaluate(ns.Encoder(), vectors[word], y, stimuli=word if labelled else None)
    assert (result.method.test, result.method.permutations) == ("relabelling", 1000)
    assert min(len(set(word[fold.test])) for fold in result.folds) >= 5
    assert (result.p[:4] == 1 / 1001).all()
    assert abs(result.r[4:].mean()) < 0.06
    assert (result.p[4:] <= 0.05).mean() < 0.09


def test_a_few_conditions_are_held_out_by_run(rng):
    x = np.eye(8)[rng.integers(8, size=240)]
    result = ns.evaluate(
        ns.Encoder(),
        x,
        x + 0.3 * rng.standard_normal(x.shape),
        groups=runs(6, 40),
        permutations=999,
    )
    assert len(result.folds) == 6
    assert (result.q < 0.01).all()


def test_r_is_taken_within_folds_so_run_means_do_not_count(rng):
    groups = runs(6, 60)
    x = groups[:, None] + rng.standard_normal((360, 2))
    y = 10 * groups[:, None] + rng.standard_normal((360, 100))
    assert abs(ns.evaluate(ns.Encoder(), x, y, groups=groups, **QUICK).r.mean()) < 0.03


def test_many_stimuli_are_packed_into_ten_folds(rng):
    groups = runs(84, 12)
    result = ns.evaluate(ns.Encoder(), *problem(rng, len(groups)), groups=groups, **QUICK)
    assert sorted(len(set(groups[fold.test])) for fold in result.folds) == [8] * 6 + [9] * 4
    assert result.q[-1] < 0.01  # though each is too short for two blocks


def test_constant_and_missing_sites_are_nan_and_outside_fdr(rng):
    x, y = problem(rng, 300, noise=5)
    clean = ns.evaluate(ns.Encoder(), x, y[:, 2:], **QUICK)
    y[:, 0], y[5, 1] = 7.1, np.nan
    result = ns.evaluate(ns.Encoder(), x, y, **QUICK)
    assert np.isnan([result.r[:2], result.p[:2], result.q[:2], result.p_family[:2]]).all()
    np.testing.assert_allclose(result.q[2:], clean.q, atol=2e-3)


def test_a_prediction_without_variance_scores_zero(rng):
    result = ns.evaluate(
        ns.Encoder(), np.full((200, 2), 0.1), rng.standard_normal((200, 3)), **QUICK
    )
    assert (result.r == 0).all()
    assert (result.p == 1).all()


def test_too_few_blocks_are_reported_or_refused(rng):
    x, y = problem(rng, 130)
    result = ns.evaluate(
        ns.Encoder(), x, y, groups=np.arange(130) >= 100, test=np.arange(130) >= 100, **QUICK
    )
    assert "No site can pass FDR" in result.method.notes[0]
    with pytest.raises(ns.InputError, match="two blocks"):
        ns.evaluate(ns.Encoder(), x, y, tr=0.1)


def test_the_gain_is_found_only_beyond_the_baseline(rng):
    rate, meaning = rng.standard_normal((600, 1)), rng.standard_normal((600, 5))
    y = np.c_[rate, rate + meaning[:, :1]] + rng.standard_normal((600, 2))
    result = ns.evaluate(ns.Encoder(bands=[1, 5]), np.c_[rate, meaning], y, baseline=rate, **QUICK)
    np.testing.assert_allclose(result.baseline_r, np.sqrt([1 / 2, 1 / 3]), atol=0.05)
    np.testing.assert_allclose(result.gain.value, result.r - result.baseline_r, atol=1e-6)
    assert (result.q < 0.01).all()
    assert (result.gain.q < 0.05).tolist() == [False, True]


@pytest.mark.parametrize("separate", [True, False])
def test_intervals_cover_the_true_correlation(rng, separate):
    x = ar1(rng, 1600, 1)
    y = x / 2 + ar1(rng, 1600, 400)
    test = np.arange(1600) < 800 if separate else None
    low, high = ns.evaluate(
        ns.Encoder(), x, y, tr=2.0, test=test, permutations=0, confidence=0.9
    ).interval
    assert 0.85 < ((low < 5**-0.5) & (high > 5**-0.5)).mean() < (0.96 if separate else 0.999)


def test_by_is_stricter_than_bh_and_family_wise_p_is_above_p(rng):
    x, y = problem(rng, 300, sites=50, noise=4)
    bh, by = (ns.evaluate(ns.Encoder(), x, y, fdr=method, **QUICK) for method in ("bh", "by"))
    np.testing.assert_allclose(by.q, (bh.q * (1 / np.arange(1, 51)).sum()).clip(max=1))
    assert (bh.p_family >= bh.p).all()
    assert 0 < (bh.p_family <= 0.05).sum() < (bh.q <= 0.05).sum()


def test_the_thesis_protocol_is_section_6_3_2_and_says_so(rng):
    x, y = problem(rng, 400, 30, 20)
    lambdas = np.logspace(-3, 1, 5)
    result = ns.evaluate(ns.Encoder(lambdas, protocol="thesis"), x, y, **QUICK)
    r = np.mean(
        [
            [pearson(ridge(x[a], y[a], lam * len(a)).predict(x[b]), y[b]) for lam in lambdas]
            for a, b in KFold(10).split(x)
        ],
        axis=0,
    )
    np.testing.assert_allclose(result.r, r.max(axis=0), atol=1e-5)
    np.testing.assert_allclose(
        result.model.coef_, ridge(x, y, 400 * result.model.alpha_).coef_, atol=1e-5
    )
    assert (result.method.protocol, result.method.widening) == ("thesis", 1)


def test_choosing_alpha_on_the_scored_folds_flatters_noise(rng):
    x, y = rng.standard_normal((300, 60)) / np.arange(1, 61), rng.standard_normal((300, 1500))
    nested, thesis = (
        ns.evaluate(ns.Encoder(protocol=name), x, y, tr=2.0, permutations=0).r.mean()
        for name in ("nested", "thesis")
    )
    assert abs(nested) < 0.01 < 0.03 < thesis


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "200 labels"),
        ({"tr": 0}, "above 0"),
        ({"test": np.arange(50)}, "booleans"),
        ({"fdr": "holm"}, "'bh' or 'by'"),
        ({"confidence": 95}, "such as 0.95"),
        ({"stimuli": runs(4, 50)}, "give tr"),
    ],
)
def test_wrong_options_are_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        ns.evaluate(ns.Encoder(), *problem(rng), **options)


def test_pca_is_fitted_on_each_folds_training_rows_alone(rng):
    x, y = problem(rng, 300, 14)
    x[:100, :3] *= 5  # the first fold would pull the axes its way
    result = ns.evaluate(
        ns.Encoder(5.0, pca=3, n_delays=2), x, y, groups=runs(3, 100), tr=2.0, permutations=0
    )

    def reduced(rows):
        centred = x[rows] - x[rows].mean(axis=0)
        return (x.reshape(-1, 7) @ PCA(3).fit(centred.reshape(-1, 7)).components_.T).reshape(300, 6)

    for fold, r in zip(result.folds, result.fold_r, strict=True):
        z = reduced(fold.train)
        np.testing.assert_allclose(
            r,
            pearson(ridge(z[fold.train], y[fold.train], 5).predict(z[fold.test]), y[fold.test]),
            atol=1e-4,
        )
    z = reduced(np.arange(300))
    np.testing.assert_allclose(result.model.predict(x), ridge(z, y, 5).predict(z), atol=1e-4)
