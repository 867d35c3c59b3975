"""Maps without a cortex: slices of a volume, bars, and a grid of tiles."""

from typing import Any

import nibabel as nib
import numpy as np

from neurosem.data.sites import Sites, Volume
from neurosem.io.templates import Indices, site_numbers
from neurosem.viz.figures import BLUE, plain
from neurosem.viz.painting import Painting

_SLICES, _BARS, _NAMED_TILES = 15, 40, 256
_BARE = np.array([205, 205, 205, 255], np.uint8)


def height(view: str, sites: Sites, width: float) -> float:
    """The inches that a view of this width needs."""
    if view == "slices":
        mosaic, aspect = _mosaic(sites)
        return min(4.5, width * aspect * mosaic.shape[0] / mosaic.shape[1])
    if view == "positions":
        return 3.5
    if view == "bars":
        return 0.3 + 0.15 * min(len(sites), _BARS) if sites.names else 2.2
    return width * np.divide(*_tiles(len(sites)).shape) * 0.8


def slices(ax: Any, sites: Sites, painting: Painting) -> None:
    """Slices through the sites, with the subject's left on the left."""
    mosaic, aspect = _mosaic(sites)
    _show(ax, mosaic, painting, aspect)


def bars(ax: Any, sites: Sites, painting: Painting) -> None:
    """Named sites as bars, the largest if they are many; other sites as dots in their order."""
    if not painting.is_continuous:
        grid(ax, sites, painting)
        return
    values, colours = painting.values, painting.rgba()[:-1] / 255
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    if sites.names is None:
        ax.scatter(range(len(values)), values, 8, colours, edgecolors=BLUE, lw=0.2, rasterized=True)
        ax.set_xlabel("site", fontsize=8, labelpad=1)
        return
    shown = np.sort(np.argsort(-np.abs(np.nan_to_num(values)), kind="stable")[:_BARS])
    ax.barh(range(len(shown)), np.nan_to_num(values[shown]), color=colours[shown], ec="0.3", lw=0.4)
    ax.set_yticks(range(len(shown)), [plain(sites.names[i][:24]) for i in shown])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.axvline(0, color="0.2", lw=0.6)
    if len(shown) < len(values):
        ax.set_xlabel(f"the largest {len(shown)} of {len(values)}", fontsize=8, labelpad=1)


def grid(ax: Any, sites: Sites, painting: Painting) -> None:
    """A tile for each site, in their order."""
    tiles = _tiles(len(sites))
    colours = _show(ax, tiles, painting, 0.8)
    if sites.names is None or len(sites) > _NAMED_TILES:
        return
    rows, columns = tiles.shape
    ax.hlines(np.arange(rows) - 0.5, -0.5, columns - 0.5, "white", lw=1)
    ax.vlines(np.arange(columns) - 0.5, -0.5, rows - 0.5, "white", lw=1)
    size = min(9, 560 / columns / max(5, *(len(name[:20]) for name in sites.names)))
    for index, name in enumerate(sites.names):
        ink = "black" if colours[index, :3] @ [0.3, 0.6, 0.1] > 130 else "white"
        ax.text(
            *divmod(index, columns)[::-1],
            plain(name[:20]),
            ha="center",
            va="center",
            size=size,
            c=ink,
        )


def _show(ax: Any, numbers: Indices, painting: Painting, aspect: float) -> Any:
    colours = painting.rgba()
    colours[:-1][colours[:-1, 3] == 0] = _BARE
    ax.imshow(colours[numbers], interpolation="nearest", aspect=aspect)
    ax.set_axis_off()
    return colours


def _tiles(count: int) -> Indices:
    columns = min(
        count, 8 if count <= 64 else 16 if count <= _NAMED_TILES else int(1.4 * count**0.5)
    )
    return np.append(np.arange(count), np.full(-count % columns, -1)).reshape(-1, columns)


def _mosaic(sites: Sites) -> tuple[Indices, float]:
    """Each pixel's site, and a pixel's height over its width. Slices are axial, unless too few."""
    volume = sites.geometry
    assert isinstance(volume, Volume)
    turn = nib.orientations.io_orientation(volume.affine)
    numbers = nib.orientations.apply_orientation(site_numbers(sites).reshape(volume.shape), turn)
    sizes = nib.affines.voxel_sizes(volume.affine)[turn[:, 0].argsort()]
    numbers = numbers[tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(numbers >= 0))]
    axis = int(np.argmin(numbers.shape)) if min(numbers.shape) < 3 else 2
    count = min(_SLICES, depth := numbers.shape[axis])
    levels = ((np.arange(count) + 0.5) * depth / count).astype(int)
    cuts = [np.pad(numbers.take(i, axis).T[::-1], 1, constant_values=-1) for i in levels]
    columns = min(5, count)
    cuts += [np.full_like(cuts[0], -1)] * (-count % columns)
    across, up = np.delete(sizes, axis)
    return np.block([cuts[i : i + columns] for i in range(0, count, columns)]), float(up / across)
