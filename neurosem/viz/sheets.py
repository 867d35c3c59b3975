"""Pictures of a cortex as each pixel's vertex, so that painting a map is one lookup."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from matplotlib.path import Path as Outline
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from neurosem.io.templates import Cortex, Indices, Points
from neurosem.viz.subjects import flatmap_file

type Colours = NDArray[np.uint8]

_PANEL = 1000  # pixels along a hemisphere
_MARGIN = 30
# For each hemisphere and viewpoint: the directions that point right, down, and at the viewer.
_FROM_LEFT, _FROM_RIGHT = [[0, -1, 0], [0, 0, -1], [-1, 0, 0]], [[0, 1, 0], [0, 0, -1], [1, 0, 0]]
_BELOW = [[0, -1, 0], [1, 0, 0], [0, 0, -1]], [[0, 1, 0], [-1, 0, 0], [0, 0, -1]]
_VIEWPOINTS = {
    "inflated": [(_FROM_LEFT, _FROM_RIGHT), (_FROM_RIGHT, _FROM_LEFT)],
    "pia": [(_FROM_LEFT, _FROM_RIGHT), _BELOW],
}


@dataclass(frozen=True, eq=False)
class Sheet:
    """A picture of one or more panels.

    Attributes
    ----------
    vertex : (height, width), -1 outside the cortex.
    grey, light : (height, width): the bare cortex from 0 to 1, and its lighting if it is folded.
    panels : for each, every vertex's place in pixels, and the triangles that are in sight.
    """

    vertex: NDArray[np.int32]
    grey: Points
    light: Points | None
    panels: Sequence[tuple[Points, Indices]]

    @cached_property
    def _blur(self) -> ImageFilter.BoxBlur:
        """As wide as a vertex's cell, which makes nearest neighbours a linear interpolation."""
        cells = np.count_nonzero(np.bincount(self.vertex.ravel() + 1))
        return ImageFilter.BoxBlur(
            max(0.0, float((self.vertex >= 0).sum() / cells) ** 0.5 / 2 - 0.5)
        )

    @cached_property
    def _ground(self) -> tuple[Image.Image, Image.Image]:
        """The bare cortex, and what lies over a map: shadows, and the page around the cortex."""
        inside = self.vertex >= 0
        grey = Image.fromarray((255 * np.where(inside, self.grey, 0.75)).astype(np.uint8))
        cover = np.zeros((*inside.shape, 4), np.uint8)
        if self.light is not None:
            shadow = Image.fromarray((255 * (1 - self.light) * inside).astype(np.uint8))
            cover[..., 3] = np.asarray(shadow.filter(self._blur))
        cover[~inside] = 255
        return grey.filter(self._blur).convert("RGBA"), Image.fromarray(cover)

    def paint(self, colours: Colours) -> Colours:
        """The picture (height, width, 4) of RGBA colours (vertices, 4), each opaque or clear."""
        premultiplied = np.vstack([colours * (colours[:, 3:] > 0), np.zeros(4, np.uint8)])
        pixels = premultiplied.view(np.uint32).take(self.vertex)
        layer = Image.frombytes("RGBa", self.vertex.shape[::-1], pixels.tobytes())
        layer = layer.filter(self._blur).convert("RGBA")
        layer.putalpha(layer.getchannel("A").point(lambda a: min(255, max(0, 5 * a - 400))))
        ground, cover = self._ground
        return np.asarray(Image.alpha_composite(Image.alpha_composite(ground, layer), cover))

    def borders(self, labels: Indices) -> Outline:
        """The lines between vertices with different labels."""
        lines = []
        for xy, faces in self.panels:
            after = np.roll(faces, 1, axis=1)
            crossed = labels[faces] != labels[after]
            some = crossed.any(axis=1)
            faces, after, crossed = faces[some], after[some], crossed[some]
            middles = (xy[faces] + xy[after]) / 2
            centres = (middles * crossed[..., None]).sum(axis=1) / crossed.sum(axis=1)[:, None]
            face, side = np.nonzero(crossed)
            lines.append(np.stack([middles[face, side], centres[face]], axis=1))
        ends = np.concatenate(lines).reshape(-1, 2)
        return Outline(ends, np.resize([Outline.MOVETO, Outline.LINETO], len(ends)))


@lru_cache(maxsize=6)
def sheet(cortex: Cortex, surface: str) -> Sheet:
    """The ``"flat"`` map, or four views of the ``"inflated"`` or the ``"pia"`` surface."""
    depth = np.tanh(3 * cortex.curvature / cortex.curvature.std())
    if surface == "flat":
        with np.load(flatmap_file(cortex)) as file:
            vertex, xy = file["vertex"], file["xy"]
        return Sheet(vertex, (0.68 + 0.08 * depth)[vertex], None, [(xy, cortex.flat_faces)])
    vertex, light, panels = _folded(cortex, surface)
    return Sheet(vertex, (0.76 + 0.08 * depth)[vertex], light, panels)


def _folded(
    cortex: Cortex, surface: str
) -> tuple[NDArray[np.int32], Points, list[tuple[Points, Indices]]]:
    points, sides = cortex.points[surface], np.arange(len(cortex.curvature)) >= cortex.n_left
    scale = _PANEL / np.ptp(points[:, 1])
    row = int(scale * np.ptp(points[:, 2])) + _MARGIN
    size = (2 * (_PANEL + _MARGIN), 2 * row)
    vertex, light, panels = np.full(size[::-1], -1, np.int32), np.ones(size[::-1]), []
    for level, pair in enumerate(_VIEWPOINTS[surface]):
        for side, axes in enumerate(pair):
            seen, faces = scale * points @ np.transpose(axes), cortex.faces
            faces, own = faces[sides[faces[:, 0]] == side], seen[sides == side]
            centre = [(side + 0.5) * size[0] / 2, (level + 0.5) * row, 0]
            seen += centre - (own.min(axis=0) + own.max(axis=0)) / 2
            (y, x), nearest, in_sight = _rasterise(seen, faces, size)
            vertex[y, x], light[y, x] = nearest, _lighting(seen, faces)[nearest]
            panels.append((seen[:, :2], in_sight))
    return vertex, light, panels


def _rasterise(
    points: Points, faces: Indices, size: tuple[int, int]
) -> tuple[tuple[Indices, ...], Indices, Indices]:
    """The pixels that a mesh covers, their nearest vertices, and the faces in sight."""
    faces = faces[points[faces, 2].sum(axis=1).argsort()]
    canvas = Image.new("I", size, -1)
    draw = ImageDraw.Draw(canvas)
    for number, corners in enumerate(points[faces, :2].round().reshape(-1, 6).tolist()):
        draw.polygon(corners, number)
    shown = np.asarray(canvas)
    y, x = np.nonzero(shown >= 0)
    corners = faces[shown[y, x]]
    distance = (points[corners, 0] - x[:, None]) ** 2 + (points[corners, 1] - y[:, None]) ** 2
    return (
        (y, x),
        corners[np.arange(len(x)), distance.argmin(axis=1)],
        faces[np.unique(shown[y, x])],
    )


def _lighting(points: Points, faces: Indices) -> Points:
    a, b, c = points[faces.T]
    normals = np.zeros_like(points)
    np.add.at(normals, faces.T, np.cross(b - a, c - a))
    facing = np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1).clip(1e-12)
    return 0.45 + 0.55 * facing**0.7
