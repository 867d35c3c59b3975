"""What repeats of a stimulus have in common, and how that follows a feature (thesis 6.3.1).

A mean over pairs is a sum of terms in which each recording meets the sum of those before it.
Each term is a table of block products, so one block permutation moves all of them together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from neurosem.core.batches import Batch, Responses, pilot_batch
from neurosem.core.folds import Fold
from neurosem.core.linalg import Rows
from neurosem.core.multiple import fdr
from neurosem.core.scores import unit_length
from neurosem.data.errors import InputError
from neurosem.data.samples import label_codes
from neurosem.encoding.effects import Effect, Regions, Tally, Values
from neurosem.encoding.inputs import as_design, as_responses
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.subjects import over_subjects_too, t_test

type Term = tuple[Tensor, Tensor]  # two series (time, sites), whose products add up to a score


@dataclass(frozen=True, eq=False)
class Reproducibility:
    """Tested mean correlations, by name.

    Attributes
    ----------
    effects : for each condition, between its repeats; for each pair of conditions, as
        ``"a & b"``; for each condition, as ``"a between subjects"``; and for each feature, as
        ``"feature in a"``, with the mean recording. Only features are tested two-sided.
    subject_r : (subjects, sites) for the effects that are means of each subject's own.
    block : the permuted blocks' length in seconds.
    """

    effects: Mapping[str, Effect]
    subject_r: Mapping[str, Values]
    regions: Regions | None
    block: float
    notes: Sequence[str]

    def by_region(self) -> pd.DataFrame:
        """Each effect's mean in each region, with its standard error over subjects (Figure 6.16)."""
        if self.regions is None:
            raise InputError("Give `regions` to reproducibility() for a table by region.")
        tables = {}
        for name, effect in self.effects.items():
            assert effect.regions is not None
            table = effect.regions.rename(columns={"value": "r"}).assign(error=np.nan)
            if len(scores := self.subject_r.get(name, ())) > 1:
                means = pd.DataFrame(np.transpose(scores)).groupby(self.regions.codes).mean()
                means = means.drop(-1, errors="ignore")
                table["error"] = means.sem(axis=1).to_numpy()
                if len(scores) > 2:
                    table["p"] = np.maximum(table["p"], t_test(means.to_numpy().T))
            tables[name] = table.assign(q=fdr(table["p"]))
        return pd.concat(tables, names=["effect"])


def reproducibility(
    recordings: Sequence[Any],
    *,
    conditions: Sequence[str] | None = None,
    subjects: Sequence[str] | None = None,
    features: Mapping[str, ArrayLike] | None = None,
    regions: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Reproducibility:
    """Correlate recordings of one stimulus, and test each mean by block permutation.

    With three subjects or more, a mean of their own scores must also pass a t-test across them.

    Parameters
    ----------
    recordings : list of (samples, sites), cleaned and aligned.
    conditions, subjects : a label for each recording; by default all have the same.
    features : dict, optional
        Time series (samples,) that already have the response's delay, as `design_matrix` gives.
    regions : (sites,), optional
    **options
        ``tr``, which is needed, and ``permutations``, ``block``, ``fdr``, ``seed`` and ``progress``.
    """
    arrays = [as_responses(each) for each in recordings]
    if len({tuple(each.shape) for each in arrays}) != 1:
        raise InputError(
            f"Give recordings (samples, sites) of one shape, not {[a.shape for a in arrays]}."
        )
    labels = ["all"] * len(arrays) if conditions is None else conditions
    return correlate(
        _Stacked(arrays), labels, subjects, features or {}, regions, Settings(**options)
    )


def feature_map(feature: ArrayLike, Y: Any, **options: Unpack[Options]) -> Effect:
    """Each site's correlation with a time series (samples,), tested two-sided; see `reproducibility`."""
    return reproducibility([Y], features={"it": feature}, **options).effects["it in all"]


def correlate(
    stacked: Responses,
    conditions: Sequence[str],
    subjects: Sequence[str] | None,
    features: Mapping[str, ArrayLike],
    regions: ArrayLike | None,
    settings: Settings,
) -> Reproducibility:
    """`reproducibility`, for recordings whose rows follow each other in one array."""
    if settings.tr is None:
        raise InputError("Give tr, the seconds between samples.")
    n, n_sites = stacked.shape[0] // len(conditions), stacked.shape[1]
    study = _Whole(None, np.zeros((n, 1)), settings)
    series = {name: as_design(np.reshape(each, (-1, 1)), n) for name, each in features.items()}
    design = _Pairs(
        np.asarray(conditions, str), label_codes(subjects, len(conditions), "subjects"), series
    )
    pilot = dict(design.terms(pilot_batch(stacked, study.device)))
    if not pilot:
        raise InputError("There is nothing to correlate: give two recordings, or a feature.")
    memory = {
        name: study.lag_variance(*([each] for each in terms[-1][-1]))
        for name, terms in pilot.items()
    }
    block = max(each.block_length(study.shortest) for each in memory.values())
    null, grouped = study.null(block), Regions.of(regions, n_sites)
    tallies = {
        name: Tally(
            study, null, study.widening(each.widening(block)), n_sites,
            two_sided=name in design.of_features, regions=grouped,
        )
        for name, each in memory.items()
    }  # fmt: skip
    scores = {name: np.empty((len(terms), n_sites)) for name, terms in pilot.items()}
    for batch in study.batches(stacked, 8 * stacked.shape[0] + 3 * null.table_rows, "Correlating"):
        for name, subjects_terms in design.terms(batch):
            r = torch.stack(
                [torch.stack([(a * b).sum(0) for a, b in own]).sum(0) for own in subjects_terms]
            )
            table = sum(null.table([a], [b]) for own in subjects_terms for a, b in own)
            scores[name][:, batch.sites] = batch.where_usable(r)
            tallies[name].add(batch.sites, batch.usable, r.mean(0), torch.as_tensor(table) / len(r))
    effects = {name: tally.effect() for name, tally in tallies.items()}
    for name, own in scores.items():
        if len(own) > 2:
            effects[name] = over_subjects_too(effects[name], own, settings.fdr)
    return Reproducibility(effects, scores, grouped, block * settings.tr, study.notes)


class _Whole(Study):
    """Nothing is fitted, so all rows are one held-out fold."""

    def _folds(self, cv: Any, rows: Rows) -> list[Fold]:
        return [Fold(rows[:0], rows)]


class _Pairs:
    """Which recordings each effect correlates."""

    def __init__(
        self,
        condition: NDArray[np.str_],
        subject: Rows,
        features: Mapping[str, NDArray[np.floating]],
    ) -> None:
        self._count, self._names = len(condition), list(dict.fromkeys(condition.tolist()))
        self._members = [
            {
                name: np.flatnonzero((subject == code) & (condition == name)).tolist()
                for name in self._names
            }
            for code in range(subject.max() + 1)
        ]
        self.of_features = {
            f"{feature} in {name}": (unit_length(torch.as_tensor(values)), name)
            for feature, values in features.items()
            for name in self._names
        }

    def terms(self, batch: Batch) -> Iterator[tuple[str, list[list[Term]]]]:
        """Each effect's name, and each subject's terms."""
        unit = [unit_length(each) for each in batch.y.unflatten(0, (self._count, -1))]
        subjects = [
            {name: [unit[i] for i in own] for name, own in each.items() if own}
            for each in self._members
        ]
        means = [
            {name: torch.stack(own).mean(0) for name, own in each.items()} for each in subjects
        ]
        for name in self._names:
            if within := [_among(each[name]) for each in subjects if len(each.get(name, ())) > 1]:
                yield name, within
        for a, b in combinations(self._names, 2):
            if shared := [[(each[a], each[b])] for each in means if a in each and b in each]:
                yield f"{a} & {b}", shared
        everyone = {name: [each[name] for each in means if name in each] for name in self._names}
        for name, own in everyone.items():
            if len(own) > 1:
                yield f"{name} between subjects", [_among(own)]
        for title, (values, name) in self.of_features.items():
            mean = unit_length(torch.stack(everyone[name]).mean(0))
            yield title, [[(values.to(mean).expand_as(mean), mean)]]


def _among(series: Sequence[Tensor]) -> list[Term]:
    earlier = torch.stack(list(series[:-1])).cumsum(0) / (len(series) * (len(series) - 1) / 2)
    return list(zip(earlier, series[1:], strict=True))


class _Stacked:
    dtype = np.dtype(np.float32)

    def __init__(self, arrays: Sequence[Responses]) -> None:
        self._arrays, self.shape = arrays, (len(arrays) * arrays[0].shape[0], arrays[0].shape[1])

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray[np.floating]:
        """Each is z-scored by itself. A site that is constant in any of them is missing."""
        parts = np.array([each[:, key[1]] for each in self._arrays], np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = (parts - parts.mean(axis=1, keepdims=True)) / (parts - parts[:, :1]).std(
                axis=1, keepdims=True
            )
        return parts.reshape(self.shape[0], -1)[key[0]]
