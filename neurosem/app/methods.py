"""The methods paragraph of a report, from what a fit recorded."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from neurosem import __version__
from neurosem.app.config import Config
from neurosem.app.dataset import is_envelope
from neurosem.app.job import Job
from neurosem.data.sites import Electrodes
from neurosem.encoding.model import FittedBand, Model

_FDR = {"bh": "Benjamini-Hochberg", "by": "Benjamini-Yekutieli"}


def listed(items: Iterable[str]) -> str:
    """ "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def methods(job: Job, model: Model, config: Config) -> str:
    """What was done to obtain this model."""
    summary, method = model.summary, model.summary["method"]
    return " ".join([
        cleaning(job, config),
        _features(model),
        f"There were {summary['n_samples']:,} samples.",
        fitting(method, config, len(model.bands), summary["n_stimuli"]),
        testing(method, summary["baseline"]),
    ])  # fmt: skip


def cleaning(job: Job, config: Config) -> str:
    """What was done to the recordings."""
    rules, runs = config.cleaning, job.runs
    confounded = sum(any("confounds" in path.name for path in run.sources) for run in runs)
    strategy = "simple" if rules.confounds == "auto" else rules.confounds
    named = f"strategy {strategy}" if isinstance(strategy, str) else ", ".join(strategy)
    ecog, betas = config.ecog, config.trials.method == "betas"
    implanted = isinstance(job.sites.geometry, Electrodes)
    raw = implanted and not is_envelope(runs[0].entities, config)
    steps = {
        f"referenced to the {ecog.reference} of the good channels": raw
        and ecog.reference != "none",
        f"cleared of line noise, filtered from {ecog.band[0]:g} to {ecog.band[1]:g} Hz": raw,
        f"reduced to the mean {ecog.scale if raw else 'envelope'} in each sample": implanted,
        f"smoothed with a kernel of {rules.smooth} mm FWHM": rules.smooth,
        "averaged within the atlas's regions": job.sites.averaged,
        f"trimmed by {rules.trim[0]} and {rules.trim[1]} samples at their ends": any(rules.trim),
        f"censored above {rules.max_displacement} mm of displacement": rules.max_displacement,
        "detrended": rules.detrend and not betas,
        f"high-pass filtered at {rules.high_pass} Hz": rules.high_pass,
        f"cleared of confounds ({named}; {confounded} runs had them)": confounded
        and strategy not in ("none", []),
        "z-scored within each run": True,
    }
    text = (
        f"Data were analysed with neurosem {__version__}. {len(runs)} run(s) of "
        f"{len({run.subject for run in runs})} subject(s), sampled every {runs[0].tr:.4g} s at "
        f"{len(job.sites):,} sites, were {listed(step for step, done in steps.items() if done)}."
    )
    averaged = config.analysis != "repeats" and any(
        len(each.runs) > 1 for each in job.presentations
    )
    return text + " Runs of the same stimulus were averaged." * averaged


def _band(name: str, band: FittedBand) -> str:
    options = [f"{key} {value}" for key, value in band.description.items() if key != "source"]
    dims = band.weights.shape[1]
    return f"{name} ({', '.join([f'{dims} dimension' + 's' * (dims > 1), *options])})"


def _features(model: Model) -> str:
    timing = model.timing
    aligned = (
        f"resampled ({timing.resampling}) and delayed by {listed(f'{d:g}' for d in timing.delays)} s"
        if timing.delays
        else f"convolved with a haemodynamic response function ({timing.hrf})"
    )
    bands = listed(_band(name, band) for name, band in model.bands.items())
    return f"The features were {bands}. They were {aligned}, cleaned as the data were, and scaled."


def fitting(method: Mapping[str, Any], config: Config, bands: int, stimuli: int) -> str:
    """How the ridge was fitted and scored."""
    folds = method["n_folds"]
    units = "whole stimuli" if stimuli - len(config.fit.test) > 1 else "stretches of time"
    protocol = method["protocol"]
    scoring = {
        "nested": f"Pearson's r was computed within each of {folds} held-out folds of {units} and "
        "averaged; penalties were chosen by squared error in inner folds of the training data.",
        "test set": f"Penalties were chosen by squared error in {folds} folds of {units}.",
        "thesis": f"As in the thesis's protocol, penalties were chosen by r in {folds} folds, and "
        "not in inner ones; cross-validated scores are then biased upwards.",
    }[protocol]
    if config.fit.test:
        scoring += f" Pearson's r was computed on the separate test set {listed(config.fit.test)}."
    if config.fit.alphas and len(config.fit.alphas) == 1:
        scoring += f" Alpha was fixed at {config.fit.alphas[0]:g}."
    reduced = [str(feature["pca"]) for feature in config.features if "pca" in feature]
    return (
        f"{'A banded' if bands > 1 else 'A'} ridge regression was fitted with "
        f"{'one penalty for all sites' if config.fit.shared_alpha else 'a penalty for each site'}"
        + (f" and {listed(reduced)} principal components where asked" if reduced else "")
        + f". {scoring}"
    )


def testing(method: Mapping[str, Any], baseline: Sequence[str]) -> str:
    """How the scores were tested."""
    if not method["permutations"]:
        return "Scores were not tested."
    widened = f", and its null was widened by up to {method['widening']:.2f}" * (
        method["widening"] > 1
    )
    text = (
        f"The one-sided test used up to {method['permutations']:,} permutations of "
        f"{method['block']:.3g} s blocks (seed {method['seed']}){widened}. The false discovery "
        f"rate was controlled by the {_FDR[method['fdr']]} procedure."
    )
    gain = f" The gain over a baseline of {listed(baseline)} was tested alike." if baseline else ""
    return text + gain
