"""Latency and word-locked encoding. The group pools its subjects' electrodes."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.designs import baseline_of, build_design, item_features
from neurosem.app.experiments.encoding import encoder_of, options_of
from neurosem.app.findings import Findings, score_stats, scores_of
from neurosem.app.job import Job
from neurosem.app.methods import cleaning, fitting, listed, testing
from neurosem.app.storing import open_store, store_runs
from neurosem.core.batches import Progress
from neurosem.core.multiple import fdr
from neurosem.data.maps import Maps
from neurosem.data.sites import Electrodes
from neurosem.data.stimuli import Presentation
from neurosem.encoding.courses import Courses
from neurosem.encoding.effects import Effect
from neurosem.encoding.lags import Lagged, lag_sweep, word_locked
from neurosem.encoding.study import Options
from neurosem.features.design import Features
from neurosem.features.timing import Timing
from neurosem.io.templates import regions_of
from neurosem.viz.charts import course_chart
from neurosem.viz.curves import lag_chart, region_chart
from neurosem.viz.painting import Painting
from neurosem.viz.results import score_paintings

type Words = list[tuple[float, str]]


def analyse(job: Job, features: Features, config: Config, progress: Progress) -> Findings:
    """Score each site at each lag."""
    notes = list(job.notes)
    undelayed = Features(features.bands, Timing((0.0,), features.timing.resampling))
    parts = [_sweep(each, undelayed, config, notes, progress) for each in job.parts or [job]]
    result = _pooled([each for each, _ in parts], config) if job.parts else parts[0][0]
    sites, tr, rules = job.sites, job.runs[0].tr, config.ecog
    delay = result.onset_delay if rules.onset_delay is None else rules.onset_delay
    maps = Maps(sites, score_stats(result) | {"lag": result.lag, "latency": result.latency(delay)})
    names = sites.names or [f"site {i}" for i in range(len(sites))]
    regions = (
        np.array(sites.geometry.areas)[sites.index]
        if isinstance(sites.geometry, Electrodes)
        else regions_of(sites)
    )
    curves = pd.DataFrame(result.curves, pd.Index(names, name="site"), result.lags)
    table = maps.to_frame().assign(region="" if regions is None else regions)
    tables = {
        "curves": (curves.reset_index(), ""),
        "peaks": (
            table.nlargest(20, "r")[["region", "r", "q", "lag", "latency"]].reset_index(),
            "The best predicted sites.",
        ),
    }
    figures = {"curves": (lag_chart(curves, result.q, delay), "Held-out r at each lag.")}
    if regions is not None and len(pooled := result.by_region(regions)):
        tables["regions"] = pooled, ""
        figures["regions"] = (
            region_chart(pooled),
            "The best regions: the mean of all their sites, and its standard error.",
        )
    if not job.parts and config.analysis == "latency":
        courses = Courses.of(result.excerpt, result.r, sites)
        figures["courses"] = (
            course_chart(courses, tr, 4, parts[0][1]),
            "The best sites, each moved back by its lag.",
        )
    title = (
        f"Latency after an onset delay of {1000 * delay:.0f} ms"
        if np.isfinite(delay)
        else "Latency"
    )
    method = asdict(result.method)
    summary = {
        "method": method,
        "onset_delay": delay if np.isfinite(delay) else None,
        "notes": [*notes, *method.pop("notes")],
    }
    return Findings(
        {"": maps},
        scores_of(maps, result.method.protocol),
        summary,
        paintings=[
            *score_paintings(maps),
            Painting(1000 * maps["latency"], title, "ms", "viridis"),
        ],
        tables=tables,
        figures=figures,
        methods=_methods(job, features, config, result),
    )


def _sweep(
    job: Job, features: Features, config: Config, notes: list[str], progress: Progress
) -> tuple[Lagged, Words]:
    """One subject's result, and the words of its excerpt."""
    lags, tr = config.lags, job.runs[0].tr
    with open_store(job, config) as store:
        kept = store_runs(job, store, config, notes, progress)
        options = options_of(config, job, kept) | Options(progress=progress)
        starts = np.cumsum([0, *(len(each.time) for each in kept)])
        if config.analysis == "word-locked":
            rows, bands = zip(
                *(item_features(features, each.runs[0].events) for each in kept), strict=True
            )
            at = np.concatenate(
                [
                    _rows(each, own["onset"], start)
                    for each, own, start in zip(kept, rows, starts, strict=False)
                ]
            )
            x = np.vstack([np.hstack(each) for each in bands])
            model = encoder_of(config, [band.shape[1] for band in bands[0]])
            x /= np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
            return word_locked(model, x, store, tr * (at + 0.5), lags=lags, **options), []
        design, speech = build_design(kept, features, progress), baseline_of(job, features)
        baseline = (
            build_design(kept, speech, progress).x if speech and config.fit.baseline else None
        )
        result = lag_sweep(
            encoder_of(config, design.widths),
            design.x,
            store,
            lags=lags,
            baseline=baseline,
            **options,
        )
    shown = int(np.searchsorted(starts, result.rows[0], "right")) - 1
    if not (events := kept[shown].runs[0].events).has("word"):
        return result, []
    words = events.having("word")
    place = pd.Index(result.rows).get_indexer(
        pd.Index(_rows(kept[shown], words["onset"], starts[shown]))
    )
    return result, [
        (tr * row, word) for row, word in zip(place, words["word"], strict=True) if row >= 0
    ]


def _rows(stored: Presentation, onsets: pd.Series, first: int) -> NDArray[np.intp]:
    """The stored row in which each onset of the presentation's first run lies, or -1."""
    run = stored.runs[0]
    sample = np.floor((onsets.to_numpy() - run.start) / run.tr + 1e-6).astype(int)
    kept = pd.Index(np.flatnonzero(run.kept)).get_indexer(pd.Index(sample))
    row = np.where(kept < 0, -1, stored.rows[0][kept])
    return np.where(row < 0, -1, first + row)


def _pooled(parts: Sequence[Lagged], config: Config) -> Lagged:
    """All subjects' sites, corrected together."""

    def join(name: str, of: Sequence[Any] = parts) -> Any:
        return np.concatenate([getattr(each, name) for each in of])

    def effect(value: str, of: Sequence[Any]) -> Effect:
        family = (len(parts) * join("p_family", of)).clip(max=1)
        return Effect(join(value, of), join("p", of), fdr(join("p", of), config.fit.fdr), family)

    score, gains = effect("r", parts), [each.gain for each in parts]
    notes = tuple(dict.fromkeys(note for each in parts for note in each.method.notes))
    return replace(
        parts[0], r=score.value, p=score.p, q=score.q, p_family=score.p_family, curves=join("curves"),
        baseline_r=join("baseline_r") if all(gains) else None,
        gain=effect("value", gains) if all(gains) else None,
        method=replace(parts[0].method, notes=notes),
    )  # fmt: skip


def _methods(job: Job, features: Features, config: Config, result: Lagged) -> str:
    method, lags = asdict(result.method), result.lags
    rows = "each word" if config.analysis == "word-locked" else "each sample"
    return " ".join([
        cleaning(job, config),
        f"The features ({listed(features.names)}) of {rows} predicted the response at {len(lags)} lags "
        f"from {lags[0]:g} to {lags[-1]:g} s. Each site's lag was chosen in the inner folds, and its null "
        "was the best lag of each permutation.",
        fitting(method, config, len(features.names), len({each.stimulus for each in job.presentations})),
        testing(method, ["word rate and position"] * (result.gain is not None)),
        "Each subject was analysed alone; folds and blocks are the first one's." * bool(job.parts),
    ]).strip()  # fmt: skip
