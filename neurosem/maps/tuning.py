"""A model's weights on one embedding, as the matrix W of ``M = V W``."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import stats

from neurosem.core.multiple import fdr
from neurosem.data.errors import InputError
from neurosem.data.maps import Maps
from neurosem.encoding.model import FittedBand, Model, load_model
from neurosem.features.embedding import Embedding, as_items, known_items
from neurosem.features.sources import load_embedding
from neurosem.io.templates import regions_of

logger = logging.getLogger(__name__)

_DEAD = 1e-5  # of the median dimension's spread

type ModelSource = Model | str | os.PathLike[str]


class Scope(TypedDict, total=False):
    """Which part of a model is mapped.

    Attributes
    ----------
    band : the embedding's name, if the model has several.
    source : the new place of its vectors file.
    threshold : only sites that the model predicts at this q are mapped; 1 maps all.
    """

    band: str | None
    source: str | os.PathLike[str] | None
    threshold: float


@dataclass(frozen=True, eq=False)
class TestedMaps:
    """A map for each name, with its two-sided p-values and its FDR over the mapped sites."""

    value: Maps
    p: Maps
    q: Maps
    test: str


class Tuning:
    """``weights`` (dims, mapped sites): averaged over delays, of one length, and scaled by r.

    Raw weights are largest where the noise is, or where alpha is small.
    """

    def __init__(
        self,
        model: ModelSource,
        band: str | None = None,
        source: Any = None,
        threshold: float = 0.05,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.band = _word_band(self.model, band)
        loaded: Any = self.band.load(source)
        self.embedding: Embedding = getattr(loaded, "embedding", None) or load_embedding(
            **self.band.description
        )
        r, q = self.model.maps["r"], self.model.maps["q"]
        self.mapped = np.isfinite(r) if threshold >= 1 else q <= threshold
        copies = np.ones(len(self.band.weights)) / len(self.band.weights)
        self._blend = (
            copies if self.model.timing.delays else np.eye(len(copies))[0]
        )  # not an HRF's slope
        mean = np.tensordot(self._blend.astype(np.float32), self.band.weights, 1)[:, self.mapped]
        # A dead dimension, such as MiniLM has, gets huge weights that would swamp the rest.
        self._alive = self.band.scale[0] > _DEAD * np.median(self.band.scale[0])
        mean[~self._alive] = 0
        self.weights = mean * (
            r[self.mapped].clip(0) / np.linalg.norm(mean, axis=0).clip(1e-30)
        ).astype(np.float32)

    def vectors(self, words: Sequence[str], name: str) -> NDArray[np.float64]:
        """The vectors of those words that the embedding knows."""
        known = known_items(self.embedding, words)
        if not known:
            raise InputError(f"The embedding knows no word of {name}, such as {list(words[:3])}.")
        return self.embedding.embed(known).astype(np.float64)

    def centre(self) -> NDArray[np.float64]:
        """The mean of the distinct words that the model was fitted on."""
        return self.vectors(self.model.vocabulary, "the stories").mean(axis=0)

    def maps(self, names: Sequence[str], values: NDArray[np.floating]) -> Maps:
        """Values (names, mapped sites) as maps, NaN elsewhere."""
        full = np.full((len(names), len(self.mapped)), np.nan)
        full[:, self.mapped] = values
        return Maps(self.model.sites, dict(zip(names, full, strict=True)))

    def p_values(self, contrasts: NDArray[np.float64]) -> NDArray[np.float64]:
        """Two-sided p (contrasts, mapped sites) that cover the uncertainty of the weights."""
        assert self.band.evidence is not None
        columns = self._blend[:, None] * (contrasts * self._alive)[:, None] / self.band.scale
        z = self.band.evidence.z(
            columns.reshape(len(contrasts), -1), np.where(self.mapped, self.band.penalty, np.inf)
        )
        return 2 * stats.norm.sf(np.abs(z[:, self.mapped]))

    def tested(
        self,
        names: Sequence[str],
        contrasts: NDArray[np.float64],
        p: NDArray[np.float64],
        test: str,
    ) -> TestedMaps:
        """The maps of some vectors, with these p-values."""
        q = np.array([fdr(each, self.model.summary["method"]["fdr"]) for each in p])
        value = self.maps(names, contrasts @ self.weights)
        return TestedMaps(value, self.maps(names, p), self.maps(names, q), test)


def _word_band(model: Model, name: str | None) -> FittedBand:
    names = [each for each, band in model.bands.items() if band.evidence is not None]
    if not names:
        raise InputError(
            f"Semantic maps need a word embedding, and this model has only {list(model.bands)}."
        )
    if name not in names and (name is not None or len(names) > 1):
        raise InputError(f"The model's word embeddings are {names}. Choose one as `band`.")
    return model.bands[name or names[0]]


def usable_lists(known: Mapping[str, Sequence[Any]], item: str) -> list[str]:
    """The names of the lists that have a known item. The others get no map."""
    if empty := [name for name, items in known.items() if not items]:
        message = f"The embedding knows no {item} of {', '.join(empty)}."
        if len(empty) == len(known):
            raise InputError(message)
        logger.warning(message)
    return [name for name, items in known.items() if items]


def check_test(test: str) -> None:
    """Refuse an unknown test."""
    if test not in ("weights", "thesis"):
        raise InputError(f"test must be 'weights' or 'thesis', not {test!r}.")


def word_maps(model: ModelSource, words: Sequence[str], **scope: Unpack[Scope]) -> TestedMaps:
    """The map of each word or phrase, relative to the mean word of the stories.

    ``band``, ``source`` and ``threshold`` say what is mapped; see `Scope`.
    """
    tuning, words = Tuning(model, **scope), list(dict.fromkeys(as_items(words)))
    if unknown := [
        w for w, known in zip(words, tuning.embedding.known(words), strict=True) if not known
    ]:
        raise InputError(f"The embedding knows no word of these: {unknown[:10]}.")
    contrasts = tuning.vectors(words, "these") - tuning.centre()
    return tuning.tested(words, contrasts, tuning.p_values(contrasts), "weights")


def preferred_words(
    model: ModelSource,
    count: int = 10,
    *,
    words: Sequence[str] | None = None,
    by_region: bool = False,
    **scope: Unpack[Scope],
) -> pd.DataFrame:
    """The words that each mapped site, or each region's mapped sites, respond to most.

    Returns one row a site or region, with its words in order. They are chosen from ``words``, by
    default those of the stories.
    """
    tuning = Tuning(model, **scope)
    offered = list(dict.fromkeys(tuning.model.vocabulary if words is None else as_items(words)))
    choices = np.array(known_items(tuning.embedding, offered), object)
    vectors = tuning.vectors(list(choices), "these").astype(np.float32)
    weights = pd.DataFrame(tuning.weights.T, tuning.model.maps.to_frame().index[tuning.mapped])
    if by_region:
        if (regions := regions_of(tuning.model.sites)) is None:
            raise InputError("This model has no regions. Fit it with an atlas.")
        weights = weights.groupby(regions[tuning.mapped]).mean().rename_axis("region")
        weights = weights.drop("", errors="ignore")
    weights = weights[weights.any(axis=1)]  # a site that left the embedding out prefers nothing
    count, ranked = min(count, len(choices)), []
    for some in np.array_split(weights.to_numpy(), len(weights) // 1024 + 1):
        ranked.append(torch.from_numpy(some @ vectors.T).topk(count).indices.numpy())
    return pd.DataFrame(choices[np.vstack(ranked)], weights.index, range(1, count + 1))
