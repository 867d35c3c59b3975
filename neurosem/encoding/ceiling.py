"""The highest r that the noise allows, and scores as a share of it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurosem.data.errors import InputError
from neurosem.encoding.effects import Values
from neurosem.encoding.inputs import as_responses

_VALUES = 2**24  # at a time


def noise_ceiling(repeats: Sequence[Any], *, averaged: int) -> Values:
    """The r that a perfect model would reach at each site, from repeats of one stimulus.

    The repeats' mean correlation is the share of a single recording that is signal. The
    Spearman-Brown formula carries it to the data that were scored.

    Parameters
    ----------
    repeats : list of (samples, sites)
        Cleaned and aligned. With subjects as repeats, it is the ceiling of what they share.
    averaged : int
        How many repeats were averaged into the data that were scored: 1 for single recordings.
    """
    if averaged < 1:
        raise InputError(
            f"averaged is the number of repeats in the scored data, at least 1, not {averaged}."
        )
    reliability = []
    for unit, present in _unit_batches(repeats):
        count = present.sum(axis=0)
        pairs = np.where(count > 1, count * (count - 1), np.nan)
        reliability.append((np.square(unit.sum(axis=0)).sum(axis=0) - count) / pairs)
    share = np.concatenate(reliability).clip(0, 1)
    return np.asarray(np.sqrt(averaged * share / (1 + (averaged - 1) * share)))


def subject_ceiling(subjects: Sequence[Any]) -> tuple[Values, Values]:
    """Bounds on the r of a model of what subjects share, each (subjects, sites).

    The lower bound is a subject's correlation with the mean of the others, and the upper is with
    the mean of all (Nili et al. 2014). ``subjects`` is a list of aligned (samples, sites).
    """
    bounds = []
    for unit, present in _unit_batches(subjects):
        total = unit.sum(axis=0)
        product, power = np.einsum("snv,nv->sv", unit, total), np.square(total).sum(axis=0)
        product[~present | (present.sum(axis=0) < 2)] = np.nan
        bounds.append([(product - 1) / np.sqrt(power - 2 * product + 1), product / np.sqrt(power)])
    lower, upper = np.concatenate(bounds, axis=2)
    return lower, upper


def normalise(r: ArrayLike, ceiling: ArrayLike, floor: float = 0.1) -> Values:
    """``r / ceiling``, and NaN where the ceiling is below ``floor``: too noisy to divide by."""
    limit = np.asarray(ceiling, np.float64)
    return np.asarray(r, np.float64) / np.where(limit >= floor, limit, np.nan)


def _unit_batches(recordings: Sequence[Any]) -> Iterator[tuple[Values, NDArray[np.bool_]]]:
    """Centred columns of length 1, (recordings, samples, some sites), and which of them vary."""
    arrays = [as_responses(each) for each in recordings]
    if len(arrays) < 2 or len({tuple(each.shape) for each in arrays}) > 1:
        raise InputError(
            "Give at least two (samples, sites) of one shape, not "
            f"{[each.shape for each in arrays]}."
        )
    samples, sites = arrays[0].shape
    for start in range(0, sites, step := max(1, _VALUES // (samples * len(arrays)))):
        y = np.array([each[:, start : start + step] for each in arrays], np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            y -= y[:, :1].copy()
            y -= y.mean(axis=1, keepdims=True)
            y /= np.linalg.norm(y, axis=1, keepdims=True)
        present = np.isfinite(y).all(axis=1)
        yield np.where(present[:, None], y, 0), present
