"""Reproducibility within and between conditions, such as perceiving and imagining music."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.config import Config
from neurosem.app.findings import Findings, scores_of, stats_of
from neurosem.app.job import Job, condition_of
from neurosem.app.methods import cleaning, listed
from neurosem.app.storing import add_rows, cleaned_runs, open_store
from neurosem.core.batches import Progress
from neurosem.data.cleaning import residual
from neurosem.data.errors import InputError
from neurosem.data.maps import Maps
from neurosem.data.sites import Sites
from neurosem.encoding.study import Settings
from neurosem.features.design import Features
from neurosem.io.store import Store
from neurosem.io.templates import regions_of
from neurosem.maps.repeats import Reproducibility, correlate
from neurosem.viz.curves import condition_chart, region_bars
from neurosem.viz.painting import Painting
from neurosem.viz.results import SIGNIFICANT, passing, score_painting

_REGIONS, _COURSES = 12, 6


def analyse(job: Job, features: Features, config: Config, progress: Progress) -> Findings:
    """Correlate a job's runs with each other and with any features."""
    [aligned], sites, fit, notes = job.presentations, job.sites, config.fit, list(job.notes)
    regions, tr, runs = regions_of(sites), job.runs[0].tr, []
    series = _series(job, features)
    with open_store(job, config, len(job.runs)) as store:
        for index, data, usable in cleaned_runs(job.runs, sites, config, notes, progress):
            store.append(add_rows(None, data, aligned.rows[index], len(aligned.time)))
            store.usable &= usable
            runs.append(job.runs[index])
        conditions = [
            _condition(condition_of(run, config.condition or "task"), run.name) for run in runs
        ]
        settings = Settings(
            tr=tr,
            permutations=fit.permutations,
            block=fit.block,
            fdr=fit.fdr,
            seed=fit.seed,
            progress=progress,
        )
        labels = None if regions is None else np.where(regions == "", None, regions)  # type: ignore[call-overload]
        result = correlate(
            store, conditions, [run.subject for run in runs], series, labels, settings
        )
        lead = next((name for name in result.effects if " & " in name), next(iter(result.effects)))
        chosen = _chosen_sites(result.effects[lead].value, sites, regions, config)
        courses = _courses(store, conditions, chosen, tr)
    maps = {name: Maps(sites, stats_of(effect)) for name, effect in result.effects.items()}
    tables = {"courses": (courses, "")}
    figures = {"courses": (condition_chart(courses), "Each condition's mean response.")}
    if regions is not None:
        table = result.by_region().reset_index()
        shown = (
            config.repeats.regions
            or table[table["effect"] == lead].nlargest(_REGIONS, "r")["region"]
        )
        own = table[table["effect"].isin(conditions) | table["effect"].str.contains(" & ")]
        tables["regions"] = table, ""
        caption = f"Means by region, with standard errors over subjects. * marks q ≤ {SIGNIFICANT}."
        figures["regions"] = region_bars(own if len(own) else table, sorted(shown)), caption
    method = {
        "permutations": fit.permutations,
        "block": result.block,
        "fdr": fit.fdr,
        "seed": fit.seed,
    }
    return Findings(
        maps,
        scores_of(maps[lead], "repeats") | {"map": lead},
        {"method": method, "notes": [*notes, *result.notes]},
        paintings=_paintings(result, series),
        tables=tables,
        figures=figures,
        methods=f"{cleaning(job, config)} Runs were aligned on the stimulus's onset. Pearson's r was "
        "averaged over pairs of runs within and between the conditions "
        f"{listed(dict.fromkeys(conditions))}, and over "
        f"pairs of subjects' means. Each mean was tested with up to {fit.permutations:,} permutations of "
        f"{result.block:.3g} s blocks, which moved all pairs together, and with three subjects "
        "or more also by a t-test across them."
        + f" Features ({', '.join(series)}) were correlated with each condition's mean."
        * bool(series),
    )


def _condition(labels: pd.Series, run: str) -> str:
    if labels.nunique() != 1:
        raise InputError(
            f"{run} must be of one condition, and has {list(labels.dropna().unique())}."
        )
    return str(labels.dropna().iloc[0])


def _series(job: Job, features: Features) -> dict[str, NDArray[np.float64]]:
    """Each feature on the runs' shared clock, from the first run whose events give it."""
    [aligned], series = job.presentations, {}
    for name, band in zip(features.names, features.bands, strict=True):
        errors = []
        for run, rows in zip(aligned.runs, aligned.rows, strict=True):
            try:
                [x] = Features([band], features.timing).design(run.events, run.times, run.tr)
            except InputError as error:  # imagery has no sound
                errors.append(error)
                continue
            if x.shape[1] > 1:
                raise InputError(f"A feature's map needs one column, and {name} has {x.shape[1]}.")
            series[name] = add_rows(None, residual(x, run.nuisance), rows, len(aligned.time))
            break
        else:
            raise errors[0]
    return series


def _chosen_sites(
    r: NDArray[np.float64], sites: Sites, regions: NDArray[np.str_] | None, config: Config
) -> dict[str, int]:
    """The sites that were asked for, or else the peaks of the regions that were, or of the best."""
    rules = config.repeats
    known = {*([] if regions is None else regions), *range(len(sites))}
    if unknown := [each for each in (*rules.regions, *rules.sites) if each not in known]:
        raise InputError(
            f"The recordings have no region or site {unknown[0]!r}, which [repeats] names."
        )
    if rules.sites or regions is None:
        return {f"site {each}": int(each) for each in rules.sites or np.argsort(-r)[:_COURSES]}
    scores = pd.Series(r)[(regions != "") & np.isfinite(r)]
    peaks = scores.groupby(regions[scores.index]).agg(["max", "idxmax"])
    best = peaks.filter(rules.regions, axis=0) if rules.regions else peaks.nlargest(_COURSES, "max")
    return {str(name): int(site) for name, site in best["idxmax"].items()}


def _courses(
    store: Store, conditions: list[str], sites: Mapping[str, int], tr: float
) -> pd.DataFrame:
    tables = {}
    for name, site in sites.items():
        runs = pd.DataFrame(
            store[:, site : site + 1].reshape(len(conditions), -1),
            pd.Index(conditions, name="condition"),
        )
        tables[name] = (
            runs.rename(columns=lambda k: tr * k)
            .rename_axis(columns="time")
            .groupby(level=0, sort=False)
            .mean()
            .stack()
        )
    return pd.concat(tables, names=["site"]).rename("response").reset_index()


def _paintings(result: Reproducibility, series: Mapping[str, object]) -> list[Painting]:
    paintings = []
    for name, effect in result.effects.items():
        shown, label = passing(effect.value, np.nan_to_num(effect.q)), f"r, q ≤ {SIGNIFICANT}"
        signed = name.partition(" in ")[0] in series
        reach = float(np.fmax.reduce(np.abs(shown), initial=0.1))
        both_ways = Painting(shown, name, label, limits=(-reach, reach))
        paintings.append(both_ways if signed else score_painting(shown, name, label))
    return paintings
