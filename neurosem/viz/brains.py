"""Maps drawn on whatever their sites are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as Outline
from numpy.typing import ArrayLike

from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes, Sites, Surface, Volume
from neurosem.io.files import File
from neurosem.io.templates import ATLASES, FS_LR, VERTICES, Cortex, Indices, atlas, hcp_vertices
from neurosem.viz import contacts, layouts
from neurosem.viz.figures import kept, plain, show
from neurosem.viz.painting import Painting
from neurosem.viz.sheets import Sheet, sheet
from neurosem.viz.subjects import place

_WIDTH, _DPI = 12.5, 200  # of a figure, in inches
_TITLE, _LEGEND = 0.35, 0.62  # their heights
_SURFACES = {"flat": "flat", "inflated": "inflated", "pial": "pia"}


@dataclass(frozen=True, eq=False)
class Brain:
    """One way to draw some sites. See `plot_map` for ``view`` and ``outlines``."""

    sites: Sites
    view: str = "auto"
    outlines: str | None = "auto"

    @cached_property
    def placed(self) -> tuple[Cortex, Indices] | None:
        return place(self.sites)

    @cached_property
    def views(self) -> list[str]:
        """The views that suit the sites, the default first."""
        if isinstance(own := self.sites.geometry, Electrodes):
            placed = ["positions"] * bool(np.isfinite(own.positions).any())
            return [*(["pial", "flat", "inflated"] if self.placed else []), *placed, "grid", "bars"]
        slices = ["slices"] * isinstance(self.sites.geometry, Volume)
        plain_ones = ["bars", *slices] if self.sites.names else [*slices, "bars"]
        return [*(_SURFACES if self.placed else []), *plain_ones, "grid"]

    @cached_property
    def chosen(self) -> str:
        if self.view not in ("auto", *self.views):
            raise InputError(f"These sites have the views {self.views}, not {self.view!r}.")
        return self.views[0] if self.view == "auto" else self.view

    @cached_property
    def _sheet(self) -> Sheet:
        assert self.placed is not None
        return sheet(self.placed[0], _SURFACES[self.chosen])

    @cached_property
    def _borders(self) -> Outline | None:
        assert self.placed is not None
        (cortex, site), name = self.placed, self.outlines
        if name not in (None, "auto", *ATLASES) or (
            name in ATLASES and cortex.name not in VERTICES
        ):
            raise InputError(
                f"outlines must be 'auto', None or, on a standard cortex, one of {list(ATLASES)}."
            )
        if name == "auto" and isinstance(self.sites.geometry, Electrodes):
            name = "glasser" if self.chosen == "flat" else None
        if name == "auto" and self.sites.regions is not None:
            labels = np.append(self.sites.regions, "")[site]
        elif name and cortex.name in VERTICES:
            labels = atlas("glasser" if name == "auto" else name, cortex.name)
        else:
            return None
        return self._sheet.borders(np.unique(labels, return_inverse=True)[1])

    def draw(self, ax: Any, painting: Painting) -> None:
        """Draw the map alone."""
        if len(painting.values) != len(self.sites):
            raise InputError(
                f"There are {len(painting.values)} values for {len(self.sites)} sites."
            )
        if self.chosen not in _SURFACES:
            getattr(contacts if self.chosen == "positions" else layouts, self.chosen)(
                ax, self.sites, painting
            )
            return
        assert self.placed is not None
        (cortex, site), implanted = self.placed, isinstance(self.sites.geometry, Electrodes)
        show(ax, self._sheet.paint(painting.rgba()[np.full_like(site, -1) if implanted else site]))
        if implanted:
            contacts.on_sheet(ax, self._sheet, cortex, _SURFACES[self.chosen], self.sites, painting)
        if self._borders is not None:
            width = 0.1 + 0.022 * ax.bbox.width / ax.figure.dpi
            style = {"ec": "white", "lw": width, "capstyle": "round", "alpha": 0.8}
            ax.add_artist(PathPatch(self._borders, fill=False, snap=False, **style))
        for x, side in ((0.0, "L"), (0.985, "R")):
            ax.text(x, 0.02, side, transform=ax.transAxes, color="0.35")

    def figure(self, paintings: Sequence[Painting], columns: int = 2) -> Figure:
        """The maps in rows of ``columns``, each with its title and its legend."""
        columns = min(columns, len(paintings))
        rows = -(-len(paintings) // columns)
        if self.chosen in _SURFACES:
            width, margin = _WIDTH / columns, 0.1
            height = (width - 2 * margin) / np.divide(*self._sheet.vertex.shape[::-1])
        else:
            width, margin = 6.0, {"bars": 1.7, "positions": 0.7}.get(self.chosen, 0.1)
            height = layouts.height(self.chosen, self.sites, width)
        below = (
            _LEGEND
            + 0.4 * (self.chosen in ("bars", "positions"))
            + 0.2 * any(len(p.names) > 10 for p in paintings)
        )
        cell = np.array([width, _TITLE + height + below])
        figure = Figure(tuple(cell * [columns, rows]), dpi=_DPI)
        for index, painting in enumerate(paintings):
            corner = cell * [index % columns, rows - 1 - index // columns]

            def add(*box: float, corner: Any = corner) -> Any:
                inches = np.array([corner + box[:2], box[2:]]) / figure.get_size_inches()
                return figure.add_axes(tuple(inches.flat))

            ax = add(margin, below, width - margin - 0.1, height)
            self.draw(ax, painting)
            ax.set_title(plain(painting.title), fontsize=11, y=1.0)
            _legend(add(width / 2 - 1.2, 0.42, 2.4, 0.11), painting, width)
        return figure


def _legend(ax: Any, painting: Painting, width: float) -> None:
    if painting.is_continuous and np.isfinite(painting.values).any():
        cmap, low, high = painting.scale()
        colours = ScalarMappable(Normalize(low, high), cmap)
        ax.figure.colorbar(colours, ax, orientation="horizontal").outline.set_linewidth(0.5)
        ax.set_xlabel(plain(painting.label), fontsize=9, labelpad=2)
        ax.tick_params(labelsize=8, length=2, pad=2)
        return
    ax.set_axis_off()
    if np.isnan(painting.values).all():
        ax.text(0.5, 0, "no site passes", ha="center", color="0.35", fontsize=9)
    elif painting.names:
        key = painting.key()
        ax.legend(
            [Patch(color=colour) for _, colour in key],
            [plain(name) for name, _ in key],
            ncols=max(1, int(width * 14 / (max(len(name[:70]) for name, _ in key) + 6))),
            loc="center",
            bbox_to_anchor=(0.5, -0.6),
            frameon=False,
            fontsize=8.5,
            handlelength=1,
            columnspacing=1.2,
        )


def plot_map(
    values: ArrayLike,
    sites: Sites | None = None,
    path: File | None = None,
    *,
    view: str = "auto",
    where: ArrayLike | None = None,
    threshold: float = 0.0,
    outlines: str | None = "auto",
    **style: Any,
) -> Figure:
    """Draw a map, and save it if there is a ``path`` that ends in png, svg or pdf.

    Parameters
    ----------
    values : (sites,), or (sites, 3) for red, green and blue from 0 to 1.
    sites : Sites, optional
        Such as ``model.sites``. Without it, the number of values must be that of both hemispheres
        of fsaverage5, 6 or 7, or of fs_LR 32k with or without its medial wall.
    view : {"auto", "flat", "inflated", "pial", "slices", "positions", "bars", "grid"}
        By default the first of these that suits the sites.
    where : (sites,) of bool, optional
        The sites to show, such as ``q <= 0.05``.
    threshold : float
        Values nearer to zero are not shown.
    outlines : {"auto", "glasser", "yeo7", "yeo17", None}
        By default the sites' own atlas, or else Glasser's.
    **style
        ``title``, ``label``, ``cmap``, ``limits``, and ``names`` for a map of classes 0, 1, ...
    """
    shown = np.array(values, float)
    if shown.shape[1:] not in ((), (3,)) or not shown.ndim:
        raise InputError(f"values must have the shape (sites,) or (sites, 3), not {shown.shape}.")
    if where is not None and np.shape(where) != shown.shape[:1]:
        raise InputError(f"where needs one boolean for each of {len(shown)} values.")
    shown[np.abs(shown) < threshold] = np.nan
    if where is not None:
        shown[~np.asarray(where, bool)] = np.nan
    style |= {key: tuple(style[key]) for key in ("limits", "names") if key in style}
    brain = _brain(standard_sites(len(shown)) if sites is None else sites, view, outlines)
    figure = brain.figure([Painting(shown, **style)])
    return kept(figure, path)


_brain = lru_cache(maxsize=4)(Brain)  # a script draws many maps of the same sites


@cache
def standard_sites(count: int) -> Sites:
    """The standard surface that has this many sites."""
    half = VERTICES[FS_LR]
    if count in (2 * half, len(hcp_vertices())):
        index = np.arange(count) if count == 2 * half else hcp_vertices()
        return Sites(Surface((half, half)), index, space="fsLR")
    if count not in (20484, 81924, 327684):
        raise InputError(
            f"No standard surface has {count} sites in both hemispheres. Give `sites`."
        )
    return Sites(Surface((count // 2,) * 2), np.arange(count), space="fsaverage")
