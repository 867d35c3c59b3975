"""What all figures share: their look, users' text, and their files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import IdentityTransform
from PIL import Image

from neurosem.data.errors import InputError
from neurosem.io.files import File, replacing

FORMATS = ("png", "svg", "pdf")
BLUE, RED, GREY = "#0072b2", "#d55e00", "#9a9a9a"
_LONGEST = 70


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is, and not as mathematics; on one line of limited length."""
    line = " ".join(str(text).split())
    return (line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…").replace("$", r"\$")


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.2, 3.0), **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure that pyplot does not know of, and its axes, each of ``size`` inches."""
    figure = Figure((size[0] * columns, size[1] * rows), dpi=150, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    return figure, axes


def grid(
    count: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, list[Any]]:
    """`panels` for ``count`` plots, in rows of at most ``columns``."""
    columns = min(count, columns)
    figure, axes = panels(-(-count // columns), columns, size, **options)
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def legend(figure: Figure, handles: Iterable[Any], names: Iterable[object]) -> None:
    """A legend to the right of all panels."""
    figure.legend(
        list(handles),
        [plain(name) for name in names],
        loc="outside right upper",
        frameon=False,
        fontsize=8,
    )


class _Picture(AxesImage):
    """Scaled by Pillow, which is several times as quick as Matplotlib."""

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        box = self.get_window_extent(renderer)
        size = np.maximum(1, np.abs(np.multiply(box.size, magnification)).round().astype(int))
        scaled = Image.fromarray(np.asarray(self.get_array())[::-1, :, :3]).resize(
            size.tolist(), Image.Resampling.BILINEAR
        )
        return np.array(scaled.convert("RGBA")), box.xmin, box.ymin, IdentityTransform()


def show(ax: Any, picture: Any) -> None:
    """Fill the axes with an opaque picture (height, width, colours) of bytes."""
    image = _Picture(ax)
    image.set_data(picture)
    image.set_extent(image.get_extent())
    ax.add_image(image)
    ax.set_aspect("equal")
    ax.set_axis_off()


def save(figure: Figure, path: File) -> None:
    """Write a PNG, SVG or PDF file, all or nothing, with text that editors can change."""
    path = Path(path).expanduser()
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path} must end in one of {', '.join(FORMATS)}.")
    quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if path.suffix == ".png" else {}
    with mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), replacing(path) as draft:
        figure.savefig(draft, **quick)


def kept(figure: Figure, path: File | None) -> Figure:
    """The figure, which is also saved if there is a path."""
    if path is not None:
        save(figure, path)
    return figure
