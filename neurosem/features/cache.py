"""Computed features, kept on disk under a hash of everything that they depend on."""

import hashlib
import json
import logging
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from neurosem.features.embedding import Vectors
from neurosem.io.files import cache_folder, replacing

logger = logging.getLogger(__name__)

_RECIPES = 1  # raise this when any cached feature is computed differently


def digest(*parts: object) -> str:
    """The SHA-256 of some plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cached(compute: Callable[[], Vectors], *key: object) -> Vectors:
    """The stored result for ``key``, or else ``compute()``, which is then stored.

    Files appear whole or not at all, so processes can share the folder without locks.
    """
    folder = cache_folder()
    path = folder / "features" / f"{digest(_RECIPES, *key)}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    vectors = compute()
    try:
        with replacing(path) as draft:
            np.save(draft, vectors)
    except OSError as error:
        logger.warning("Features are not cached in %s: %s", folder, error.strerror)
    return vectors
