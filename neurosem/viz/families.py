"""The three figures of Mei et al., from the tables of `compare_trials`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from neurosem.viz.figures import legend, panels, plain
from neurosem.viz.painting import palette

_REGIONS = 16


def model_chart(means: pd.DataFrame, measure: str) -> Figure:
    """Figure 1: each model's score by region, with a panel for each condition."""
    return _bars(means.assign(value=means["score"], bar=means["model"]), measure)


def pair_chart(pairs: pd.DataFrame, measure: str) -> Figure:
    """Figure 2: each pair's difference."""
    names = pairs["model"] + " \N{MINUS SIGN} " + pairs["minus"]
    return _bars(pairs.assign(value=pairs["difference"], bar=names), f"difference in {measure}")


def lead_chart(leads: pd.DataFrame, tests: pd.DataFrame, measure: str) -> Figure:
    """Figure 3: violins of the vision models' lead. A star marks a difference between conditions."""
    regions, conditions = _largest(leads, "lead"), list(leads["condition"].unique())
    figure, (ax,) = panels(size=(3 + 1.1 * len(regions), 3.4))
    width, colours = 0.8 / len(conditions), palette(len(conditions))
    for (condition, region), own in leads.dropna().groupby(["condition", "region"])["lead"]:
        if region in regions:
            place = (
                regions.index(region) - 0.4 + width * ((index := conditions.index(condition)) + 0.5)
            )
            parts = ax.violinplot(
                own, [place], widths=0.9 * width, showextrema=False, quantiles=[0.25, 0.5, 0.75]
            )
            parts["bodies"][0].set(color=colours[index], alpha=0.7)
            parts["cquantiles"].set(color="0.15", lw=0.8)
    for region in set(tests["region"][tests["p_bonferroni"] <= 0.05]) & set(regions):
        ax.text(regions.index(region), 0.95, "*", ha="center", transform=ax.get_xaxis_transform())
    _label(ax, regions, f"vision \N{MINUS SIGN} word, {measure}")
    legend(figure, [Patch(color=colour) for colour in colours], conditions)
    return figure


def _largest(table: pd.DataFrame, column: str) -> list[Any]:
    return sorted(table[column].abs().groupby(table["region"]).mean().nlargest(_REGIONS).index)


def _bars(table: pd.DataFrame, label: str) -> Figure:
    regions, bars = _largest(table, "value"), list(table["bar"].unique())
    conditions, width, colours = table.groupby("condition"), 0.8 / len(bars), palette(len(bars))
    size = 4 + len(regions) * (0.3 + 0.12 * len(bars)), 2.8
    figure, axes = panels(len(conditions), 1, size, sharey=True)
    for ax, (condition, rows) in zip(axes, conditions, strict=True):
        for index, name in enumerate(bars):
            wanted = ["value", "low", "high", "chance", "p_bonferroni"]
            own = (
                rows[rows["bar"] == name].set_index("region").reindex(index=regions, columns=wanted)
            )
            x, found = (
                np.arange(len(regions)) - 0.4 + width * (index + 0.5),
                own["p_bonferroni"] <= 0.05,
            )
            ax.bar(x, own["value"], width, color=colours[index])
            ax.vlines(x, own["low"], own["high"], "0.2", lw=0.8)
            ax.hlines(own["chance"], x - width / 2, x + width / 2, "black", lw=1.2)
            for place, top in zip(x[found], own["high"][found].clip(0), strict=True):
                ax.text(place, top, "*", ha="center")
        ax.set_title(plain(condition), fontsize=10)
        _label(ax, regions, label)
    legend(figure, [Patch(color=colour) for colour in colours], bars)
    return figure


def _label(ax: Any, regions: Sequence[str], label: str) -> None:
    ax.axhline(0, color="0.5", lw=0.6)
    ax.set_xticks(range(len(regions)), map(plain, regions), rotation=30 * (len(regions) > 7))
    ax.set_ylabel(label, fontsize=9)
