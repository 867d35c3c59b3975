import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor

from neurosem.data.events import Events
from neurosem.features.design import Features
from neurosem.features.sources import load_band
from neurosem.features.timing import Signal, Timing


def signal(onset, duration, weighting="word", values=None):
    onset = np.array(onset, float)
    values = np.ones((len(onset), 1)) if values is None else values
    return Signal(onset, np.broadcast_to(duration, onset.shape).astype(float), values, weighting)


@pytest.mark.parametrize("tr", [0.72, 2.0])
def test_the_hrf_route_equals_nilearn(rng, tr):
    onset, duration, amplitude = (
        np.sort(rng.uniform(-10, 190, 80)),
        rng.uniform(0.2, 3, 80),
        rng.standard_normal(80),
    )
    times = tr * np.arange(200 // tr)
    ours = Timing().align(signal(onset, duration, values=amplitude[:, None]), times, tr)[:, 0]
    theirs = compute_regressor((onset, duration, amplitude), "spm", times, oversampling=200)[0][
        :, 0
    ]
    np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())


def test_delays_count_words_from_before_the_first_sample_and_none_from_silence():
    words = signal([-3.5, -0.1, 0, 1.9, 2, 5], 0.3)
    x = Timing((0, 2, 4)).align(words, 2.0 * np.arange(5), 2)
    assert x.T.tolist() == [[2, 1, 1, 0, 0], [1, 2, 1, 1, 0], [1, 1, 2, 1, 1]]


def test_a_block_fills_its_samples():
    x = Timing((0,)).align(signal([3], 6, "time"), 2.0 * np.arange(6), 2)
    assert x[:, 0].tolist() == [0, 0.5, 1, 1, 0.5, 0]


@pytest.mark.parametrize("timing", [Timing(), Timing((2,)), Timing((2,), "lanczos")])
@pytest.mark.parametrize("weighting", ["word", "count", "time"])
@pytest.mark.parametrize("duration", [0, np.nan])
def test_an_event_without_a_duration_still_has_an_effect(timing, weighting, duration):
    assert timing.align(signal([10], duration, weighting), 2.0 * np.arange(20), 2).max() > 0.01


def test_lanczos_is_the_windowed_sinc_between_middles(rng):
    onset, values = np.sort(rng.uniform(0, 60, 100)), rng.standard_normal((100, 3))
    t = (2.0 * np.arange(30)[:, None] + 1 - 4 - (onset + 0.15)) / 2
    kernel = 3 * np.sin(np.pi * t) * np.sin(np.pi * t / 3) / (np.pi * t) ** 2 * (abs(t) < 3)
    ours = Timing((4,), "lanczos").align(signal(onset, 0.3, values=values), 2.0 * np.arange(30), 2)
    np.testing.assert_allclose(ours, kernel @ values, atol=1e-9)


def test_a_column_of_labels_has_the_same_dimensions_in_every_run():
    runs = [
        Events(pd.DataFrame({"onset": [0.0, 2], "duration": 2.0, "trial_type": labels}))
        for labels in (["b", "c"], ["a", "b"])
    ]
    features = Features([load_band({"source": "column:trial_type"}, runs)], Timing((0,)))
    designs = [features.design(events, np.array([0.0, 2]), 2)[0].tolist() for events in runs]
    assert designs == [[[0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0]]]


def test_a_typing_error_does_not_turn_numbers_into_labels():
    events = Events(
        pd.DataFrame({"onset": [0, 1, 2], "duration": 1, "loudness": ["1.5", "2.5", "3.O"]})
    )
    with pytest.raises(ValueError, match=r"'3\.O'"):
        load_band({"source": "column:loudness"}, [events])


def test_glover_and_its_derivative_equal_nilearn(rng):
    onset, times = np.sort(rng.uniform(0, 150, 30)), 2.0 * np.arange(100)
    ours = Timing(hrf="glover+derivative").align(signal(onset, 1), times, 2)
    theirs = compute_regressor(
        (onset, np.ones(30), np.ones(30)), "glover + derivative", times, oversampling=200
    )[0]
    np.testing.assert_allclose(ours[:, 0], theirs[:, 0], atol=0.02)
    slope = ours[:, 1] - ours[:, 0] * (ours[:, 0] @ ours[:, 1]) / (
        ours[:, 0] @ ours[:, 0]
    )  # as nilearn does
    np.testing.assert_allclose(slope, theirs[:, 1], atol=0.01)


def test_continuous_features_are_not_aliased():
    time, starts = np.arange(0, 300, 0.01), 2.0 * np.arange(10, 140)
    waves = np.sin(2 * np.pi * np.outer(time + 0.005, [0.05, 0.7]))
    slow, fast = Timing((0,)).align(signal(time, 0.01, "continuous", waves), starts, 2).T
    np.testing.assert_allclose(slow, np.sin(2 * np.pi * 0.05 * (starts + 1)), atol=0.02)
    assert np.abs(fast).max() < 0.005  # the mean over each sample would leave 0.2


def test_baselines_count_words_letters_and_phonemes():
    table = pd.DataFrame(
        {
            "onset": [0.0, 0, 1, 3],
            "duration": 0.2,
            "word": ["Oh,", None, "dear", "me"],
            "phoneme": [None, "o", None, None],
        }
    )
    bands = [
        load_band({"source": name})
        for name in ("word-rate", "word-length", "phoneme-rate", "position")
    ]
    *counts, position = Features(bands, Timing((0,))).design(Events(table), np.array([0.0, 2]), 2)
    assert np.hstack(counts).tolist() == [[2, 6, 1], [1, 2, 0]]
    assert position[1, 0] == pytest.approx(np.exp(-0.3))
