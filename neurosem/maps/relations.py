"""Maps of word relations (thesis 6.3.3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from neurosem.core.flips import flip_test
from neurosem.data.errors import InputError
from neurosem.features.embedding import known_items
from neurosem.maps.tuning import ModelSource, Scope, TestedMaps, Tuning, check_test, usable_lists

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
    tuning = Tuning(model, **scope)
    everything = [word for pairs in relations.values() for pair in pairs for word in pair]
    words = set(known_items(tuning.embedding, everything))
    known = {name: [p for p in pairs if words >= set(p)] for name, pairs in relations.items()}
    names = usable_lists(known, "whole pair")
    vectors = [
        tuning.vectors([word for pair in known[name] for word in pair], name) for name in names
    ]
    differences = [each[::2] - each[1::2] for each in vectors]
    contrasts = np.array([each.mean(axis=0) for each in differences])
    if test == "thesis":
        seed = tuning.model.summary["method"]["seed"]
        p = np.array([flip_test(each, tuning.weights, FLIPS, seed) for each in differences])
    else:
        p = tuning.p_values(contrasts)
    counts = {
        "pairs": [len(each) for each in relations.values()],
        "known": [len(each) for each in known.values()],
    }
    table = pd.DataFrame(counts, pd.Index(list(relations), name="relation"))
    return RelationMaps(**vars(tuning.tested(names, contrasts, p, test)), counts=table)
