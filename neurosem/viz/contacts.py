"""Electrodes as discs: on a picture of the cortex, or by their own positions."""

from typing import Any

import numpy as np

from neurosem.data.sites import Electrodes, Sites
from neurosem.io.templates import Cortex, Points, nearest_vertex
from neurosem.viz.painting import Painting
from neurosem.viz.sheets import Sheet


def on_sheet(
    ax: Any, sheet: Sheet, cortex: Cortex, surface: str, sites: Sites, painting: Painting
) -> None:
    """Each electrode in each panel that shows cortex near it.

    Over the pia it is at its own place, and otherwise at the nearest vertex.
    """
    positions, size = _positions(sites), (ax.bbox.width / ax.figure.dpi) ** 2
    home = nearest_vertex(cortex, positions, cortex.flat_faces)
    for xy, faces in sheet.panels:
        near = nearest_vertex(cortex, positions, faces)
        shown = (near >= 0) & ((near >= cortex.n_left) == (home >= cortex.n_left))
        places = xy[near]
        if surface == "pia":
            points = np.column_stack([cortex.points["pia"], np.ones(len(xy))])
            projection = np.linalg.lstsq(points, xy)[0]
            places = positions @ projection[:3] + projection[3]
        _discs(
            ax,
            np.where(shown[:, None], places, np.nan),
            painting,
            size * (0.35 if surface == "flat" else 1),
        )


def positions(ax: Any, sites: Sites, painting: Painting) -> None:
    """Seen from the side along which they spread least."""
    known = _positions(sites)
    across, up = np.delete(np.arange(3), np.nanstd(known, axis=0).argmin())
    _discs(ax, known[:, [across, up]], painting, 70, rescale=True)
    ax.set(aspect="equal", xlabel=f"{'xyz'[across]} (mm)", ylabel=f"{'xyz'[up]} (mm)")
    ax.spines[["top", "right"]].set_visible(False)


def _positions(sites: Sites) -> Points:
    assert isinstance(sites.geometry, Electrodes)
    return sites.geometry.positions[sites.index]


def _discs(ax: Any, xy: Points, painting: Painting, size: float, rescale: bool = False) -> None:
    """Those without a value are small and white."""
    colours = painting.rgba()[:-1] / 255
    valued = colours[:, 3] > 0
    ax.set_autoscale_on(rescale)
    ax.scatter(*xy[~valued].T, size / 4, "white", edgecolors="0.25", lw=0.4)
    ax.scatter(*xy[valued].T, size, colours[valued], edgecolors="0.1", lw=0.5)
