"""Tests and intervals across subjects, for scores (subjects, sites) that may have gaps."""

import numpy as np
from scipy import stats

from neurosem.core.multiple import FdrMethod, fdr
from neurosem.core.scores import resample_counts
from neurosem.encoding.effects import Effect, Values


def t_test(scores: Values) -> Values:
    """p-values that the mean of each column is above zero."""
    present = np.ma.masked_invalid(scores)
    count = present.count(axis=0)
    t = (present.mean(axis=0) / (present.std(axis=0, ddof=1) + 1e-12) * np.sqrt(count)).filled(
        np.nan
    )
    return np.asarray(stats.t.sf(t, count - 1))


def over_subjects_too(effect: Effect, scores: Values, method: FdrMethod) -> Effect:
    """``effect``, significant only where a t-test across the subjects' scores is as well."""
    across = t_test(scores)
    p = np.maximum(effect.p, across)
    family = np.maximum(effect.p_family, (across * np.isfinite(p).sum()).clip(max=1))
    return Effect(effect.value, p, fdr(p, method), family, effect.regions)


def bootstrap_mean(scores: Values, confidence: float, seed: int) -> Values:
    """Percentile limits of each column's mean, expanded for few subjects (Hesterberg 2015)."""
    n = len(scores)
    counts = resample_counts(n, seed)
    tail = stats.norm.cdf(np.sqrt(n / (n - 1)) * stats.t.ppf((1 - confidence) / 2, n - 1))
    limits = []
    for some in np.array_split(scores, -(-scores.shape[1] // 4096), axis=1):
        present = np.isfinite(some)
        means = counts @ np.where(present, some, 0) / (counts @ present.astype(float)).clip(1)
        limits.append(np.quantile(means, [tail, 1 - tail], axis=0))
    return np.hstack(limits)
