"""The demo: simulate a study, fit it as any other, and compare with the truth."""

import os
from pathlib import Path

import numpy as np

from neurosem.app.derivatives import SIGNIFICANT
from neurosem.app.simulation import NAME, Truth, simulate
from neurosem.app.workflow import run
from neurosem.core.batches import Progress, silent
from neurosem.data.errors import InputError
from neurosem.encoding.model import Model, load_model
from neurosem.features.sources import load_embedding
from neurosem.io.bids import read_json


def demo(
    out_dir: str | os.PathLike[str] = "derivatives/demo", *, progress: Progress = silent
) -> str:
    """Write a simulated BIDS dataset and its results under ``out_dir``, and say what was recovered."""
    bids, results = Path(out_dir) / "simulated", Path(out_dir) / "results"
    description = bids / "dataset_description.json"
    if (
        bids.is_dir()
        and any(bids.iterdir())
        and not (description.exists() and read_json(description).get("Name") == NAME)
    ):
        raise InputError(
            f"{bids} holds something other than the demo. Give the demo another folder."
        )
    truth = simulate(bids)
    done = run(
        bids,
        results,
        "group",
        features=["word-rate", truth.vectors],
        recordings={"mask": truth.mask},
        progress=progress,
    )
    lines = [
        "These data are simulated: 3 listeners, 5 made-up stories, and patches of voxels that "
        "each prefer one category.",
        "",
        *_recovery(load_model(done.models["group"]), truth),
        "",
        f"The simulated dataset is in {bids}, and its maps and model are in {results}.",
    ]
    return "\n".join(lines)


def _recovery(model: Model, truth: Truth) -> list[str]:
    tuned, found = truth.preferred >= 0, model.maps["q"] <= SIGNIFICANT
    weights = model.bands[truth.vectors.stem].weights[0][:, tuned & found]
    embedding = load_embedding(truth.vectors)
    centres = np.array([embedding.embed(words).mean(axis=0) for words in truth.categories.values()])
    right = (centres @ weights).argmax(axis=0) == truth.preferred[tuned & found]
    planted = truth.weights[:, tuned & found]
    lengths = np.linalg.norm(weights, axis=0) * np.linalg.norm(planted, axis=0)
    cosine = (weights * planted).sum(axis=0) / lengths.clip(1e-12)
    rows = {
        "Held-out r in tuned voxels": f"{model.maps['r'][tuned].mean():.2f}",
        "Held-out r in the others": f"{model.maps['r'][~tuned].mean():.2f}",
        f"Tuned voxels found (q <= {SIGNIFICANT})": f"{(found & tuned).sum()} of {tuned.sum()}",
        "False discoveries": f"{(found & ~tuned).sum()} of {found.sum()}",
        "Preferred category recovered": f"{right.mean():.0%}",
        "Cosine with the planted weights": f"{np.median(cosine):.2f}",
    }
    return [f"  {label:<34}{value}" for label, value in rows.items()]
