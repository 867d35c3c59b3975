"""Inference over subjects who perceived the same stimuli."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from neurosem.core.batches import Responses, read_batches, site_slices
from neurosem.data.errors import InputError
from neurosem.encoding.effects import Tally, Values
from neurosem.encoding.evaluation import Method
from neurosem.encoding.inputs import as_design, as_responses, check_confidence
from neurosem.encoding.predictors import predictor
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.subjects import bootstrap_mean, over_subjects_too
from neurosem.encoding.survey import Survey


@dataclass(frozen=True, eq=False)
class GroupEvaluation:
    """The mean score of subjects who each have a model of their own.

    Attributes
    ----------
    r : (sites,)
        The mean over the subjects who have the site.
    p, q, p_family : (sites,)
        Significant only where the score holds both over time and over subjects.
    p_time : (sites,)
        The block permutation test alone: a statement about these subjects.
    subject_r : (subjects, sites)
    interval : (2, sites)
        Bootstrap limits of ``r`` over subjects, for these stimuli.
    """

    r: Values
    p: Values
    q: Values
    p_family: Values
    p_time: Values
    subject_r: Values
    interval: Values
    method: Method


def evaluate_group(
    model: Any,
    X: ArrayLike,
    subjects: Sequence[Any],
    *,
    confidence: float = 0.95,
    **options: Unpack[Options],
) -> GroupEvaluation:
    """Fit each subject, and test the mean score.

    Subjects who heard one story share any chance fit to it, so a test across subjects alone finds
    too much. Here one block permutation moves all subjects together, and a site must pass both that
    and a t-test across subjects.

    Parameters
    ----------
    model : Encoder, or any himalaya or scikit-learn estimator
    X : (samples, features)
    subjects : list of (samples, sites)
        At least three, with the same rows and sites.
    confidence : float
    **options
        As for `evaluate`.
    """
    check_confidence(confidence)
    everyone = _SideBySide([as_responses(each) for each in subjects])
    x, n_sites = as_design(X, everyone.shape[0]), everyone.n_sites
    study = Study(model, x, Settings(**options))
    fitter = predictor(model, x, study)
    survey = Survey(study, everyone, {"model": fitter}, [("model",)])
    widening = replace(survey.tallies["model",].widening, rank=None)
    tally = Tally(study, survey.null, widening, n_sites)
    slices = site_slices(
        n_sites, survey.floats_per_site + survey.null.table_rows, study.budget, study.device
    )
    order = [
        slice(first + s.start, first + s.stop)
        for s in slices
        for first in range(0, everyone.shape[1], n_sites)
    ]
    batches = read_batches(
        everyone, order, study.device, study.settings.progress, "Fitting and testing"
    )
    subject_r = np.empty((len(subjects), n_sites))
    for sites in slices:
        table = torch.zeros(survey.null.table_rows, sites.stop - sites.start, device=study.device)
        for subject, batch in zip(subject_r, batches, strict=False):
            scored = survey.score(batch)
            subject[sites] = batch.where_usable(scored.r["model"].mean(0))
            table += survey.null.table(scored.predictions["model"], scored.data)
        mean = torch.from_numpy(subject_r[:, sites]).nanmean(0)
        tally.add(sites, np.isfinite(subject_r[:, sites]).sum(axis=0) > 1, mean, table)
    batches.close()

    over_time = tally.effect()
    both = over_subjects_too(over_time, subject_r, study.settings.fdr)
    interval = bootstrap_mean(subject_r, confidence, study.settings.seed) + 0 * over_time.value
    return GroupEvaluation(
        both.value,
        both.p,
        both.q,
        both.p_family,
        over_time.p,
        subject_r,
        interval,
        Method.of(study, survey),
    )


class _SideBySide:
    """All subjects' sites as the columns of one array."""

    dtype = np.dtype(np.float64)

    def __init__(self, subjects: Sequence[Responses]) -> None:
        if len(subjects) < 3 or len({tuple(each.shape) for each in subjects}) > 1:
            raise InputError(
                "Give at least three subjects' (samples, sites) of one shape, not "
                f"{[each.shape for each in subjects]}."
            )
        self._subjects, self.n_sites = subjects, subjects[0].shape[1]
        self.shape = subjects[0].shape[0], self.n_sites * len(subjects)

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray[np.floating]:
        start, stop, _ = key[1].indices(self.shape[1])
        parts = [
            self._subjects[index][
                key[0], max(0, start - index * self.n_sites) : stop - index * self.n_sites
            ]
            for index in range(start // self.n_sites, -(-stop // self.n_sites))
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)
