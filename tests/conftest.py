from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[2] / "shared/data"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public datasets in ../shared/data")
    return SHARED


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test has an empty feature cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NEUROSEM_CACHE", str(folder))
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)
