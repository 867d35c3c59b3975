"""A simulated story study with planted tuning, as a BIDS dataset."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

from neurosem.features.timing import hrf
from neurosem.io.cifti import CORTEX, cifti2
from neurosem.io.files import write_text
from neurosem.io.tables import write_table
from neurosem.io.templates import FSAVERAGE5, template

NAME = "Simulated story listening (the neurosem demo)"
TR = 2.0
_VOLUMES, _STORIES, _SUBJECTS, _DIMS = 160, 5, 3, 24
_PATCHES, _RADIUS = 2, 24.0  # for each category and hemisphere, and in mm on the inflated cortex


@dataclass(frozen=True)
class Truth:
    """What was planted.

    Attributes
    ----------
    preferred : for each site, its place among the categories, or -1 if it is noise.
    weights : (dims, sites)
    """

    vectors: Path
    categories: Mapping[str, Sequence[str]]
    relations: Mapping[str, Sequence[Sequence[str]]]
    preferred: NDArray[np.intp]
    weights: NDArray[np.float64]


def simulate(root: Path, seed: int = 0) -> Truth:
    """Write the dataset: made-up stories, made-up word vectors, and noisy responses to them."""
    rng = np.random.default_rng(seed)
    lists = tomllib.loads(files("neurosem").joinpath("stimuli/demo.toml").read_text("utf-8"))
    categories, frames = lists["categories"], lists["frames"]
    centres = rng.standard_normal((len(categories), _DIMS))
    vector = {
        word: 0.5 * rng.standard_normal(_DIMS)
        for frame in frames
        for word in frame.split()
        if word != "{}"
    }
    for centre, words in zip(centres, categories.values(), strict=True):
        vector |= {word: centre + 0.6 * rng.standard_normal(_DIMS) for word in words}
    inside, preferred, strength = _patches(rng, len(categories))
    truth = Truth(
        root / "stimuli/vectors.txt",
        categories,
        lists["relations"],
        preferred,
        centres[preferred].T * strength,
    )

    write_text(
        root / "dataset_description.json", json.dumps({"Name": NAME, "BIDSVersion": "1.10.0"})
    )
    write_text(
        truth.vectors,
        "".join(f"{word} {' '.join(f'{x:.5f}' for x in v)}\n" for word, v in vector.items()),
    )
    for story in range(1, _STORIES + 1):
        events = _story(rng, frames, list(categories.values()))
        write_table(root / f"task-story{story}_events.tsv", events)
        write_text(
            root / f"task-story{story}_bold.json",
            json.dumps({"TaskName": f"story{story}", "RepetitionTime": TR}),
        )
        lag = (
            TR * np.arange(_VOLUMES)[:, None]
            - (events["onset"] + events["duration"] / 2).to_numpy()
        )
        signal = (
            hrf(lag)
            * events["duration"].to_numpy()
            @ np.array([vector[w] for w in events["word"]])
            @ truth.weights
        )
        for subject in range(1, _SUBJECTS + 1):
            name = f"sub-{subject:02}/func/sub-{subject:02}_task-story{story}"
            _write_run(root / name, inside, signal / 2 + _noise(rng, signal.shape))
    return truth


def _patches(
    rng: np.random.Generator, n: int
) -> tuple[NDArray[np.bool_], NDArray[np.intp], NDArray[np.float64]]:
    """Patches of cortex for each category, whose tuning fades towards their edges."""
    cortex = template(FSAVERAGE5)
    inside = np.isin(np.arange(2 * cortex.n_left), cortex.flat_faces)
    places = cortex.points["inflated"][inside]
    places[:, 0] += 300 * (np.flatnonzero(inside) >= cortex.n_left)  # keeps the hemispheres apart
    distances = [np.linalg.norm(places - places[rng.integers(len(places))], axis=1)]
    while len(distances) < 2 * _PATCHES * n:
        free = np.flatnonzero(np.min(distances, axis=0) > 1.7 * _RADIUS)
        distances.append(np.linalg.norm(places - places[rng.choice(free)], axis=1))
    nearest, distance = np.argmin(distances, axis=0), np.min(distances, axis=0) / _RADIUS
    return inside, np.where(distance < 1, nearest % n, -1), (distance < 1) * (1 - 0.7 * distance**2)


def _story(
    rng: np.random.Generator, frames: Sequence[str], categories: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """Sentences that each keep to one category, spoken at an uneven pace."""
    rows, time = [], 4.0
    while time < TR * _VOLUMES - 16:
        topic = categories[int(rng.integers(len(categories)))]
        for word in str(rng.choice(frames)).split():
            duration = round(rng.uniform(0.2, 0.45), 2)
            rows.append(
                (round(time, 2), duration, str(rng.choice(topic)) if word == "{}" else word)
            )
            time += duration
        time += rng.exponential(0.8)
    return pd.DataFrame(rows, columns=["onset", "duration", "word"])


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Autocorrelated noise on a slow drift."""
    drift = np.linspace(-1, 1, shape[0])[:, None] * rng.standard_normal(shape[1])
    return np.asarray(lfilter([1], [1, -0.4], rng.standard_normal(shape), axis=0) + drift)


def _write_run(stem: Path, inside: NDArray[np.bool_], response: NDArray[np.float64]) -> None:
    """A CIFTI file of the cortex without its medial wall."""
    left, right = (
        cifti2.BrainModelAxis.from_mask(half, name)
        for half, name in zip(np.split(inside, 2), CORTEX, strict=True)
    )
    axes = cifti2.SeriesAxis(0, TR, len(response)), left + right
    image = cifti2.Cifti2Image((1000 + 10 * response).astype(np.float32), axes)
    image.nifti_header.set_intent("ConnDenseSeries")
    stem.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(f"{stem}_space-fsaverage5_bold.dtseries.nii")
