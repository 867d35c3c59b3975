"""How well a model predicts each site, and whether that is more than chance."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurosem.core.batches import Responses, Workers, silent
from neurosem.core.folds import Fold
from neurosem.core.scores import block_influence, bootstrap
from neurosem.encoding.effects import Effect, Values
from neurosem.encoding.encoder import Encoder, plain_encoder
from neurosem.encoding.inputs import as_design, as_responses, check_confidence
from neurosem.encoding.predictors import predictor
from neurosem.encoding.relabelling import DRAWS, relabelling_applies, relabelling_test
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.survey import Contrast, Survey


@dataclass(frozen=True)
class Method:
    """How a result was obtained.

    Attributes
    ----------
    protocol : "nested", "test set" or "thesis".
    test : "block permutation", "relabelling" or "none".
    block : the block length: seconds, or rows for trials.
    widening : the most by which the permutation null was widened.
    notes : what the user was warned of.
    """

    protocol: str
    n_folds: int
    test: str
    permutations: int
    block: float
    widening: float
    fdr: str
    seed: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, study: Study, survey: Survey[Any], relabellings: int = 0) -> "Method":
        settings, draws = study.settings, relabellings or survey.null.draws
        return cls(
            protocol="test set"
            if study.protocol == "nested" and not study.cross_validated
            else study.protocol,
            n_folds=len(study.choosing),
            test="relabelling" if relabellings else "block permutation" if draws else "none",
            permutations=draws,
            block=survey.block * (settings.tr or 1),
            widening=1.0 if relabellings else next(iter(survey.tallies.values())).widening.factor,
            fdr=settings.fdr,
            seed=settings.seed,
            notes=tuple(study.notes),
        )


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's tested scores. Constant or missing sites are NaN throughout.

    Attributes
    ----------
    r : (sites,)
        Pearson r within each held-out fold, averaged over the folds.
    p, q, p_family : (sites,)
        One-sided p-values, false discovery rates, and p-values with family-wise control.
    fold_r : (folds, sites)
    folds : list of Fold
        The training and test rows of each.
    method : Method
    model : estimator or None
        A copy of the model, fitted on all rows but a separate test set.
    interval : (2, sites) or None
        The lower and upper confidence limits of ``r``.
    baseline_r : (sites,) or None
    gain : Effect or None
        ``r - baseline_r``, with its one-sided test.
    excerpt : (2, rows, sites)
        The first held-out rows of one run and their prediction, if asked for. Their scale is arbitrary.
    """

    r: Values
    p: Values
    q: Values
    p_family: Values
    fold_r: Values
    folds: list[Fold]
    method: Method
    model: Any = None
    interval: Values | None = None
    baseline_r: Values | None = None
    gain: Effect | None = None
    excerpt: NDArray[np.float32] | None = None


def evaluate(
    model: Any,
    X: ArrayLike,
    Y: Any,
    *,
    baseline: ArrayLike | None = None,
    confidence: float | None = None,
    refit: bool | None = None,
    excerpt: bool = False,
    workers: Workers | None = None,
    **options: Unpack[Options],
) -> Evaluation:
    """Score a model by nested cross-validation or on a test set, and test each site's score.

    Parameters
    ----------
    model : Encoder, or any himalaya or scikit-learn estimator
        It is left as it is.
    X : (samples, features)
    Y : (samples, sites)
        May be a memory map or an HDF5 dataset. Nothing is cleaned or detrended.
    groups : (samples,), optional
        The run of each row; by default all are one run.
    stimuli : (samples,), optional
        What each row presents. One stimulus is held out whole, and permuted as one. By default,
        runs or trials with equal features are one stimulus.
    samples : Samples, optional
        In place of ``groups`` and ``stimuli``, for rows with holes in time or repeats that start late.
    tr : float, optional
        Seconds between rows. Without it, rows are separate trials.
    test : (samples,) of bool, optional
        The rows of a separate test set, in place of nested cross-validation.
    cv : optional
        The folds, as for `Encoder`; by default the encoder's own.
    permutations : int, optional
        100,000 by default, or 1,000 refits for trials of at most 100 stimuli. 0 skips the test.
    block : float
        The shortest block, 20 s by default. It grows if the noise's memory calls for it.
    fdr : {"bh", "by"}
    seed : int
    progress : callable, optional
        Such as ``rich.progress.track``.
    baseline : (samples, features), optional
        Features such as word rate. The result then has their score and the model's gain over it.
    confidence : float, optional
        Such as 0.95, for block bootstrap intervals of ``r``.
    refit : bool, optional
        Whether to fit the final model too. By default only an `Encoder` is, for which it is cheap.
    excerpt : bool
        Keep some held-out rows with their prediction, for plots.
    workers : optional
        How `run` shares the sites among a cluster's workers, each of which gets a pickle of ``Y``.
    """
    check_confidence(confidence)
    responses = as_responses(Y)
    x = as_design(X, responses.shape[0])
    base = None if baseline is None else as_design(baseline, len(x))
    refit = isinstance(model, Encoder) if refit is None else refit
    settings = Settings(**options)
    request = _Request(model, x, responses, base, settings, confidence, refit, excerpt)
    own = _Pass(request)
    if workers is None:
        own.over(slice(0, responses.shape[1]))
    else:
        own.share(workers)
    return own.result()


@dataclass(frozen=True)
class _Request:
    """The checked arguments of `evaluate`."""

    model: Any
    x: NDArray[np.floating]
    responses: Responses
    baseline: NDArray[np.floating] | None
    settings: Settings
    confidence: float | None
    refit: bool
    excerpt: bool


class _Pass:
    """One evaluation, whose arrays are filled batch by batch, here or by other processes."""

    def __init__(self, request: _Request) -> None:
        self._request, model, n_sites = request, request.model, request.responses.shape[1]
        self._study = study = Study(model, request.x, request.settings)
        self._model = predictor(model, request.x, study, request.refit)
        predictors = {"model": self._model}
        contrasts: list[Contrast[str]] = [("model",)]
        if request.baseline is not None:
            predictors["baseline"] = predictor(
                plain_encoder(model), request.baseline, study, share=8
            )
            contrasts.append(("model", "baseline"))
        resampled = request.confidence is not None
        self._survey = Survey(study, request.responses, predictors, contrasts, resampled=resampled)
        self._deviations = np.zeros((2, n_sites))
        self._excerpt = np.empty((2, len(study.excerpt()) * request.excerpt, n_sites), np.float32)
        self.tallies = list(self._survey.tallies.values())
        self.by_site: list[NDArray[Any]] = [
            self._deviations,
            self._excerpt,
            *self._survey.fold_r.values(),
            *(array for tally in self.tallies for array in tally.by_site),
            *(self._model.gathered.by_site if self._model.gathered else ()),
        ]

    def over(self, sites: slice) -> None:
        confidence, seed = self._request.confidence, self._study.settings.seed
        for scored in self._survey.over(sites):
            predicted, batch = scored.predictions["model"], scored.batch
            for part, folds in zip(self._excerpt, (scored.data, predicted), strict=True):
                part[:, batch.sites] = folds[0][: len(part)].cpu().numpy()
            if confidence is not None:
                influence = block_influence(self._survey.null.timelines, predicted, scored.data)
                self._deviations[:, batch.sites] = (
                    bootstrap(influence, confidence, seed).cpu().numpy()
                )

    def share(self, workers: Workers) -> None:
        """Give each worker whole batches. The plan follows from X alone, so each makes the same."""
        batches, settings = self._survey.slices, self._study.settings
        groups = np.array_split(np.arange(len(batches)), min(workers.count, len(batches)))
        shares = [slice(batches[each[0]].start, batches[each[-1]].stop) for each in groups]
        request = replace(self._request, settings=replace(settings, progress=silent))
        results = workers.map(partial(_evaluate_share, request), shares)
        steps = settings.progress(shares, "Fitting and testing")
        for _, (sites, parts, maxima) in zip(steps, results, strict=True):
            for whole, part in zip(self.by_site, parts, strict=True):
                whole[..., sites] = part
            for tally, own in zip(self.tallies, maxima, strict=True):
                tally.maxima = np.maximum(tally.maxima, own)

    def result(self) -> Evaluation:
        request, study, survey = self._request, self._study, self._survey
        effects = survey.effects()
        score, relabellings = effects["model",], 0
        if relabelling_applies(study) and survey.null.draws:
            score = relabelling_test(
                request.model, request.x, request.responses, study, score.value
            )
            relabellings = study.settings.permutations or DRAWS
        interval = (score.value + self._deviations * self.tallies[0].widening.factor).clip(-1, 1)
        return Evaluation(
            score.value,
            score.p,
            score.q,
            score.p_family,
            survey.fold_r["model"],
            study.folds,
            Method.of(study, survey, relabellings),
            model=self._model.fitted() if request.refit else None,
            interval=None if request.confidence is None else interval,
            baseline_r=None if request.baseline is None else survey.fold_r["baseline"].mean(axis=0),
            gain=effects.get(("model", "baseline")),
            excerpt=self._excerpt if request.excerpt else None,
        )


def _evaluate_share(
    request: _Request, sites: slice
) -> tuple[slice, list[NDArray[Any]], list[Values]]:
    own = _Pass(request)
    own.over(sites)
    return sites, [each[..., sites].copy() for each in own.by_site], [t.maxima for t in own.tallies]
