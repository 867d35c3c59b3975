"""Word-by-word trials, on simulated responses."""

import numpy as np
import pytest
from nilearn.glm.first_level import compute_regressor
from scipy import stats
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import scale

import neurosem as ns
from tests.arrays import ridge

WORDS = np.tile(np.arange(36), 6)


def subject(rng, vectors, gain=1.0, sites=30):
    signal = vectors @ rng.standard_normal((vectors.shape[1], sites)) / np.sqrt(vectors.shape[1])
    return gain * signal[WORDS] + rng.standard_normal((len(WORDS), sites))


def test_a_trials_glm_is_least_squares_beside_the_other_trials(rng):
    onsets, times, y = 10 + 7.3 * np.arange(12), 1.0 * np.arange(120), rng.normal(size=(120, 3))
    each = np.hstack([compute_regressor(np.c_[[t, 1, 1]], "spm", times)[0] for t in onsets])
    designs = [np.c_[own, each.sum(1) - own, times, times**0] for own in each.T]
    expected = np.array([np.linalg.lstsq(x, y)[0][0] for x in designs])
    ours = ns.trial_responses(y, onsets, tr=1, durations=1)
    assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] > 0.999


def test_a_window_is_a_mean_and_a_trial_past_the_end_is_missing(rng):
    y = rng.standard_normal((50, 2))
    plain = y - np.vander(np.arange(50), 2) @ np.polyfit(np.arange(50), y, 1)
    ours = ns.trial_responses(y, [10, 200], tr=2, method="window")
    np.testing.assert_allclose(ours[0], plain[7:9].mean(axis=0))
    assert np.isnan(ours[1]).all()


def test_random_vectors_score_zero_except_by_the_papers_protocol(rng):
    true = rng.standard_normal((36, 5))
    y = subject(rng, true, sites=100)
    models = {"true": true[WORDS]} | {f"r{k}": rng.normal(size=(36, 300))[WORDS] for k in range(6)}
    ours = ns.score_trials(models, y, WORDS, permutations=19).table
    assert ours["score"][0] > 0.6
    assert abs(ours["score"][1:].mean()) < 0.08
    papers = ns.score_trials(models, y, WORDS, protocol="mei", categories=WORDS % 2).table
    assert (papers["score"][1:] > papers["chance"][1:].max() + 0.02).all()


def test_the_papers_protocol_is_scikit_learns_loop(rng):
    x = rng.standard_normal((36, 50))
    y, x = subject(rng, x, 2, 8), scale(x[WORDS])
    splits = StratifiedShuffleSplit(100, test_size=0.2, random_state=0).split(x, WORDS % 2)
    r2 = np.mean(
        [
            r2_score(y[b], ridge(x[a], y[a], 100 * len(a)).predict(x[b]), multioutput="raw_values")
            for a, b in splits
        ],
        axis=0,
    )
    ours = ns.score_trials({"m": x}, y, WORDS, protocol="mei", categories=WORDS % 2)
    np.testing.assert_allclose(ours.sites["all", "m"].value, r2, atol=1e-5)
    assert ours.table["score"][0] == pytest.approx(
        r2[r2 > 0].mean() if r2.max() > 0 else 0, abs=1e-5
    )


def test_the_group_finds_the_planted_lead_and_not_one_between_random_models(rng):
    seen, others = rng.standard_normal((36, 5)), rng.standard_normal((3, 36, 5))
    models = dict(
        zip(["cnn", "noise", "w1", "w2"], np.array([seen, *others])[:, WORDS], strict=True)
    )
    condition = np.repeat(["read", "think"], 108)
    scores = {
        str(k): ns.score_trials(
            models,
            subject(rng, seen, np.where(condition == "think", 1, 0)[:, None]),
            WORDS,
            conditions=condition,
            permutations=39,
        )
        for k in range(10)
    }
    result = ns.compare_trials(scores, ["cnn", "noise"])
    passing = result.pairs.query("p_bonferroni <= 0.05")
    assert passing[["condition", "model"]].to_numpy().tolist() == [["think", "cnn"]] * 2
    assert result.anova.query("p_bonferroni <= 0.05")["family"].tolist() == ["vision"]
    assert result.conditions["low"][0] > 0

    wide = result.scores.query("condition == 'think'").pivot(
        index="subject", columns="model", values="score"
    )
    anova = result.anova.set_index(["condition", "family"]).loc["think", "word"]
    assert anova["F"] == pytest.approx(stats.ttest_rel(wide["w1"], wide["w2"]).statistic ** 2)


def test_equal_models_do_not_differ(rng):
    x = rng.standard_normal((36, 5))
    scores = {
        name: ns.score_trials(
            {"a": x[WORDS], "b": x[WORDS]}, subject(rng, x), WORDS, permutations=9
        )
        for name in "123"
    }
    assert ns.compare_trials(scores, ["a"]).pairs["p_subjects"].tolist() == [1]


@pytest.mark.parametrize("features", [4, 100])
def test_tabulated_scores_are_those_of_fitting(features, rng):
    x = scale(rng.standard_normal((30, features)))
    y = x[:, :4] @ rng.standard_normal((4, 20)) + rng.standard_normal((30, 20))
    ours = ns.score_trials({"m": x}, y, 10 + np.arange(30), permutations=9).sites["all", "m"].value
    fitted = ns.evaluate(ns.Encoder(), x, y, stimuli=np.arange(30), permutations=0)
    np.testing.assert_allclose(ours, fitted.r, atol=1e-4)
