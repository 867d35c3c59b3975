"""The demo: simulate a study, fit and map it as any other, and compare with the truth."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurosem.app.mapping import make_maps
from neurosem.app.simulation import NAME, Truth, simulate
from neurosem.app.workflow import run
from neurosem.core.batches import Progress, silent
from neurosem.data.errors import InputError
from neurosem.data.maps import Maps
from neurosem.encoding.model import Model, load_model
from neurosem.io.bids import read_json
from neurosem.maps.axes import axis_maps
from neurosem.maps.categories import category_maps
from neurosem.maps.relations import relation_maps
from neurosem.maps.tuning import TestedMaps, word_maps
from neurosem.viz.brains import Brain
from neurosem.viz.figures import save
from neurosem.viz.painting import Painting
from neurosem.viz.results import SIGNIFICANT, model_paintings, paintings_of, summary_painting

_WORDS = ["otter", "harbour"]


def demo(
    out_dir: str | os.PathLike[str] = "derivatives/demo", *, progress: Progress = silent
) -> str:
    """Write a simulated BIDS dataset and its results under ``out_dir``, and say what was recovered."""
    bids, results, figures = (Path(out_dir) / name for name in ("simulated", "results", "figures"))
    description = bids / "dataset_description.json"
    ours = description.exists() and read_json(description).get("Name") == NAME
    if bids.is_dir() and any(bids.iterdir()) and not ours:
        raise InputError(
            f"{bids} holds something other than the demo. Give the demo another folder."
        )
    for earlier in bids.glob("sub-0[1-3]/func/*_task-story?_space-*_bold.*"):
        earlier.unlink()
    truth = simulate(bids)
    done = run(bids, results, "group", features=["word-rate", truth.vectors], progress=progress)
    path = done.models["group"]
    make_maps(
        path,
        categories=truth.categories,
        relations=truth.relations,
        words=_WORDS,
        axes=3,
        formats=[],
    )
    model = load_model(path)
    brain = Brain(model.sites)
    for name, paintings in progress(list(_comparisons(model, truth)), "Drawing"):
        save(brain.figure(paintings), figures / f"{name}.png")
    lines = [
        "These data are simulated: 3 listeners, 5 made-up stories, and patches of cortex that "
        "each prefer one category.",
        "",
        *_recovery(model, truth),
        "",
        f"Each map beside its planted truth: {figures}",
        f"The report: {done.report}",
        f"To explore the maps: neurosem view {results}",
    ]
    return "\n".join(lines)


def _comparisons(model: Model, truth: Truth) -> Iterator[tuple[str, list[Painting]]]:
    """Each kind of map from the planted weights, and from the fit."""
    name, tuned = truth.vectors.stem, truth.preferred >= 0
    size = np.linalg.norm(truth.weights, axis=0)
    exact = replace(
        model,
        bands={name: replace(model.bands[name], weights=truth.weights[None].astype(np.float32))},
        maps=Maps(model.sites, {"r": size / size.max(), "q": np.where(tuned, 0.0, 1.0)}),
    )
    words = [word for each in truth.categories.values() for word in each]
    strength = Painting(exact.maps["r"], "Strength of tuning", "arbitrary units")
    yield "score", _paired([strength], model_paintings(model)[:1])
    kinds: dict[str, list[TestedMaps]] = {
        "word": [word_maps(each, _WORDS) for each in (exact, model)],
        "category": [category_maps(each, truth.categories) for each in (exact, model)],
        "relation": [relation_maps(each, truth.relations) for each in (exact, model)],
        "axis": [axis_maps(each, words) for each in (exact, model)],
    }
    for kind, (planted, found) in kinds.items():
        truths = paintings_of(planted, 1)
        truths = truths if kind == "axis" else [replace(t, label="true response") for t in truths]
        yield kind, _paired(truths, paintings_of(found))
        if (summary := summary_painting(found)) and (true := summary_painting(planted)):
            if kind == "category":
                true = replace(true, values=np.where(tuned, truth.preferred, np.nan))
            yield f"{kind}-summary", _paired([true], [summary])


def _paired(planted: Sequence[Painting], found: Sequence[Painting]) -> list[Painting]:
    return [
        replace(each, title=f"{each.title}: {source}")
        for pair in zip(planted, found, strict=True)
        for each, source in zip(pair, ("planted", "recovered from simulated data"), strict=True)
    ]


def _recovery(model: Model, truth: Truth) -> list[str]:
    tuned, found = truth.preferred >= 0, model.maps["q"] <= SIGNIFICANT
    right = (category_maps(model, truth.categories).winner() == truth.preferred)[tuned & found]
    weights = model.bands[truth.vectors.stem].weights[0][:, tuned & found]
    planted = truth.weights[:, tuned & found]
    lengths = np.linalg.norm(weights, axis=0) * np.linalg.norm(planted, axis=0)
    cosine = (weights * planted).sum(axis=0) / lengths.clip(1e-12)
    rows = {
        "Held-out r in tuned sites": f"{model.maps['r'][tuned].mean():.2f}",
        "Held-out r in the others": f"{model.maps['r'][~tuned].mean():.2f}",
        f"Tuned sites found (q <= {SIGNIFICANT})": f"{(found & tuned).sum()} of {tuned.sum()}",
        "False discoveries": f"{(found & ~tuned).sum()} of {found.sum()}",
        "Preferred category recovered": f"{right.mean():.0%}",
        "Cosine with the planted weights": f"{np.median(cosine):.2f}",
    }
    return [f"  {label:<34}{value}" for label, value in rows.items()]
