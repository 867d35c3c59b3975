"""Charts over lags, over time and over regions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from neurosem.encoding.model import Model
from neurosem.viz.figures import BLUE, GREY, grid, legend, panels, plain
from neurosem.viz.painting import palette
from neurosem.viz.results import SIGNIFICANT

_BEST = 8


def lag_chart(curves: pd.DataFrame, q: NDArray[np.float64], onset_delay: float) -> Figure:
    """All sites by lag, and the best sites' curves (Figure 6.18). ``curves`` is sites x lags."""
    figure, (image, lines) = panels(1, 2, (5, 3.6))
    lags, usable = 1000 * curves.columns.to_numpy(float), curves.notna().all(axis=1)
    keys = pd.DataFrame(
        {"other": ~(q <= SIGNIFICANT), "peak": curves.fillna(0).to_numpy().argmax(axis=1)}
    )
    ordered = curves.iloc[keys[usable.to_numpy()].sort_values(["other", "peak"]).index]
    most, half = ordered.abs().max(axis=None), np.ptp(lags) / max(1, len(lags) - 1) / 2 or 1
    extent = (lags[0] - half, lags[-1] + half, len(ordered), 0)
    shown = image.imshow(
        ordered,
        "RdBu_r",
        vmin=-most,
        vmax=most,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    image.axhline((q <= SIGNIFICANT).sum(), color="0.2", lw=0.7)
    image.set(xlabel="lag (ms)", ylabel=f"sites; q ≤ {SIGNIFICANT} above the line")
    figure.colorbar(shown, ax=image)
    best = ordered.loc[ordered.max(axis=1).nlargest(_BEST).index]
    drawn = [
        lines.plot(lags, curve, color=colour)[0]
        for curve, colour in zip(best.to_numpy(), palette(_BEST), strict=False)
    ]
    lines.axvline(1000 * onset_delay, color=GREY, ls="--", lw=0.8)
    lines.set(xlabel="lag (ms)", ylabel="held-out r")
    legend(figure, drawn, best.index)
    return figure


def region_chart(pooled: pd.DataFrame) -> Figure:
    """The curves of the best regions, from `pool_curves`."""
    names = pooled.groupby("region")["r"].max().nlargest(12).index
    figure, axes = grid(len(names), 4, (2.6, 1.9), sharey=True)
    for ax, name in zip(axes, names, strict=True):
        own = pooled[pooled["region"] == name]
        ax.fill_between(
            1000 * own["lag"],
            own["r"] - own["error"],
            own["r"] + own["error"],
            color=BLUE,
            alpha=0.25,
            lw=0,
        )
        ax.plot(1000 * own["lag"], own["r"], color=BLUE)
        ax.axhline(0, color=GREY, lw=0.6)
        ax.set_title(plain(f"{name} ({own['n_sites'].iloc[0]})"), fontsize=9)
    figure.supxlabel("lag (ms)", fontsize=10)
    figure.supylabel("held-out r", fontsize=10)
    return figure


def response_chart(model: Model) -> Figure:
    """Each band's weights by delay at the best sites; for several dimensions, their length."""
    figure, axes = grid(len(model.bands), 3, (4, 2.8))
    best, names = np.argsort(-model.maps["r"])[:_BEST], model.maps.to_frame().index
    for ax, (name, band) in zip(axes, model.bands.items(), strict=True):
        weights = band.weights[..., best] * band.scale[..., None]
        single = weights.shape[1] == 1
        ax.set_prop_cycle(color=palette(_BEST))
        ax.plot(model.timing.delays, weights[:, 0] if single else np.linalg.norm(weights, axis=1))
        ax.set(
            title=plain(name),
            xlabel="delay (s)",
            ylabel="weight" if single else "length of the weights",
        )
    legend(figure, axes[0].lines, names[best])
    return figure


def condition_chart(courses: pd.DataFrame) -> Figure:
    """Each condition's time course at some sites (Figure 6.15c)."""
    sites = courses.groupby("site", sort=False)
    figure, axes = grid(len(sites), 2, (5.2, 1.5), sharex=True)
    for ax, (site, own) in zip(axes, sites, strict=True):
        ax.set_prop_cycle(color=palette(own["condition"].nunique()))
        for _, course in own.groupby("condition", sort=False):
            ax.plot(course["time"], course["response"], lw=0.9)
        ax.set_title(plain(site), loc="left", fontsize=9)
        ax.set_ylabel("z")
    figure.supxlabel("seconds", fontsize=9)
    legend(figure, axes[0].lines, courses["condition"].unique())
    return figure


def region_bars(table: pd.DataFrame, regions: Sequence[str]) -> Figure:
    """Each effect's mean in some regions, from `Reproducibility.by_region` (Figure 6.16)."""
    effects = table.groupby("effect", sort=False)
    figure, (ax,) = panels(size=(3 + 0.7 * len(regions), 3.2))
    for index, ((_, rows), colour) in enumerate(zip(effects, palette(len(effects)), strict=True)):
        own, width = rows.set_index("region").reindex(regions), 0.8 / len(effects)
        x, error = np.arange(len(regions)) - 0.4 + width * (index + 0.5), own["error"].fillna(0)
        ax.bar(x, own["r"], width, yerr=error, color=colour, error_kw={"lw": 0.8})
        found = (own["q"] <= SIGNIFICANT).to_numpy()
        for place, top in zip(x[found], (own["r"].clip(0) + error)[found], strict=True):
            ax.text(place, top, "*", ha="center")
    ax.set_xticks(range(len(regions)), map(plain, regions), rotation=30, ha="right")
    ax.set_ylabel("mean r")
    legend(
        figure,
        [each for each in ax.containers if hasattr(each, "patches")],
        table["effect"].unique(),
    )
    return figure
