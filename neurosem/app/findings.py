"""What an analysis of one job hands to the output folder and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neurosem.data.maps import Maps
from neurosem.encoding.effects import Effect
from neurosem.encoding.model import Model
from neurosem.viz.painting import Painting
from neurosem.viz.results import SIGNIFICANT

STATS = {
    "r": "Pearson r. For a model, between prediction and held-out data, averaged over folds.",
    "r2": "Explained variance of held-out trials, averaged over shuffles.",
    "p": "The p-value of r, which is one-sided except for a feature's map.",
    "q": "False discovery rate of r.",
    "pfwe": "p-value of r with family-wise control, by the maximum statistic.",
    "alpha": "The ridge penalty of the final fit, on features of unit variance.",
    "baseline": "r of the baseline model.",
    "gain": "r minus the baseline's r.",
    "gainp": "One-sided p-value of the gain.",
    "gainq": "False discovery rate of the gain.",
    "lag": "The lag at which r peaks, in seconds.",
    "latency": "The lag minus the onset delay, in seconds, at sites with q <= 0.05.",
}


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything that is written for one subject, or for the group.

    Attributes
    ----------
    maps : the `STATS` of each contrast, which is "" where there is only one.
    scores : its part of a row of ``scores.tsv``.
    summary : plain data for the provenance file, with the ``method`` and any ``notes``.
    tables, figures : by their files' suffix, with captions. A table without one is not in the report.
    """

    maps: Mapping[str, Maps]
    scores: Mapping[str, Any]
    summary: Mapping[str, Any]
    model: Model | None = None
    paintings: Sequence[Painting] = ()
    tables: Mapping[str, tuple[pd.DataFrame, str]] = field(default_factory=dict)
    figures: Mapping[str, tuple[Figure, str]] = field(default_factory=dict)
    methods: str = ""


def stats_of(effect: Effect) -> dict[str, Any]:
    """A tested correlation's maps."""
    return {"r": effect.value, "p": effect.p, "q": effect.q, "pfwe": effect.p_family}


def score_stats(result: Any) -> dict[str, Any]:
    """The maps of an `Evaluation` or a `Lagged`, with any baseline's."""
    maps = stats_of(Effect(result.r, result.p, result.q, result.p_family))
    if (gain := result.gain) is not None:
        maps |= {
            "baseline": result.baseline_r,
            "gain": gain.value,
            "gainp": gain.p,
            "gainq": gain.q,
        }
    return maps


def scores_of(maps: Mapping[str, Any], protocol: str) -> dict[str, Any]:
    """What ``scores.tsv`` says of some maps."""

    def passing(q: str) -> int | None:
        return (
            int((maps[q] <= SIGNIFICANT).sum()) if np.isfinite(maps.get(q, np.nan)).any() else None
        )

    return {
        "n_sites": int(np.isfinite(maps["r"]).sum()),
        "mean_r": float(np.nanmean(maps["r"])),
        "max_r": float(np.nanmax(maps["r"])),
        "n_significant": passing("q"),
        "n_excluded": int(np.isnan(maps["r"]).sum()),
        "baseline_r": float(np.nanmean(maps["baseline"])) if "baseline" in maps else None,
        "n_gain": passing("gainq"),
        "protocol": protocol,
    }
