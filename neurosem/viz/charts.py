"""Plots of a model and of its categories that are not maps."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neurosem.encoding.courses import Courses
from neurosem.encoding.model import Model
from neurosem.viz.figures import BLUE, GREY, RED, grid, panels, plain
from neurosem.viz.results import SIGNIFICANT


def fit_chart(model: Model) -> Figure:
    """The scores, beside the baseline's if there is one, and the alphas that were chosen."""
    maps, (figure, (scores, alphas)) = model.maps, panels(1, 2)
    r, found = maps["r"], maps["q"] <= SIGNIFICANT
    groups = [np.isfinite(r) & ~found, found]
    style = {"stacked": True, "color": [GREY, BLUE], "label": ["other sites", f"q ≤ {SIGNIFICANT}"]}
    if "baseline" in maps:
        size = float(np.clip(3000 / len(r), 2, 20))
        for own, colour in zip(groups, (GREY, BLUE), strict=True):
            scores.scatter(maps["baseline"][own], r[own], size, colour, lw=0, rasterized=True)
        scores.axline((0, 0), slope=1, color="0.2", lw=0.7)
        scores.set(xlabel="the baseline's r", ylabel="the model's r")
    else:
        scores.hist([r[own] for own in groups], 40, **style)
        scores.set(xlabel="held-out r", ylabel="sites")
    alphas.hist([np.log10(maps["alpha"][own].clip(1e-12)) for own in groups], 30, **style)
    alphas.set(xlabel="log₁₀ alpha", ylabel="sites")
    alphas.legend(frameon=False, fontsize=8)
    return figure


def course_chart(
    courses: Courses, tr: float, count: int = 6, words: Sequence[tuple[float, str]] = ()
) -> Figure:
    """Measured against predicted responses in the best regions (Figures 6.4 and 6.6)."""
    layout = (1, (11, 1.7)) if words else (2, (5.2, 1.5))
    figure, axes = grid(min(count, len(courses.names)), *layout, sharex=True)
    for onset, word in words:
        axes[-1].text(
            onset,
            -0.2,
            plain(word[:14]),
            rotation=90,
            size=6,
            ha="center",
            va="top",
            transform=axes[-1].get_xaxis_transform(),
        )
    for index, ax in enumerate(axes):
        pair = [
            each[:, index] - each[:, index].mean() for each in (courses.measured, courses.predicted)
        ]
        measured, predicted = (each / (each.std() or 1) for each in pair)
        time = tr * np.arange(len(measured))
        ax.plot(time, measured, color=BLUE, lw=0.9, label="measured")
        ax.plot(time, predicted, color=RED, lw=0.9, label="predicted")
        title = f"{courses.names[index]}, r = {(measured * predicted).mean():.2f}"
        ax.set_title(plain(title), loc="left", fontsize=9)
        ax.set_ylabel("z")
    figure.supxlabel("seconds of held-out data", fontsize=9)
    figure.legend(handles=axes[0].lines, loc="outside upper right", ncols=2, frameon=False)
    return figure


def category_chart(sides: pd.DataFrame, ratings: Mapping[str, pd.Series] | None) -> Figure:
    """Each category's share of sites on the left and the right, and its concreteness (Figure 6.8)."""
    sides = sides.loc[sides[["left", "right"]].sum(axis=1).nlargest(30).index].sort_values("index")
    figure, axes = panels(1, 2 if ratings else 1, (4.4, 1 + 0.25 * len(sides)), sharey=True)
    rows, total = np.arange(len(sides)), (sides["left"] + sides["right"]).clip(lower=1)
    for side, sign, colour in (("left", -1, BLUE), ("right", 1, RED)):
        bars = axes[0].barh(rows, sign * 100 * sides[side] / total, color=colour)
        axes[0].bar_label(bars, sides[side], fontsize=7, padding=2)
    axes[0].set(xlim=(-120, 120), xlabel="% of its sites on the left and on the right")
    axes[0].set_xticks([-100, -50, 0, 50, 100], [100, 50, 0, 50, 100])
    if ratings:
        boxes = [ratings[name].to_numpy() for name in sides.index]
        axes[1].boxplot(boxes, positions=rows, orientation="horizontal", showfliers=False)
        axes[1].set(xlim=(1, 5.1), xlabel="concreteness")
    axes[0].set_yticks(rows, [plain(name) for name in sides.index])
    return figure
