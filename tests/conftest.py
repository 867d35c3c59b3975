from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[2] / "shared/data"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public datasets in ../shared/data")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)
