"""The best of several layers or lags, chosen where the reported scores cannot see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from neurosem.core.batches import Batch, Responses
from neurosem.core.scores import correlations, unit_length
from neurosem.data.errors import InputError
from neurosem.encoding.effects import Values
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.evaluation import Method
from neurosem.encoding.inputs import as_design, as_responses
from neurosem.encoding.predictors import RidgePredictor
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.survey import Survey


@dataclass(frozen=True, eq=False)
class Sweep:
    """The tested score of choosing a layer, and every layer's own score.

    Attributes
    ----------
    r, p, q, p_family : (sites,)
        As in `Evaluation`, where each fold is predicted by the layer that its inner folds chose.
        The null is that of the best layer in each permutation.
    layers : the layers' names.
    layer_r : (layers, sites)
        Each layer's held-out r. Its maximum over layers is biased upwards; ``r`` is not.
    best : (sites,)
        The place in ``layers`` that cross-validation on all training rows chose; -1 for no site.
    """

    r: Values
    p: Values
    q: Values
    p_family: Values
    layers: Sequence[Any]
    layer_r: Values
    best: NDArray[np.intp]
    method: Method


def sweep(
    model: Encoder,
    layers: Mapping[Any, ArrayLike] | Sequence[ArrayLike],
    Y: Any,
    **options: Unpack[Options],
) -> Sweep:
    """Score several designs, such as a network's layers, and let each site choose in the inner loop.

    Parameters
    ----------
    model : Encoder
    layers : dict or list
        Each layer's X (samples, features).
    Y : (samples, sites)
    **options
        As for `evaluate`.
    """
    named = dict(layers if isinstance(layers, Mapping) else enumerate(layers))
    if not isinstance(model, Encoder) or not named:
        raise InputError("A sweep needs an Encoder and at least one layer.")
    responses = as_responses(Y)
    xs = [as_design(x, responses.shape[0]) for x in named.values()]
    study = Study(model, xs[0], Settings(**options))
    chooser = _BestLayer(
        [RidgePredictor(model, x, study, True, len(xs), always_score=True) for x in xs], study
    )
    survey = Survey(study, responses, {"best": chooser}, [("best",)])
    null, n_sites = survey.null, responses.shape[1]
    tally, layer_r = survey.tallies["best",], np.empty((len(xs), n_sites))
    best = np.empty(n_sites, np.intp)
    floats = survey.floats_per_site + 2 * len(xs) * null.table_rows
    for batch in study.batches(responses, floats, "Fitting and testing"):
        data, (chosen, each_layer, winner) = study.observed(batch), chooser.choose(batch)
        r = torch.stack([correlations(each, data).mean(0) for each in [chosen, *each_layer]])
        layer_r[:, batch.sites] = batch.where_usable(r[1:])
        best[batch.sites] = batch.where_usable(winner, -1)
        rivals = [null.table(each, data) for each in each_layer] if len(study.folds) > 1 else []
        tally.add(batch.sites, batch.usable, r[0], null.table(chosen, data), rivals)
    score = tally.effect()
    return Sweep(
        score.value,
        score.p,
        score.q,
        score.p_family,
        list(named),
        layer_r,
        best,
        Method.of(study, survey),
    )


class _BestLayer:
    """Predicts each fold and site by the layer with the least loss in that fold's inner folds."""

    def __init__(self, layers: Sequence[RidgePredictor], study: Study) -> None:
        self._layers, self._n_folds = layers, len(study.folds)
        self.floats_per_site = max(layer.floats_per_site for layer in layers) + len(layers) * len(
            study.samples
        )
        self.rank, self.bands = max(layer.rank for layer in layers), layers[0].bands

    def prepare(self, responses: Responses) -> None:
        for layer in self._layers:
            layer.settle(responses)

    def predict(self, batch: Batch) -> list[Tensor]:
        return self.choose(batch)[0]

    def choose(self, batch: Batch) -> tuple[list[Tensor], list[list[Tensor]], Tensor]:
        """The chosen predictions, every layer's, and the layer chosen on all training rows."""
        predictions, losses = [], []
        for layer in self._layers:
            solved = layer.planned.on(batch)
            predictions.append([unit_length(solved.predict(fold)) for fold in range(self._n_folds)])
            losses.append(solved.losses())
        winners = torch.stack(losses).argmin(0)
        chosen = predictions[0]
        for index, layer_predictions in enumerate(predictions):
            chosen = [
                new.where(winner == index, old)
                for new, winner, old in zip(layer_predictions, winners, chosen, strict=False)
            ]
        return chosen, predictions, winners[-1]
