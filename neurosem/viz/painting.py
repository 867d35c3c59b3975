"""A map with its colours and its legend, whatever it is then drawn on."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.sites import Sites
from neurosem.io.hdf5 import read_tree, write_tree
from neurosem.io.sites import sites_from_tree, sites_to_tree

FORMAT_VERSION = 1
_DISTINCT = [
    "#0072b2", "#e69f00", "#009e73", "#d62728", "#8e5bc4",
    "#56c8f0", "#f06ec0", "#8c564b", "#f0e442", "#1b1b6b",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Painting:
    """What to draw at each site. NaN shows the bare cortex.

    Attributes
    ----------
    values : (sites,), or (sites, 3) for red, green and blue from 0 to 1.
    label : of the colour bar.
    cmap, limits : a Matplotlib colour map and its range; by default they follow the values.
    names : what the values 0, 1, ... stand for, or else what the three colours do.
    """

    values: NDArray[np.floating]
    title: str = ""
    label: str = ""
    cmap: str = ""
    limits: Sequence[float] = ()
    names: Sequence[str] = ()

    @property
    def is_continuous(self) -> bool:
        return self.values.ndim == 1 and not self.names

    def scale(self) -> tuple[str, float, float]:
        """The colour map and its limits. Values of both signs get a range that is even about zero."""
        finite = self.values[np.isfinite(self.values)]
        low, high = self.limits or ((finite.min(), finite.max()) if len(finite) else (0, 1))
        if low < 0 and not self.limits:
            low, high = -max(-low, high), max(-low, high)
        if (cmap := self.cmap or ("RdBu_r" if low < 0 else "inferno")) not in colormaps:
            raise InputError(f"Matplotlib has no colour map {cmap!r}.")
        return (cmap, float(low), float(high)) if low < high else (cmap, 0.0, float(high) or 1.0)

    def rgba(self) -> NDArray[np.uint8]:
        """Colours (sites + 1, 4). The last is clear, for the index -1."""
        values = np.nan_to_num(self.values)
        if self.is_continuous:
            cmap, low, high = self.scale()
            rgb = colormaps[cmap](((values - low) / (high - low)).clip(0, 1))[:, :3]
        else:
            rgb = values if values.ndim == 2 else palette(len(self.names))[values.astype(int)]
        shown = ~np.isnan(self.values.reshape(len(values), -1)).any(axis=1)
        rgba = np.vstack([np.column_stack([rgb.clip(0, 1), shown]), np.zeros(4)])
        return (255 * rgba).round().astype(np.uint8)

    def key(self) -> list[tuple[str, str]]:
        """The name and colour of each entry of the legend: at most the 20 with the most sites."""
        if self.values.ndim == 2:
            return list(zip(self.names, ["#ff0000", "#00c000", "#0000ff"], strict=False))
        present = self.values[np.isfinite(self.values)].astype(int)
        counts, shades = np.bincount(present, minlength=len(self.names)), palette(len(self.names))
        largest = sorted(np.argsort(-counts, kind="stable")[:20].tolist())
        return [(self.names[i], colors.to_hex(shades[i])) for i in largest]


def palette(count: int) -> NDArray[np.float64]:
    """Colours (count, 3) that are told apart easily."""
    if count <= len(_DISTINCT):
        return colors.to_rgba_array(_DISTINCT)[:count, :3]
    step = np.arange(count)
    hsv = np.column_stack([step * 0.618 % 1, 0.95 - step % 3 / 5, 0.95 - step % 2 / 4])
    return colors.hsv_to_rgb(hsv)


def save_paintings(path: Path, sites: Sites, paintings: Sequence[Painting]) -> None:
    """Write paintings for the viewer."""
    tree: dict[str, Any] = {str(i): asdict(each) for i, each in enumerate(paintings)}
    for each in tree.values():
        each.update(
            values=each["values"].astype(np.float32), limits=list(map(float, each["limits"]))
        )
    write_tree(path, "maps file", FORMAT_VERSION, {"sites": sites_to_tree(sites), "maps": tree})


def load_paintings(path: str | os.PathLike[str]) -> tuple[Sites, list[Painting]]:
    """Read what `save_paintings` wrote."""
    tree = read_tree(Path(path), "maps file", FORMAT_VERSION)
    return sites_from_tree(tree["sites"]), [Painting(**each) for each in tree["maps"].values()]
