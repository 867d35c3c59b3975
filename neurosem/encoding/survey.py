"""One pass over the sites that scores several models and tests contrasts among them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from neurosem.core.batches import Batch, Responses, pilot_batch, read_batches, site_slices
from neurosem.core.blocks import NO_MEMORY
from neurosem.core.scores import correlations
from neurosem.encoding.effects import Effect, Regions, Tally
from neurosem.encoding.predictors import Predictor
from neurosem.encoding.study import Study

type Contrast[K] = tuple[K] | tuple[K, K]  # a model's score, or its lead over another


@dataclass(frozen=True)
class Scored[K]:
    """A batch's held-out data and each model's predictions, by fold, and their correlations."""

    batch: Batch
    data: list[Tensor]
    predictions: dict[K, list[Tensor]]
    r: dict[K, Tensor]  # (folds, sites)


class Survey[K: Hashable]:
    """Scores ``predictors`` on a study's folds. The first contrast sets the block length.

    ``resampled`` says that the blocks are needed even without permutations, for a bootstrap.
    """

    def __init__(
        self,
        study: Study,
        responses: Responses,
        predictors: Mapping[K, Predictor],
        contrasts: Sequence[Contrast[K]],
        *,
        two_sided: bool = False,
        resampled: bool = False,
        regions: Regions | None = None,
    ) -> None:
        self._study, self._responses, self._predictors = study, responses, predictors
        for each in predictors.values():
            each.prepare(responses)
        lags = dict.fromkeys(contrasts, NO_MEMORY)
        if resampled or study.settings.permutations != 0:
            pilot = self.score(pilot_batch(responses, study.device))
            for contrast in contrasts:
                folds = zip(*(pilot.predictions[name] for name in contrast), strict=True)
                lags[contrast] = study.lag_variance([_lead(fold) for fold in folds], pilot.data)
        self.block = lags[contrasts[0]].block_length(study.shortest)
        self.null = study.null(self.block)
        n_sites = responses.shape[1]
        self.tallies = {
            contrast: Tally(
                study,
                self.null,
                study.widening(
                    lags[contrast].widening(self.block),
                    predictors[contrast[0]].rank if len(contrast) == 1 else None,
                    1 if two_sided and len(contrast) == 2 else predictors[contrast[0]].bands,
                ),
                n_sites,
                two_sided=two_sided and len(contrast) == 2,
                regions=regions,
            )
            for contrast in contrasts
        }
        kept = sum(len(fold.test) for fold in study.folds) + self.null.table_rows
        self.floats_per_site = (
            max(each.floats_per_site for each in predictors.values()) + (len(predictors) + 3) * kept
        )
        self.fold_r = {name: np.full((len(study.folds), n_sites), np.nan) for name in predictors}

    def __iter__(self) -> Iterator[Scored[K]]:
        return self.over(slice(0, self._responses.shape[1]))

    @property
    def slices(self) -> list[slice]:
        """The batches of sites."""
        study = self._study
        return site_slices(
            self._responses.shape[1], self.floats_per_site, study.budget, study.device
        )

    def over(self, sites: slice) -> Iterator[Scored[K]]:
        """Score and test these sites by batches, and hand each on for whatever else the caller wants."""
        tested, study = {name for contrast in self.tallies for name in contrast}, self._study
        clipped = [
            slice(max(each.start, sites.start), min(each.stop, sites.stop)) for each in self.slices
        ]
        for batch in read_batches(
            self._responses,
            [each for each in clipped if each.start < each.stop],
            study.device,
            study.settings.progress,
            "Fitting and testing",
        ):
            scored = self.score(batch)
            for name, r in scored.r.items():
                self.fold_r[name][:, batch.sites] = batch.where_usable(r)
            tables = {
                name: self.null.table(scored.predictions[name], scored.data) for name in tested
            }
            for contrast, tally in self.tallies.items():
                value = _lead([scored.r[name].mean(0) for name in contrast])
                tally.add(
                    batch.sites, batch.usable, value, _lead([tables[name] for name in contrast])
                )
            yield scored

    def run(self) -> dict[Contrast[K], Effect]:
        """Go through all batches, and return the tested contrasts."""
        for _ in self:
            pass
        return self.effects()

    def effects(self) -> dict[Contrast[K], Effect]:
        """The tested contrasts, once all batches are through."""
        return {contrast: tally.effect() for contrast, tally in self.tallies.items()}

    def score(self, batch: Batch) -> Scored[K]:
        """Predict and score one batch, without testing it."""
        predictions = {name: each.predict(batch) for name, each in self._predictors.items()}
        data = self._study.observed(batch)
        r = {name: correlations(each, data) for name, each in predictions.items()}
        return Scored(batch, data, predictions, r)


def _lead(terms: Sequence[Tensor]) -> Tensor:
    return terms[0] if len(terms) == 1 else terms[0] - terms[1]
