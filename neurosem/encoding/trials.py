"""Several models' scores on one subject's word-by-word trials (Mei et al.)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import scale

from neurosem.core.batches import Progress, memory_budget, read_batches, silent, site_slices
from neurosem.core.folds import Fold
from neurosem.core.linalg import pick_device
from neurosem.core.multiple import FdrMethod
from neurosem.core.shuffles import Shuffles
from neurosem.data.errors import InputError
from neurosem.data.samples import label_codes
from neurosem.encoding.effects import Effect, Values
from neurosem.encoding.encoder import Encoder
from neurosem.encoding.evaluation import evaluate
from neurosem.encoding.inputs import as_design, as_responses
from neurosem.encoding.relabelling import MAX_ITEMS, item_means, relabel
from neurosem.encoding.study import Settings

type Protocol = Literal["words", "mei"]

MEASURES = {"words": "held-out r", "mei": "mean positive R²"}
_FEW_DRAWS = 9
_SHUFFLES, _HELD_OUT, _PENALTY = 100, 0.2, 100.0


@dataclass(frozen=True, eq=False)
class TrialScores:
    """One subject's scores.

    Attributes
    ----------
    sites : each (condition, model)'s score at each site, with its test. The paper's has no test.
    table : ``score`` and ``chance`` by ``condition``, ``model`` and ``region``, with ``n_sites``.
    null : (rows of the table, draws)
        The scores with the words' features swapped, in the same ways for all subjects and models.
    """

    sites: Mapping[tuple[str, str], Effect]
    table: pd.DataFrame
    null: Values
    protocol: Protocol


def score_trials(
    features: Mapping[str, ArrayLike],
    Y: Any,
    words: ArrayLike,
    *,
    conditions: ArrayLike | None = None,
    regions: Mapping[str, ArrayLike] | None = None,
    protocol: Protocol = "words",
    categories: ArrayLike | None = None,
    model: Encoder | None = None,
    permutations: int | None = None,
    fdr: FdrMethod = "bh",
    seed: int = 0,
    progress: Progress = silent,
) -> TrialScores:
    """Score each model in each condition at each site, and summarise by region.

    Parameters
    ----------
    features : each model's X (trials, features), which is z-scored.
    Y : (trials, sites)
    words, conditions : (trials,)
    regions : each region's sites, as indices or booleans; by default all are one.
    protocol : {"words", "mei"}
        By default each word's trials are averaged, and words are held out whole. ``"mei"`` is the
        paper's: 100 stratified shuffles of the trials, a penalty of 100 for each training trial, and
        the mean of the positive R² only. It rewards any features that tell the words apart.
    categories : (trials,), what the paper's shuffles are stratified by; by default the words.
    model, permutations, fdr, seed, progress
        As for `evaluate`.
    """
    if protocol not in MEASURES or not isinstance(features, Mapping) or not features:
        raise InputError("Give each model's features by name, and the protocol 'words' or 'mei'.")
    y, model = np.asarray(as_responses(Y)[:, :]), model or Encoder()
    xs = {name: as_design(x, len(y)) for name, x in features.items()}
    for name, labels in {
        "words": words,
        "conditions": conditions,
        "categories": categories,
    }.items():
        label_codes(labels, len(y), name)
    condition = np.full(len(y), "all") if conditions is None else np.asarray(conditions, str)
    strata = np.asarray(words if categories is None else categories, str)
    members = {
        name: np.arange(y.shape[1])[np.asarray(own)]
        for name, own in (regions or {"all": np.ones(y.shape[1], bool)}).items()
    }
    settings = Settings(permutations=permutations, fdr=fdr, seed=seed, progress=progress)
    effects, rows, nulls = {}, [], []
    for key in progress(
        [(c, name) for c in np.unique(condition).tolist() for name in xs], "Models"
    ):
        own = condition == key[0]
        if protocol == "mei":
            effects[key], null = _shuffled(
                model, scale(xs[key[1]][own].astype(float)), y[own], strata[own], seed
            )
        else:
            item = np.unique(np.asarray(words, str)[own], return_inverse=True)[1]
            x = scale(item_means(item) @ xs[key[1]][own])
            effects[key], null = _held_out(model, x, item_means(item) @ y[own], settings)
        for region, sites in members.items():
            scores = np.vstack([effects[key].value[sites], null[:, sites]])
            score, *draws = _summary(scores, protocol)
            chance = np.mean(draws) if draws else np.nan
            rows.append((*key, region, np.isfinite(scores[0]).sum(), score, chance))
            nulls.append(draws)
    table = pd.DataFrame(
        rows, columns=["condition", "model", "region", "n_sites", "score", "chance"]
    )
    return TrialScores(effects, table, np.array(nulls), protocol)


def _held_out(
    model: Encoder, x: Values, means: Values, settings: Settings
) -> tuple[Effect, Values]:
    """The score on each item's mean, and its null. Many items are refitted only for the chance level."""
    if len(x) <= MAX_ITEMS:
        return relabel(model, x, means, settings)
    test = evaluate(
        model, x, means, refit=False, **vars(replace(settings, stimuli=np.arange(len(x))))
    )
    null = relabel(model, x, means, replace(settings, permutations=_FEW_DRAWS))[1]
    return Effect(test.r, test.p, test.q, test.p_family), null


def _summary(scores: Values, protocol: Protocol) -> Values:
    """Each row's mean over sites. The paper takes only the positive ones, and 0 if there is none."""
    counted = scores > 0 if protocol == "mei" else np.isfinite(scores)
    means = np.where(counted, scores, 0).sum(axis=1) / counted.sum(axis=1).clip(1)
    return np.where(np.isfinite(scores[0]).any(), means, np.nan)


def _shuffled(
    model: Encoder, x: Values, y: NDArray[np.floating], strata: NDArray[np.str_], seed: int
) -> tuple[Effect, Values]:
    """The paper's score, and its chance level with the training trials' features shuffled."""
    splitter = StratifiedShuffleSplit(_SHUFFLES, test_size=_HELD_OUT, random_state=seed)
    try:
        folds = [Fold(*each) for each in splitter.split(x, strata)]
    except ValueError as error:
        raise InputError(
            f"Cannot stratify {len(x)} trials. Give `categories`, such as living. ({error})"
        ) from None
    device, rng, alpha = (
        pick_device(model.device),
        np.random.default_rng(seed),
        _PENALTY * len(folds[0].train),
    )
    fits = [
        Shuffles(x, folds, alpha, device, o)
        for o in (None, [rng.permutation(f.train) for f in folds])
    ]
    scores = np.empty((2, y.shape[1]))
    slices = site_slices(
        y.shape[1], 4 * (len(y) + _SHUFFLES), memory_budget(device, model.memory), device
    )
    for batch in read_batches(y, slices, device, silent, ""):
        scores[:, batch.sites] = [batch.where_usable(each.explained(batch.y)) for each in fits]
    return Effect(scores[0], *np.full((3, y.shape[1]), np.nan)), scores[1:]
