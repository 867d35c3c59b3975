"""Measured and predicted time courses, by region (thesis Figure 6.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.sites import Sites
from neurosem.io.templates import regions_of

_BEST_SITES = 12


@dataclass(frozen=True, eq=False)
class Courses:
    """Held-out data and predictions (samples, regions), with the best predicted region first."""

    names: Sequence[str]
    measured: NDArray[np.float32]
    predicted: NDArray[np.float32]

    @classmethod
    def of(cls, excerpt: NDArray[np.float32], r: NDArray[np.float64], sites: Sites) -> "Courses":
        """Average an `Evaluation`'s excerpt within regions. Without any, keep the best sites."""
        if (regions := regions_of(sites)) is None:
            regions, best = np.full(len(r), "", object), np.argsort(-r)[:_BEST_SITES]
            regions[best] = [f"site {each}" for each in best]
        kept = np.flatnonzero((regions != "") & np.isfinite(r))
        members = pd.Series(kept).groupby(regions[kept]).agg(list)
        names = sorted(members.index, key=lambda name: -r[members[name]].mean())
        means = np.zeros((*excerpt.shape[:2], len(names)), np.float32)
        for index, name in enumerate(names):
            own = excerpt[..., members[name]]
            means[0, :, index] = own[0].mean(axis=1)
            means[1, :, index] = (own[1] * r[members[name]].clip(1e-3)).mean(axis=1)
        return cls([str(name) for name in names], means[0], means[1])
