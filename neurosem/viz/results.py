"""How each kind of result is painted."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from neurosem.data.maps import Maps
from neurosem.encoding.model import Model
from neurosem.io.files import File
from neurosem.maps.axes import AxisMaps
from neurosem.maps.categories import CategoryMaps
from neurosem.maps.tuning import TestedMaps
from neurosem.viz.brains import Brain
from neurosem.viz.figures import kept
from neurosem.viz.painting import Painting

type Values = NDArray[np.floating]

SIGNIFICANT = 0.05
CATEGORY_Q = 0.01  # as in the thesis


def passing(values: Values, q: Values, level: float = SIGNIFICANT) -> Values:
    """The values that pass FDR, and NaN elsewhere."""
    return np.where(q <= level, values, np.nan)


def score_painting(r: Values, title: str, label: str = "held-out r") -> Painting:
    """Scores from zero upwards."""
    return Painting(r, title, label, "inferno", (0, float(np.fmax.reduce(r, initial=0.01))))


def model_paintings(model: Model) -> list[Painting]:
    """A model's `score_paintings`."""
    return score_paintings(model.maps)


def score_paintings(maps: Maps) -> list[Painting]:
    """The score, the semantic system of Figure 6.3, and the gain over the baseline."""
    paintings = [score_painting(maps["r"], "Prediction accuracy")]
    if np.isfinite(maps["q"]).any():
        evidence = passing(-np.log10(maps["q"]), maps["q"])
        limits = -float(np.log10(SIGNIFICANT)), float(np.fmax.reduce(evidence, initial=3))
        title = f"Predicted sites, q ≤ {SIGNIFICANT}"
        paintings.append(Painting(evidence, title, "\N{MINUS SIGN}log₁₀ q", "plasma", limits))
        if "gain" in maps:
            title = f"Gain over the baseline, q ≤ {SIGNIFICANT}"
            paintings.append(
                score_painting(passing(maps["gain"], maps["gainq"]), title, "gain in r")
            )
    return paintings


def paintings_of(maps: TestedMaps, level: float | None = None) -> list[Painting]:
    """A painting of each map where q ≤ ``level``, all on one scale. Axes are drawn from -1 to 1."""
    if isinstance(maps, AxisMaps):
        return [_axis(maps, name, level or 1) for name in maps.value]
    level = level or (CATEGORY_Q if isinstance(maps, CategoryMaps) else SIGNIFICANT)
    shown = {name: passing(value, maps.q[name], level) for name, value in maps.value.items()}
    most = max(float(np.fmax.reduce(np.abs(each), initial=1e-30)) for each in shown.values())
    label = f"predicted response, q ≤ {level:g}"
    return [Painting(each, name, label, "RdBu_r", (-most, most)) for name, each in shown.items()]


def _axis(maps: AxisMaps, name: str, level: float) -> Painting:
    value = passing(maps.value[name], maps.q[name], level)
    extreme = np.where(value > 0, np.fmax.reduce(value), -np.fmin.reduce(value)).clip(1e-30)
    low, high = (", ".join(words) for words in maps.axes.poles(3).loc[name])
    return Painting(value / extreme, name, f"{low}  ←  →  {high}", "RdBu_r", (-1, 1))


def summary_painting(maps: TestedMaps) -> Painting | None:
    """The winning category of Figure 6.8, or the three axes' colours of Figure 6.14."""
    if isinstance(maps, CategoryMaps) and len(maps.value) > 1:
        return Painting(maps.winner(), "Preferred category", names=list(maps.value))
    if isinstance(maps, AxisMaps) and len(maps.value) >= 3:
        names = [f"{name}: {', '.join(high)}" for name, high in maps.axes.poles(2)["high"].items()]
        return Painting(maps.rgb(), "The first three axes", names=names[:3])
    return None


def plot_maps(
    result: Model | TestedMaps,
    path: File | None = None,
    *,
    view: str = "auto",
    q: float | None = None,
    outlines: str | None = "auto",
    columns: int = 2,
    cmap: str = "",
) -> Figure:
    """Draw all maps of a model, or of words, categories, relations or axes, in one figure.

    Semantic maps show the sites that pass ``q``: by default 0.01 for categories, 0.05 for words
    and relations, and all for axes. The other arguments are those of `plot_map`.
    """
    if isinstance(result, Model):
        sites, paintings = result.sites, model_paintings(result)
    else:
        sites, summary = result.value.sites, summary_painting(result)
        paintings = paintings_of(result, q) + ([summary] if summary else [])
    paintings = [replace(each, cmap=cmap or each.cmap) for each in paintings]
    figure = Brain(sites, view, outlines).figure(paintings, columns)
    return kept(figure, path)
