"""The test for trials of a few items: permute which item has which features, and refit."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone

from neurosem.core.batches import Responses
from neurosem.core.linalg import Rows
from neurosem.core.multiple import family_wise, fdr
from neurosem.core.scores import correlations
from neurosem.encoding.effects import Effect, Values, warn_of_floor
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.predictors import predictor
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


def relabelling_test(
    model: Any, x: NDArray[np.floating], responses: Responses, study: Study, r: Values
) -> Effect:
    """Test ``r`` by the model's score on each item's mean response.

    Handing the items' responses to other features is the same as handing their features to other
    responses. So all draws share one plan, and are fitted like further sites.
    """
    item = study.samples.stimulus
    average = np.equal.outer(np.arange(item.max() + 1), item) / np.bincount(item)[:, None]
    usable = np.flatnonzero(~np.isnan(r))
    means = np.empty((len(average), len(r)), np.float32)
    for batch in study.batches(responses, 3 * len(item), "Averaging trials"):
        means[:, batch.sites] = (torch.as_tensor(average).to(batch.y) @ batch.y).cpu().numpy()
    refit = _Refit(model, average @ x, study)

    draws = DRAWS if study.settings.permutations is None else study.settings.permutations
    first = min(_FIRST_DRAWS, draws)
    orders = np.tile(np.arange(len(means)), (draws + 1, 1))
    orders[1:] = np.random.default_rng(study.settings.seed).permuted(orders[1:], axis=1)
    p, observed = np.full((2, len(r)), np.nan)
    scores = refit.scores(means[:, usable], orders[: first + 1])
    observed[usable] = scores[0]
    p[usable] = (scores >= scores[0] - 1e-6).mean(axis=0)
    if draws > first and len(sites := np.flatnonzero(p <= _STOP)):
        more = (refit.scores(means[:, sites], orders[first + 1 :]) >= observed[sites] - 1e-6).sum(
            axis=0
        )
        p[sites] = (np.round(p[sites] * (first + 1)) + more) / (draws + 1)
    warn_of_floor(study, 1 / (draws + 1), p)
    return Effect(
        r, p, fdr(p, study.settings.fdr), family_wise(observed - 1e-6, scores[1:].max(axis=1))
    )


class _Refit:
    """The model's cross-validated score on one row an item."""

    def __init__(self, model: Any, x: NDArray[np.floating], study: Study) -> None:
        if isinstance(model, Encoder):  # a shared alpha would be shared among the draws
            repeats = len(study.samples) / len(x)
            alphas = None if model.alphas is None else np.asarray(model.alphas) / repeats
            model = clone(model).set_params(
                shared_alpha=False, cv=None, alphas=alphas, protocol="nested"
            )
        self._progress = study.settings.progress
        self._study = Study(model, x, Settings(stimuli=np.arange(len(x))))
        self._predictor = predictor(model, x, self._study)

    def scores(self, means: NDArray[np.float32], orders: Rows) -> NDArray[np.float32]:
        """Scores (orders, sites) for ``means`` (items, sites) with their rows in each order."""
        scores = np.empty((len(orders), means.shape[1]), np.float32)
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
