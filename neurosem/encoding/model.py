"""What a fit leaves, and its file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.core.contrasts import Evidence
from neurosem.data.errors import InputError
from neurosem.data.maps import Maps
from neurosem.data.sites import Sites
from neurosem.encoding.courses import Courses
from neurosem.features.bands import Band
from neurosem.features.design import Features
from neurosem.features.saved import SAVED_ENDING
from neurosem.features.sources import load_band
from neurosem.features.timing import Timing
from neurosem.io.events import as_events
from neurosem.io.hdf5 import read_tree, with_tuples, write_tree
from neurosem.io.sites import sites_from_tree, sites_to_tree

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class FittedBand:
    """One feature space of a model.

    Attributes
    ----------
    description, fingerprint : what loads the band again, and what tells if its source has changed.
    weights : (delays, dims, sites)
        z-scored response for a unit of each dimension, in the embedding's own space.
    scale : (delays, dims)
        Each column's standard deviation in the fit. ``weights * scale`` is what the ridge penalised.
    penalty : (sites,)
        Alpha over the band's weight; infinite where a site left the band out.
    evidence : for a word embedding, what the tests of its semantic maps need.
    """

    description: Mapping[str, Any]
    fingerprint: str
    weights: NDArray[np.float32]
    scale: NDArray[np.float64]
    penalty: NDArray[np.float64]
    evidence: Evidence | None = None

    def load(self, source: str | os.PathLike[str] | None = None) -> Band:
        """The band that was fitted, from its old place or from ``source``."""
        description = {
            **self.description,
            "source": os.fspath(source or self.description["source"]),
        }
        band = load_band(
            {"source": str(source)} if str(source).endswith(SAVED_ENDING) else description
        )
        if band.fingerprint != self.fingerprint:
            raise InputError(
                f"{description['source']} is not what this model was fitted with: its content "
                "differs."
            )
        return band


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted and tested encoding model.

    Attributes
    ----------
    bands : a `FittedBand` for each name.
    maps : ``r``, ``p``, ``q``, ``pfwe`` and ``alpha``; with a baseline also ``baseline``, ``gain``,
        ``gainp`` and ``gainq``.
    fold_r : (folds, sites)
    tr : seconds between the samples that it was fitted to.
    summary : how it was fitted and tested, vocabulary coverage, and what was left out.
    vocabulary : the stimuli's distinct words, if a band embeds them.
    courses : a stretch of held-out data beside its prediction.
    """

    bands: Mapping[str, FittedBand]
    timing: Timing
    maps: Maps
    fold_r: NDArray[np.float64]
    tr: float
    summary: Mapping[str, Any]
    vocabulary: Sequence[str] = ()
    courses: Courses | None = None

    @property
    def sites(self) -> Sites:
        return self.maps.sites

    def predict(
        self,
        events: pd.DataFrame | str | os.PathLike[str],
        n_samples: int | None = None,
        *,
        start: float = 0.0,
        stimuli: str | os.PathLike[str] = ".",
        sources: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> NDArray[np.float32]:
        """The response to a new story, (samples, sites), in z-scored units about its own mean.

        Parameters
        ----------
        events : DataFrame or path
            As `read_events` gives or reads.
        n_samples : int, optional
            By default, until 10 s after the last event. Samples are `tr` apart.
        start : float
            The time of the first sample on the events' clock.
        stimuli : path
            The folder that ``stim_file`` is relative to.
        sources : dict, optional
            The new place of a band's vectors file, or its saved features, by the band's name.
        """
        own = as_events(events, Path(stimuli))
        table = own.table
        if n_samples is None:
            n_samples = (
                int(((table["onset"] + table["duration"].fillna(0)).max() + 10 - start) / self.tr)
                + 1
            )
        features = Features(
            [band.load((sources or {}).get(name)) for name, band in self.bands.items()], self.timing
        )
        designs = features.design(own, start + self.tr * np.arange(n_samples), self.tr)
        prediction = np.zeros((n_samples, len(self.sites)), np.float32)
        for x, band in zip(designs, self.bands.values(), strict=True):
            prediction += (x - x.mean(axis=0)).astype(np.float32) @ band.weights.reshape(
                -1, len(self.sites)
            )
        return prediction

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as HDF5."""
        tree = {
            "bands": {
                str(i): {
                    "name": name,
                    **vars(band),
                    "evidence": band.evidence and vars(band.evidence),
                }
                for i, (name, band) in enumerate(self.bands.items())
            },
            "timing": asdict(self.timing),
            "maps": dict(self.maps),
            "sites": sites_to_tree(self.sites),
            "fold_r": self.fold_r,
            "tr": self.tr,
            "vocabulary": list(self.vocabulary),
            "courses": self.courses and vars(self.courses),
            "summary": [self.summary],  # one JSON text, since its keys hold users' words
        }
        write_tree(Path(path), "model", FORMAT_VERSION, tree)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a `Model` that ``neurosem run`` or `Model.save` wrote."""
    tree = read_tree(Path(path), "model", FORMAT_VERSION)
    bands: Sequence[dict[str, Any]] = list(tree["bands"].values())
    for band in bands:
        band["evidence"] = band["evidence"] and Evidence(**band["evidence"])
    return Model(
        {band.pop("name"): FittedBand(**band) for band in bands},
        Timing(**with_tuples(tree["timing"])),
        Maps(sites_from_tree(tree["sites"]), tree["maps"]),
        tree["fold_r"],
        tree["tr"],
        tree["summary"][0],
        tree["vocabulary"],
        tree["courses"] and Courses(**tree["courses"]),
    )
