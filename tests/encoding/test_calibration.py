"""The quick version of benchmarks/calibration.py."""

import numpy as np
import pytest

from benchmarks.calibration import CASES

QUICK = [
    "runs-1",
    "runs-50",
    "one-4",
    "one-300",
    "test-set",
    "memory",
    "drift",
    "repeats",
    "many-words",
    "four-bands",
    "gain",
    "difference",
]


@pytest.mark.parametrize("name", QUICK)
def test_noise_passes_at_the_nominal_rate_and_signal_is_found(name):
    case, rng = CASES[name], np.random.default_rng(1)
    true = np.arange(4000) % 4 == 0
    result = case.pipeline(rng, true * case.strength)
    found = result.q <= 0.05
    assert 0.01 <= (result.p[~true] <= 0.05).mean() <= 0.06
    assert found[~true].sum() <= 0.06 * found.sum()
    assert found[true].mean() > 0.3
