"""The test for trials of a few items: permute which item has which features, and refit."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone

from neurosem.core.batches import Progress, Responses
from neurosem.core.linalg import Rows
from neurosem.core.multiple import family_wise, fdr
from neurosem.core.scores import correlations
from neurosem.encoding.effects import Effect, Values, warn_of_floor
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.predictors import Predictor, RidgePredictor, TabulatedPredictor, predictor
from neurosem.encoding.study import Settings, Study

MAX_ITEMS = 100  # with more, permuting held-out items is as well calibrated and far quicker
DRAWS = 1000
_FIRST_DRAWS = 199  # every site takes these; they also give the family-wise null
_STOP = 0.06
_COLUMNS = 2**16


def relabelling_applies(study: Study) -> bool:
    """Whether the study is cross-validated over few enough items."""
    return (
        study.of_items and study.cross_validated and int(study.samples.stimulus.max()) < MAX_ITEMS
    )


def item_means(item: Rows) -> Values:
    """The matrix (items, trials) that averages each item's trials."""
    return np.equal.outer(np.arange(item.max() + 1), item) / np.bincount(item)[:, None]


def relabelling_test(
    model: Any, x: NDArray[np.floating], responses: Responses, study: Study, r: Values
) -> Effect:
    """Test ``r`` by the model's score on each item's mean response."""
    average = item_means(study.samples.stimulus)
    means = np.empty((len(average), len(r)))
    for batch in study.batches(responses, 3 * len(x), "Averaging trials"):
        means[:, batch.sites] = batch.where_usable(torch.as_tensor(average).to(batch.y) @ batch.y)
    if isinstance(model, Encoder) and model.alphas is not None:
        model = clone(model).set_params(alphas=np.asarray(model.alphas) * len(average) / len(x))
    effect = relabel(model, average @ x, means, study.settings)[0]
    warn_of_floor(study, 1 / ((study.settings.permutations or DRAWS) + 1), effect.p)
    return replace(effect, value=r)


def relabel(
    model: Any, x: Values, means: Values, settings: Settings
) -> tuple[Effect, NDArray[Any]]:
    """The tested score on one row an item, and the first draws of its null (draws, sites).

    Handing the items' responses to other features is the same as handing their features to other
    responses. So all draws share one plan, and are fitted like further sites.
    """
    refit, usable = _Refit(model, x, settings.progress), np.ptp(means, axis=0) > 0
    draws = DRAWS if settings.permutations is None else settings.permutations
    first = min(_FIRST_DRAWS, draws)
    orders = np.tile(np.arange(len(means)), (draws + 1, 1))
    orders[1:] = np.random.default_rng(settings.seed).permuted(orders[1:], axis=1)
    scores = np.full((first + 1, len(usable)), np.nan, np.float32)
    scores[:, usable] = refit.scores(means[:, usable], orders[: first + 1])
    observed = scores[0].astype(np.float64)
    p = np.where(usable & bool(draws), (scores >= observed - 1e-6).mean(axis=0), np.nan)
    if draws > first and len(sites := np.flatnonzero(p <= _STOP)):
        more = refit.scores(means[:, sites], orders[first + 1 :]) >= observed[sites] - 1e-6
        p[sites] = (np.round(p[sites] * (first + 1)) + more.sum(axis=0)) / (draws + 1)
    family = family_wise(observed - 1e-6, np.fmax.reduce(scores[1:], axis=1)) + 0 * p
    return Effect(observed, p, fdr(p, settings.fdr), family), scores[1:]


class _Refit:
    """The model's cross-validated score on one row an item."""

    def __init__(self, model: Any, x: NDArray[np.floating], progress: Progress) -> None:
        if isinstance(model, Encoder):  # a shared alpha would be shared among the draws
            model = clone(model).set_params(shared_alpha=False, cv=None, protocol="nested")
        self._progress = progress
        self._study = Study(model, x, Settings(stimuli=np.arange(len(x))))
        self._predictor: Predictor = predictor(model, x, self._study)
        if (
            isinstance(own := self._predictor, RidgePredictor)
            and model.pca is None
            and own.bands == 1
        ):
            self._predictor = TabulatedPredictor(own, len(x))

    def scores(self, means: Values, orders: Rows) -> NDArray[np.float32]:
        """Scores (orders, sites) for ``means`` (items, sites) with their rows in each order."""
        scores = np.empty((len(orders), means.shape[1]), np.float32)
        means = ((means - means.mean(axis=0)) / means.std(axis=0)).astype(np.float32)
        step = max(1, _COLUMNS // len(orders))
        for start in self._progress(range(0, means.shape[1], step), "Permuting and refitting"):
            stacked = means[:, start : start + step][orders.T].reshape(len(means), -1)
            self._predictor.prepare(stacked)
            r = [
                correlations(self._predictor.predict(batch), self._study.observed(batch)).mean(0)
                for batch in self._study.batches(
                    stacked, self._predictor.floats_per_site + 4 * len(means), ""
                )
            ]
            scores[:, start : start + step] = torch.cat(r).reshape(len(orders), -1).cpu().numpy()
        return scores
