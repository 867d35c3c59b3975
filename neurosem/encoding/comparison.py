"""Paired comparisons of models on the same folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from neurosem.data.errors import InputError
from neurosem.encoding.effects import Effect, Regions
from neurosem.encoding.evaluation import Method
from neurosem.encoding.inputs import as_design, as_responses
from neurosem.encoding.predictors import predictor
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.survey import Contrast, Survey


@dataclass(frozen=True, eq=False)
class Comparison:
    """Several models' scores, and their paired differences.

    Attributes
    ----------
    scores : each model's r, with its one-sided test.
    differences : for each pair (a, b) in the given order, a's r minus b's, tested two-sided.
    """

    scores: Mapping[str, Effect]
    differences: Mapping[tuple[str, str], Effect]
    method: Method

    def by_region(self) -> pd.DataFrame:
        """The differences averaged over each region, one row for each pair and region."""
        tables = {
            pair: each.regions
            for pair, each in self.differences.items()
            if each.regions is not None
        }
        if not tables:
            raise InputError("Give `regions` to compare() for a table by region.")
        return pd.concat(tables, names=["model", "other"])


def compare(
    model: Any,
    designs: Mapping[str, Any],
    Y: Any,
    *,
    regions: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Score two or more feature spaces on the same folds, and test each pair's difference.

    Parameters
    ----------
    model : Encoder, or any himalaya or scikit-learn estimator
    designs : dict
        Each name's X (samples, features), or an (estimator, X) pair that replaces ``model``.
    Y : (samples, sites)
    regions : (sites,), optional
        A label for each site, to test regions' means too. Missing labels are in no region.
    **options
        As for `evaluate`.
    """
    if not isinstance(designs, Mapping) or len(designs) < 2:
        raise InputError('Give at least two designs by name, such as {"glove": X1, "bert": X2}.')
    responses = as_responses(Y)
    pairs = {
        name: each if isinstance(each, tuple) else (model, each) for name, each in designs.items()
    }
    xs = {name: as_design(x, responses.shape[0]) for name, (_, x) in pairs.items()}
    study = Study(model, max(xs.values(), key=lambda x: x.shape[1]), Settings(**options))
    predictors = {
        name: predictor(pairs[name][0], x, study, share=len(xs)) for name, x in xs.items()
    }
    contrasts: list[Contrast[str]] = [*combinations(xs, 2), *((name,) for name in xs)]
    survey = Survey(
        study,
        responses,
        predictors,
        contrasts,
        two_sided=True,
        regions=Regions.of(regions, responses.shape[1]),
    )
    effects = survey.run()
    differences = {pair: effects[pair] for pair in combinations(xs, 2)}
    return Comparison({name: effects[name,] for name in xs}, differences, Method.of(study, survey))
