"""Held-out predictions of a study's folds, from an `Encoder` or any other estimator."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone
from torch import Tensor

from neurosem.core.batches import Batch, Responses
from neurosem.core.linalg import Rows
from neurosem.core.planned import Planned
from neurosem.core.scores import unit_length
from neurosem.core.tabulated import Tabulated
from neurosem.data.errors import InputError
from neurosem.encoding.encoder import Encoder, Gathered, search_of
from neurosem.encoding.study import Study


class Predictor(Protocol):
    """One model on one design."""

    floats_per_site: int
    bands: int  # how many feature spaces a site chooses among

    @property
    def rank(self) -> int | None:
        """At least the dimension of the space that its predictions lie in, if that is known."""

    def prepare(self, responses: Responses) -> None:
        """Settle whatever depends on all sites."""

    def predict(self, batch: Batch) -> list[Tensor]:
        """Each fold's prediction (rows, sites), with columns of unit length."""


def predictor(
    model: Any, x: NDArray[np.floating], study: Study, refit: bool = False, share: int = 1
) -> "RidgePredictor | EstimatorPredictor":
    """The predictor for ``model``, as one of ``share`` that divide the memory budget."""
    if isinstance(model, Encoder):
        return RidgePredictor(model, x, study, refit, share)
    if not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise InputError(
            f"The model must be an Encoder or a scikit-learn estimator, not {model!r}."
        )
    return EstimatorPredictor(model, x, study)


class RidgePredictor:
    """The engine's nested cross-validation."""

    def __init__(
        self,
        model: Encoder,
        x: NDArray[np.floating],
        study: Study,
        refit: bool,
        share: int,
        always_score: bool = False,
    ) -> None:
        if model.protocol != study.protocol:
            raise InputError("Models that are evaluated together need the same protocol.")
        self._model, self._study, self._refit = model, study, refit
        search = replace(search_of(model, x.shape[1]), always_score=always_score)
        self.rank, budget = x.shape[1], study.budget // share
        tasks, progress = study.tasks(refit), study.settings.progress
        self.planned = Planned(x, tasks, search, study.device, budget, progress)
        self.floats_per_site = self.planned.floats_per_site
        self.bands = min(self.planned.last.candidates.shape)
        self.gathered: Gathered | None = None

    def settle(self, responses: Responses) -> None:
        """Choose the alphas that all sites share, if they do."""
        if self._model.shared_alpha:
            self.planned.share_choices(
                lambda: self._study.batches(responses, self.floats_per_site, "Choosing alpha")
            )

    def prepare(self, responses: Responses) -> None:
        self.settle(responses)
        if self._refit:
            self.gathered = Gathered(self.planned, responses)

    def predict(self, batch: Batch) -> list[Tensor]:
        solved = self.planned.on(batch)
        if self.gathered is not None:
            self.gathered.add(batch, solved)
        return [unit_length(solved.predict(fold)) for fold in range(len(self._study.folds))]

    def fitted(self) -> Encoder:
        """The model refitted on all training rows, once every batch has been predicted."""
        assert self.gathered is not None
        model: Encoder = clone(self._model)
        self.gathered.finish(model)
        return model


class TabulatedPredictor:
    """A `RidgePredictor` of one plan on few rows, which shares no alpha and is not refitted."""

    def __init__(self, ridge: RidgePredictor, rows: int) -> None:
        self._table = Tabulated(ridge.planned.last, rows)
        self.floats_per_site = ridge.floats_per_site + rows**2
        self.rank, self.bands = ridge.rank, ridge.bands

    def prepare(self, responses: Responses) -> None:
        """Nothing depends on all sites."""

    def predict(self, batch: Batch) -> list[Tensor]:
        return [unit_length(each) for each in self._table.predict(batch.y)]


class EstimatorPredictor:
    """Another library's estimator. It sees all sites at once, since it may share among them."""

    floats_per_site = 0
    rank = gathered = None
    bands = 1

    def __init__(self, model: Any, x: NDArray[np.floating], study: Study) -> None:
        self._model, self._x, self._study = model, x, study

    def prepare(self, responses: Responses) -> None:
        self._y = np.asarray(responses[:, :])
        if not (finite := np.isfinite(self._y).all(axis=0)).all():
            self._y = np.where(finite, self._y, 0)
        self._predictions = []
        for fold in self._study.settings.progress(self._study.folds, "Fitting"):
            prediction = self._fit(fold.train).predict(self._x[fold.test])
            prediction = torch.as_tensor(prediction).cpu().reshape(len(fold.test), -1)
            self._predictions.append(unit_length(prediction).float())

    def predict(self, batch: Batch) -> list[Tensor]:
        return [each[:, batch.sites].to(batch.y.device) for each in self._predictions]

    def fitted(self) -> Any:
        return self._fit(self._study.training)

    def _fit(self, rows: Rows) -> Any:
        return clone(self._model).fit(self._x[rows], self._y[rows])
