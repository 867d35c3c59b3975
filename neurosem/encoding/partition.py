"""How much variance a band explains by itself, and how much the others explain too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from torch import Tensor

from neurosem.core.multiple import fdr
from neurosem.core.permutation import BlockNull
from neurosem.data.errors import InputError
from neurosem.encoding.effects import Effect, Tally, Values
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.evaluation import Method
from neurosem.encoding.inputs import as_design, as_responses
from neurosem.encoding.predictors import predictor
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.survey import Contrast, Scored, Survey

type Bands = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Partition:
    """Explained variance, as the square of held-out r, or zero where r is negative.

    Attributes
    ----------
    total : of all bands together.
    alone : of each band by itself.
    unique : what is lost without the band.
    shared : ``alone - unique``: what the band and the other bands both explain.
    """

    total: Effect
    alone: Mapping[str, Effect]
    unique: Mapping[str, Effect]
    shared: Mapping[str, Effect]
    method: Method


def partition(
    model: Encoder, bands: Mapping[str, ArrayLike], Y: Any, **options: Unpack[Options]
) -> Partition:
    """Split the variance that some bands explain into each band's unique and shared part.

    Every subset that is needed is a banded fit of its own, on the same folds. All tests are
    one-sided. Shared variance is significant only where the band and the rest both are too.

    Parameters
    ----------
    model : Encoder
        Its ``bands`` and ``band_weights`` are replaced.
    bands : dict
        Each name's X (samples, features).
    Y : (samples, sites)
    **options
        As for `evaluate`.
    """
    if not isinstance(model, Encoder) or not isinstance(bands, Mapping) or len(bands) < 2:
        raise InputError(
            'Give an Encoder and at least two bands by name, such as {"rate": X1, "glove": X2}.'
        )
    responses = as_responses(Y)
    xs = {name: as_design(x, responses.shape[0]) for name, x in bands.items()}
    study = Study(model, np.hstack(list(xs.values())), Settings(**options))
    if not (model.pca is None or isinstance(model.pca, int)):
        raise InputError("In a partition, pca must be one count for all bands.")
    full = tuple(xs)
    rest = {name: tuple(other for other in full if other != name) for name in full}
    subsets: list[Bands] = list(dict.fromkeys([full, *((name,) for name in full), *rest.values()]))
    predictors = {
        subset: predictor(
            clone(model).set_params(
                bands=[xs[name].shape[1] for name in subset], band_weights=None
            ),
            np.hstack([xs[name] for name in subset]),
            study,
            share=len(subsets),
        )
        for subset in subsets
    }
    contrasts: list[Contrast[Bands]] = [
        *((subset,) for subset in subsets),
        *((full, each) for each in rest.values()),
    ]
    survey = Survey(study, responses, predictors, contrasts)
    widening = replace(survey.tallies[full,].widening, folds=1)  # its null has signal in both
    overlaps = {name: Tally(study, survey.null, widening, responses.shape[1]) for name in full}
    for scored in survey:
        for name, tally in overlaps.items():
            tally.add(
                scored.batch.sites,
                scored.batch.usable,
                *_overlap(scored, survey.null, (name,), rest[name], full),
            )

    effects = survey.effects()
    explained = {
        subset: replace(effects[subset,], value=_squared(effects[subset,].value))
        for subset in subsets
    }
    unique = {
        name: replace(
            effects[full, rest[name]], value=explained[full].value - explained[rest[name]].value
        )
        for name in full
    }
    shared = {
        name: _all_of(overlaps[name].effect(), explained[name,], explained[rest[name]], study)
        for name in full
    }
    return Partition(
        explained[full],
        {name: explained[name,] for name in full},
        unique,
        shared,
        Method.of(study, survey),
    )


def _squared(r: Values) -> Values:
    return r.clip(0) ** 2


def _overlap(scored: Scored[Bands], null: BlockNull, *subsets: Bands) -> tuple[Tensor, Tensor]:
    """The shared variance of two subsets within a third, and the block table that tests it.

    With predictions a, b and f scaled by their r, and data z, it is
    ``2 a.b + (a + b - f).(2z - a - b - f)``: two sums of products, permuted alike.
    """
    r = [scored.r[subset].mean(0).clamp(min=0) for subset in subsets]
    a, b, f = (
        [fold * size for fold in scored.predictions[subset]]
        for subset, size in zip(subsets, r, strict=True)
    )
    excess = [ak + bk - fk for ak, bk, fk in zip(a, b, f, strict=True)]
    misfit = [2 * z - ak - bk - fk for z, ak, bk, fk in zip(scored.data, a, b, f, strict=True)]
    return r[0] ** 2 + r[1] ** 2 - r[2] ** 2, null.table(excess, misfit).add_(
        null.table(a, b), alpha=2
    )


def _all_of(effect: Effect, one: Effect, other: Effect, study: Study) -> Effect:
    """``effect``, significant only where the two others are as well."""
    p = np.maximum.reduce([effect.p, one.p, other.p])
    family = np.maximum.reduce([effect.p_family, one.p_family, other.p_family])
    return Effect(effect.value, p, fdr(p, study.settings.fdr), family)
