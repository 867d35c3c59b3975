import os
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each take all cores slow each other down
    os.environ["OMP_NUM_THREADS"] = "1"

if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 10**6:  # more overflows in the hub's client
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(10**6)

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


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `neurosem demo` wrote, and what it printed."""
    from neurosem.app.cli import main

    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as printed:
        patch.setenv("NEUROSEM_CACHE", str(tmp_path_factory.mktemp("cache")))
        assert main(["demo", str(folder)]) == 0
    return folder, printed.getvalue()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
