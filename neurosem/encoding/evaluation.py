"""How well a model predicts each site, and whether that is more than chance."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    """
    check_confidence(confidence)
    responses = as_responses(Y)
    x = as_design(X, responses.shape[0])
    study = Study(model, x, Settings(**options))
    refit = isinstance(model, Encoder) if refit is None else refit
    predictors = {"model": predictor(model, x, study, refit)}
    contrasts: list[Contrast[str]] = [("model",)]
    if baseline is not None:
        predictors["baseline"] = predictor(
            plain_encoder(model), as_design(baseline, len(x)), study, share=8
        )
        contrasts.append(("model", "baseline"))

    survey = Survey(study, responses, predictors, contrasts, resampled=confidence is not None)
    deviations = np.zeros((2, responses.shape[1]))
    kept = np.empty((2, len(study.excerpt()) * excerpt, responses.shape[1]), np.float32)
    for scored in survey:
        for part, folds in zip(kept, (scored.data, scored.predictions["model"]), strict=True):
            part[:, scored.batch.sites] = folds[0][: len(part)].cpu().numpy()
        if confidence is not None:
            influence = block_influence(
                survey.null.timelines, scored.predictions["model"], scored.data
            )
            deviations[:, scored.batch.sites] = (
                bootstrap(influence, confidence, study.settings.seed).cpu().numpy()
            )
    effects = survey.effects()
    score, relabellings = effects["model",], 0
    if relabelling_applies(study) and survey.null.draws:
        score = relabelling_test(model, x, responses, study, score.value)
        relabellings = study.settings.permutations or DRAWS
    interval = (score.value + deviations * survey.tallies["model",].widening.factor).clip(-1, 1)
    return Evaluation(
        score.value,
        score.p,
        score.q,
        score.p_family,
        survey.fold_r["model"],
        study.folds,
        Method.of(study, survey, relabellings),
        model=predictors["model"].fitted() if refit else None,
        interval=None if confidence is None else interval,
        baseline_r=None if baseline is None else survey.fold_r["baseline"].mean(axis=0),
        gain=effects.get(("model", "baseline")),
        excerpt=kept if excerpt else None,
    )
