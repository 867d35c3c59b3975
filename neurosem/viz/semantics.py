"""The figures of the thesis's chapter 5, from the tables of `evaluate_semantics`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import ImageOps

from neurosem.io.files import File
from neurosem.io.media import read_picture
from neurosem.viz.figures import BLUE, GREY, RED, grid, kept, legend, panels, plain

if TYPE_CHECKING:
    from neurosem.semantics.search import PictureIndex


def _by_model(
    table: pd.DataFrame, columns: int, size: tuple[float, float]
) -> tuple[Figure, Iterator[Any]]:
    """A row of panels for each model, with that model's part of the table."""
    parts = list(table.groupby("model", sort=False))
    figure, axes = grid(columns * len(parts), columns if columns > 1 else 3, size)
    for (name, _), ax in zip(parts, axes[::columns], strict=True):
        ax.set_title(plain(name), fontsize=9, loc="left")
    return figure, (
        (own, axes[k * columns : (k + 1) * columns]) for k, (_, own) in enumerate(parts)
    )


def scatter(table: pd.DataFrame, x: str, y: str) -> Figure:
    """Two columns against each other, for each model."""
    figure, rows = _by_model(table, 1, (3.6, 3.0))
    for own, [ax] in rows:
        ax.scatter(own[x], own[y], 10, BLUE, alpha=0.6, lw=0, rasterized=True)
        ax.set(xlabel=f"{x} (r = {own[x].corr(own[y]):.3f})", ylabel=y)
    return figure


def distributions(words: pd.DataFrame) -> Figure:
    """Each category's cumulative distribution on each axis, from blue (low mean) to red (Figure 5.3)."""
    names = list(words.filter(like="axis"))
    figure, rows = _by_model(words, len(names), (2.2, 2.2))
    for own, axes in rows:
        for ax, name in zip(axes, names, strict=True):
            values = own.groupby("category")[name]
            order = values.mean().sort_values().index
            for category, colour in zip(
                order, colormaps["coolwarm"](np.linspace(0, 1, len(order))), strict=True
            ):
                each = np.sort(values.get_group(category))
                ax.plot(each, np.linspace(0, 1, len(each)), color=colour, lw=0.6)
            ax.set_xlabel(plain(f"{name}\n{order[0]} … {order[-1]}"), fontsize=7)
    return figure


def planes(categories: pd.DataFrame) -> Figure:
    """The categories on the first three axes, which are red, green and blue (Figures 5.4 to 5.6)."""
    names = list(categories.filter(like="axis"))[:3]
    pairs = list(combinations(names, 2))
    figure, rows = _by_model(categories, len(pairs), (4.6, 4.2))
    for own, axes in rows:
        scaled = ((own[names] - own[names].min()) / (own[names].max() - own[names].min())).set_axis(
            own["category"]
        )
        for ax, (x, y) in zip(axes, pairs, strict=True):
            ax.scatter(
                own[x], own[y], 30, scaled.reindex(columns=[*names, ""][:3]).fillna(0).to_numpy()
            )
            ax.set(xlabel=x, ylabel=y)
            taken: list[Any] = []
            for (name, *place), point in zip(
                scaled[[x, y]].itertuples(), own[[x, y]].to_numpy(), strict=True
            ):
                if all((np.abs(np.subtract(place, other)) > [0.17, 0.04]).any() for other in taken):
                    taken.append(place)
                    ax.annotate(
                        plain(name),
                        point,
                        (0, 4),
                        textcoords="offset points",
                        ha="center",
                        fontsize=6,
                    )
    return figure


def boxes(groups: Mapping[str, pd.DataFrame], label: str) -> Figure:
    """Each model's (columns) scores in each group (Figures 5.7, 5.11)."""
    figure, [ax] = panels(size=(3.5 + 1.0 * len(groups), 3.4))
    models = list(next(iter(groups.values())))
    width, handles = 0.8 / len(models), []
    for k, model in enumerate(models):
        places = np.arange(len(groups)) + (k - (len(models) - 1) / 2) * width
        look = {
            "boxprops": {"facecolor": f"C{k}"},
            "medianprops": {"color": "black"},
            "flierprops": {"ms": 2},
        }
        values = [own[model] for own in groups.values()]
        handles.append(
            ax.boxplot(values, positions=places, widths=0.85 * width, patch_artist=True, **look)[
                "boxes"
            ][0]
        )
    ax.set_xticks(range(len(groups)), map(plain, groups), rotation=20, ha="right")
    ax.set_ylabel(label)
    legend(figure, handles, models)
    return figure


def cosine_chart(baseline: pd.DataFrame, pairs: pd.DataFrame | None) -> Figure:
    """The cosines of all pairs of the vocabulary, and of the rated ones (Figures 5.9, 5.10)."""
    figure, rows = _by_model(baseline, 1, (3.6, 2.6))
    for own, [ax] in rows:
        ax.fill_between(own["cosine"], own["share"] * len(own) / 2, color=GREY, label="vocabulary")
        if pairs is not None:
            rated = pairs[pairs["model"] == own["model"].iloc[0]]["cosine"].clip(-1, 1)
            ax.hist(
                rated,
                40,
                range=(-1, 1),
                density=True,
                histtype="step",
                color=RED,
                label="WordSim-353",
            )
        ax.set(xlabel="cosine", ylabel="density", xticks=[-1, -0.5, 0, 0.5, 1])
        ax.legend(frameon=False, fontsize=7, loc="upper left")
    return figure


def prototype_chart(group: pd.DataFrame) -> Figure:
    """Three prototypes' nearest words, by their cosines to each two of them (Figures 5.14 to 5.17)."""
    three = list(group["prototype"].unique())
    figure, rows = _by_model(group, 3, (3.0, 2.5))
    for own, axes in rows:
        for ax, (a, b) in zip(axes, combinations(range(3), 2), strict=True):
            near = [own[own["prototype"] == name] for name in three]
            dots = [ax.scatter(each[f"cosine{a + 1}"], each[f"cosine{b + 1}"], 14) for each in near]
            ax.set(xlabel=plain(three[a]), ylabel=plain(three[b]))
    legend(figure, dots, three)
    return figure


def slope_chart(nearest: pd.DataFrame) -> Figure:
    """The ranks of each phrase's nearest words under the first and the last model (Figure 5.18)."""
    phrases, ends = (
        list(nearest.groupby("phrase", sort=False)),
        nearest["model"].iloc[[0, -1]].tolist(),
    )
    figure, axes = grid(len(phrases), 3, (4.2, 3.8))
    for ax, (phrase, own) in zip(axes, phrases, strict=True):
        shown = own[own["model"].isin(ends) & ((own["rank"] <= 12) | own["target"])]["word"]
        sides = [
            own[(own["model"] == end) & own["word"].isin(shown)].set_index("word") for end in ends
        ]
        rows = [side["rank"].rank(method="first") for side in sides]
        for word, target in sides[0]["target"].items():
            colour = (
                "black"
                if target
                else RED
                if sides[1]["rank"][word] < sides[0]["rank"][word]
                else BLUE
            )
            ax.plot([0, 1], [each[word] for each in rows], color=colour, lw=2 if target else 0.7)
            for x, side, row, align in zip(
                (-0.03, 1.03), sides, rows, ("right", "left"), strict=True
            ):
                text = plain(f"{word}  {side['rank'][word]}  ({side['cosine'][word]:.2f})")
                ax.text(
                    x,
                    row[word],
                    text,
                    ha=align,
                    va="center",
                    fontsize=7,
                    weight="bold" if target else "normal",
                )
        ax.set(xlim=(-1.3, 2.3), ylim=(len(rows[0]) + 1, 0), title=plain(phrase))
        ax.set_axis_off()
    return figure


def plot_search(
    index: "PictureIndex", text: str, picture: File, path: File | None = None,
    mixes: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1), count: int = 3,
) -> Figure:  # fmt: skip
    """The query picture, and what is found as the text's share goes from 0 to 1 (Figure 5.20)."""
    figure, axes = panels(count, 1 + len(mixes), (1.6, 1.7))
    columns = [[picture], *(index.search(text, picture, mix, count)["path"] for mix in mixes)]
    for ax in axes:
        ax.set_axis_off()
    for k, (title, found) in enumerate(
        zip([f"+ {text}", *(f"mix {m:g}" for m in mixes)], columns, strict=True)
    ):
        axes[k].set_title(plain(title), fontsize=9)
        for ax, each in zip(axes[k :: len(columns)], found, strict=False):
            ax.imshow(ImageOps.fit(read_picture(Path(each)), (224, 224)))
    return kept(figure, path)
