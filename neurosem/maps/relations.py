"""Maps of word relations (thesis 6.3.3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from neurosem.core.flips import flip_test
from neurosem.data.errors import InputError
from neurosem.maps.tuning import ModelSource, Scope, TestedMaps, Tuning, check_test

FLIPS = 100_000


@dataclass(frozen=True, eq=False)
class RelationMaps(TestedMaps):
    """Tested maps of relations. ``counts`` has how many of each one's pairs were known."""

    counts: pd.DataFrame


def relation_maps(
    model: ModelSource,
    relations: Mapping[str, Sequence[Sequence[str]]],
    *,
    test: Literal["weights", "thesis"] = "weights",
    **scope: Unpack[Scope],
) -> RelationMaps:
    """Map each relation: the mean, over its pairs, of the first word minus the second.

    Parameters
    ----------
    model : Model or path
    relations : dict
        Each name's pairs of words, such as `read_relations` gives.
    test : {"weights", "thesis"}
        ``"thesis"`` flips the pairs 100,000 times. It treats the weights as exact, and so finds
        relations in weights fitted to noise.
    **scope
        ``band``, ``source`` and ``threshold``; see `Scope`.
    """
    check_test(test)
    if not relations or any(
        isinstance(pair, str) or len(pair) != 2 for pairs in relations.values() for pair in pairs
    ):
        raise InputError(
            'Give relations as a name and its pairs, such as {"part": [("hand", "finger")]}.'
        )
    tuning, differences = Tuning(model, **scope), []
    for name, pairs in relations.items():
        known = [word for pair in pairs if tuning.embedding.known(pair).all() for word in pair]
        vectors = tuning.vectors(known, f"a whole pair of {name}")
        differences.append(vectors[::2] - vectors[1::2])
    contrasts = np.array([each.mean(axis=0) for each in differences])
    if test == "thesis":
        seed = tuning.model.summary["method"]["seed"]
        p = np.array([flip_test(each, tuning.weights, FLIPS, seed) for each in differences])
    else:
        p = tuning.p_values(contrasts)
    counts = {
        "pairs": [len(each) for each in relations.values()],
        "known": [len(each) for each in differences],
    }
    table = pd.DataFrame(counts, pd.Index(list(relations), name="relation"))
    return RelationMaps(**vars(tuning.tested(list(relations), contrasts, p, test)), counts=table)
