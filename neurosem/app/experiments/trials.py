"""Word-by-word trials: each feature space is a model of its own, and words are held out whole."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.designs import item_features
from neurosem.app.experiments.encoding import encoder_of
from neurosem.app.findings import Findings, scores_of, stats_of
from neurosem.app.job import Job, condition_of, item_column
from neurosem.app.methods import cleaning, listed
from neurosem.app.storing import cleaned_runs
from neurosem.core.batches import Progress
from neurosem.data.errors import InputError
from neurosem.data.events import bare
from neurosem.data.maps import Maps
from neurosem.data.run import Run
from neurosem.encoding.families import compare_trials
from neurosem.encoding.trials import MEASURES, TrialScores, score_trials
from neurosem.features.design import Features
from neurosem.features.trials import glm_weights, window_weights
from neurosem.io.tables import one_spelling
from neurosem.viz.families import lead_chart, model_chart, pair_chart
from neurosem.viz.results import score_painting

_VISION = ("image", "torchvision")
_PROTOCOLS = {
    "words": "Each word's trials were averaged. Ridge regressions predicted held-out words, with penalties "
    "chosen in inner folds, and Pearson's r was averaged over folds and over all of a region's sites. "
    "Chance and p-values came from swapping the words' features and fitting again.",
    "mei": "As in Mei et al., a ridge regression with a penalty of 100 for each training trial was scored on "
    "100 stratified shuffles of the trials, and positive R² was averaged within regions. Repeats of a word "
    "lie in both training and test, so any features that tell the words apart score above chance.",
}


def analyse(job: Job, features: Features, config: Config, progress: Progress) -> Findings:
    """Score a subject's models by condition and region, or compare them over the group."""
    notes, rules = list(job.notes), config.trials
    subjects = {
        each.label: _score(each, features, config, notes, progress) for each in job.parts or [job]
    }
    stats = {
        (subject, " ".join(key)): stats_of(effect)
        for subject, scores in subjects.items()
        for key, effect in scores.sites.items()
    }
    everything = {key: np.concatenate([each[key] for each in stats.values()]) for key in ("r", "q")}
    scores, measure = (
        scores_of(everything, rules.protocol) | {"map": "all"},
        MEASURES[rules.protocol],
    )
    summary = {"method": {"protocol": rules.protocol, "seed": config.fit.seed}, "notes": notes}
    responses = {
        "glm": "Each trial's response was estimated by a GLM of its own.",
        "window": f"A trial's response was the mean from {rules.window[0]:g} "
        f"to {rules.window[1]:g} s after its onset.",
        "betas": "The recordings held one response a trial.",
    }[rules.method]
    methods = f"{cleaning(job, config)} {responses} The models were {listed(features.names)}. "
    methods += _PROTOCOLS[rules.protocol]
    if not job.parts:
        papers, table = rules.protocol == "mei", subjects[job.label].table
        return Findings(
            {
                name: Maps(job.sites, {"r2": each["r"]} if papers else each)
                for (_, name), each in stats.items()
            },
            scores,
            summary,
            paintings=[
                score_painting(each["r"], name, "R²" if papers else measure)
                for (_, name), each in stats.items()
            ],
            tables={"regions": (table, f"The {measure} by region.")},
            figures={"models": (model_chart(table, measure), "Black lines mark chance.")},
            methods=methods,
        )
    names = list(next(iter(subjects.values())).table["model"].unique())
    seen = [
        n
        for n, band in zip(features.names, features.bands, strict=True)
        if band.description["source"].partition(":")[0] in _VISION
    ]
    result = compare_trials(
        subjects,
        [n for n in seen if n in names] if rules.vision is None else rules.vision,
        config.fit.seed,
    )
    tables = {
        "regions": (result.scores, ""),
        "means": (result.means, ""),
        "anova": (result.anova, "Whether the models of a family differ."),
        "pairs": (result.pairs, ""),
        "conditions": (
            result.conditions,
            "Whether the vision models' lead differs between conditions.",
        ),
    }
    figures = {
        "models": (
            model_chart(result.means, measure),
            "Means with 95% bootstrap intervals. Black lines mark chance.",
        )
    }
    if len(result.pairs):
        figures["pairs"] = (
            pair_chart(result.pairs, measure),
            "Paired differences. * marks p ≤ 0.05 after Bonferroni's correction.",
        )
    if len(result.leads):
        figures["leads"] = (
            lead_chart(result.leads, result.conditions, measure),
            "The vision models' lead in each subject, with quartiles.",
        )
    methods += " Differences were tested by flipping subjects' signs 100,000 times"
    methods += ", and against swapping the words' features for all subjects together" * (
        rules.protocol == "words"
    )
    tables = {name: each for name, each in tables.items() if len(each[0])}
    return Findings(
        {},
        scores,
        summary,
        tables=tables,
        figures=figures,
        methods=f"{methods}, with Bonferroni's correction.",
    )


def _score(
    job: Job, features: Features, config: Config, notes: list[str], progress: Progress
) -> TrialScores:
    rules, column = config.trials, item_column(config)
    labels, bands, responses = [], [], []
    for index, data, usable in cleaned_runs(job.runs, job.sites, config, notes, progress):
        run = job.runs[index]
        shown, (rows, values) = (
            run.events.having(column),
            item_features(features, run.events, column),
        )
        weights = _weights(run, shown, config)[shown.index.get_indexer(rows.index)]
        covered = np.isfinite(weights).all(axis=1)
        if lost := len(shown) - covered.sum():
            notes.append(f"{run.name}: {lost} trial(s) lack features or samples, and are left out.")
        wanted = {"condition": config.condition, "category": rules.category}
        own = {
            name: condition_of(run, given)[rows.index] for name, given in wanted.items() if given
        }
        items = rows[column].map(bare).str.casefold() if column == "word" else rows[column]
        labels.append(pd.DataFrame({"item": items, **own})[covered])
        bands.append([each[covered] for each in values])
        responses.append(np.where(usable, weights[covered].astype(np.float32) @ data, np.nan))
    table = pd.concat(labels, ignore_index=True)
    whole = table.notna().all(axis=1).to_numpy()
    table = table[whole].apply(one_spelling)
    designs = {
        name: np.vstack(each)[whole]
        for name, each in zip(features.names, zip(*bands, strict=True), strict=True)
    }
    for name in [name for name, x in designs.items() if not np.ptp(x, axis=0).any()]:
        notes.append(f"{name} is the same in every trial, and is left out.")
        del designs[name]
    return score_trials(
        designs,
        np.vstack(responses)[whole],
        table["item"],
        conditions=table.get("condition"),
        regions=job.regions,
        protocol=rules.protocol,
        categories=table.get("category"),
        model=encoder_of(config).set_params(pca=None),
        permutations=None if config.fit.permutations > 10_000 else config.fit.permutations,
        fdr=config.fit.fdr,
        seed=config.fit.seed,
        progress=progress,
    )


def _weights(run: Run, shown: pd.DataFrame, config: Config) -> NDArray[np.float64]:
    """The matrix (trials, kept samples) of a run."""
    onsets, rules = shown["onset"].to_numpy(float), config.trials
    if rules.method == "window":
        return window_weights(onsets, run.times, rules.window)
    if rules.method == "glm":
        return glm_weights(
            onsets, shown["duration"].to_numpy(float), run.times, run.nuisance, config.hrf
        )
    if len(run.kept) != len(shown):
        raise InputError(
            f"{run.name} has {len(run.kept)} responses, and {run.events.name} has {len(shown)} trials."
        )
    return np.where(run.kept[:, None], np.eye(len(shown))[:, run.kept], np.nan)
