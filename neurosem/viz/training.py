"""The figures of the thesis's chapter 4."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from neurosem.io.files import File, read_text
from neurosem.io.media import read_picture
from neurosem.viz.figures import BLUE, RED, grid, kept, legend, panels, plain

if TYPE_CHECKING:
    from neurosem.grounding.grounded import Grounded
    from neurosem.grounding.occlusion import Occlusion


def plot_training(folders: Sequence[File], path: File | None = None) -> Figure:
    """The learning curves of some runs, finished or not (Figures 4.11 to 4.14)."""
    runs = [
        pd.DataFrame(json.loads(read_text(Path(each, "history.json")))).set_index("epoch")
        for each in folders
    ]
    names = list(dict.fromkeys(name for run in runs for name in run))
    figure, axes = grid(len(names), 4, (3.0, 2.3))
    lines = {}
    for ax, name in zip(axes, names, strict=True):
        for index, run in enumerate(runs):
            if name in run:
                [lines[index]] = ax.plot(run[name], ".-", color=f"C{index}")
        ax.set_title(name.replace("_", " "), fontsize=9)
        ax.set_xlabel("epoch", fontsize=8)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(runs) > 1:
        legend(figure, lines.values(), [Path(folders[index]).name for index in lines])
    return kept(figure, path)


def plot_match_map(
    model: "Grounded", picture: File, caption: str, path: File | None = None
) -> Figure:
    """A picture through each token's match-map: its positive part, scaled to 1 and squared (Figure 4.10)."""
    (tokens, maps), image = model.match_map(picture, caption), read_picture(Path(picture))
    image.thumbnail((400, 400))
    figure, axes = grid(1 + len(tokens), 5, (2.2, 0.3 + 2.1 * image.height / image.width))
    masks = [np.ones((1, 1), np.float32), *((m.clip(0) / max(m.max(), 1e-12)) ** 2 for m in maps)]
    for ax, token, mask in zip(axes, ["", *tokens], masks, strict=True):
        smooth = np.asarray(Image.fromarray(mask).resize(image.size, Image.Resampling.BILINEAR))
        _picture(ax, np.asarray(image) / 255 * smooth.clip(0, 1)[..., None], token)
    return kept(figure, path)


def plot_occlusion(result: "Occlusion", path: File | None = None, most: int = 4) -> Figure:
    """Heat maps of the first pictures, and how the last model differs from the first (Figures 4.6, 4.7)."""
    names, rows = list(result.probability), min(most, len(result.pictures))
    figure, axes = panels(rows + (len(names) > 1), 1 + len(names), (2.7, 2.4))
    for row in range(rows):
        first, *others = axes[row * (1 + len(names)) :][: 1 + len(names)]
        _picture(first, read_picture(result.pictures[row]).resize((224, 224)), result.classes[row])
        for ax, name in zip(others, names, strict=True):
            heat = _picture(ax, result.probability[name][row], name, vmin=0, vmax=1, cmap="inferno")
        figure.colorbar(heat, ax=others[-1], label="p of the right class")
    if len(names) > 1:
        for ax in axes[-1 - len(names) :]:
            ax.remove()
        ax = figure.add_subplot(axes[0].get_gridspec()[-1, :])
        gain = np.ravel(result.probability[names[-1]] - result.probability[names[0]])
        sides = [gain[gain > 0], -gain[gain < 0]]
        shares = [np.full(len(each), 100 / len(gain)) for each in sides]
        labels = [plain(f"{name} is surer") for name in (names[-1], names[0])]
        ax.hist(sides, 20, range=(0, 1), weights=shares, color=[RED, BLUE], label=labels)
        ax.set(xlabel="difference in p of the right class", ylabel="% of trials")
        ax.legend(frameon=False)
    return kept(figure, path)


def plot_scene_graph(
    model: "Grounded",
    picture: File,
    triplets: Sequence[tuple[str, str | None, str]],
    path: File | None = None,
) -> Figure:
    """The predicted relation of each (subject, true relation or None, object), as in Figure 4.15.

    Right ones are blue. Wrong ones are red, with the truth in brackets.
    """
    objects = list(
        dict.fromkeys(name for subject, _, other in triplets for name in (subject, other))
    )
    scores = model.relations(picture, objects)
    figure, (left, graph, *bars) = grid(2 + min(4, len(triplets)), 2, (4.4, 3.2))
    _picture(left, read_picture(Path(picture)), "")
    turn = np.linspace(0, 2 * np.pi, len(objects), endpoint=False)
    places = dict(zip(objects, np.column_stack([np.sin(turn), np.cos(turn)]), strict=True))
    text = {"ha": "center", "va": "center", "fontsize": 8}
    for index, (subject, truth, other) in enumerate(triplets):
        best = scores.loc[subject, other].nlargest(5)
        wrong, (a, b) = truth not in (None, best.index[0]), (places[subject], places[other])
        colour = RED if wrong else BLUE
        arrow = {
            "arrowstyle": "->",
            "color": colour,
            "shrinkA": 14,
            "shrinkB": 14,
            "connectionstyle": "arc3,rad=0.25",
        }
        graph.annotate("", b, a, arrowprops=arrow)
        middle = (a + b) / 2 + 0.125 * (b - a)[::-1] * [1, -1]
        label = plain(best.index[0] + f" ({truth})" * wrong)
        graph.text(*middle, label, color=colour, bbox={"fc": "white", "lw": 0, "pad": 1}, **text)
        if index < len(bars):
            bars[index].barh(best.index[::-1], best[::-1], color=BLUE)
            bars[index].set_title(plain(f"{subject} … {other}"), fontsize=9)
            bars[index].set_xlabel("relation score")
    for name, place in places.items():
        graph.text(*place, plain(name), bbox={"boxstyle": "round", "fc": "#eee", "lw": 0}, **text)
    graph.set(xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal")
    graph.set_axis_off()
    return kept(figure, path)


def _picture(ax: Any, image: Any, title: str, **options: Any) -> Any:
    ax.set_axis_off()
    ax.set_title(plain(title), fontsize=9)
    return ax.imshow(image, **options)
