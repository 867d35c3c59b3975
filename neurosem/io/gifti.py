"""GIFTI surfaces: one file a hemisphere."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.data.sites import Surface
from neurosem.io.files import reading
from neurosem.io.limits import check_size

HEMISPHERES = {"L": "CortexLeft", "R": "CortexRight"}
_DATA_ARRAY = re.compile(rb"<DataArray\s[^>]*>")


def _shape(path: Path) -> tuple[int, int]:
    """Samples and vertices, from the arrays' tags without decoding their data."""
    with reading(path, "a GIFTI file"):
        tags = _DATA_ARRAY.findall(path.read_bytes())
        if not tags:
            raise ValueError("it has no data arrays")
        dims = [[int(n) for _, n in sorted(re.findall(rb'Dim(\d)="(\d+)"', tag))] for tag in tags]
    samples, vertices = sum(int(np.prod(each[1:])) for each in dims), max(each[0] for each in dims)
    check_size(path, samples, vertices)
    return samples, vertices


def _read(path: Path) -> tuple[Any, NDArray[np.number]]:
    with reading(path, "a GIFTI file"):
        image: Any = nib.load(path)
        return image, np.vstack([array.data.T for array in image.darrays])


def open_recording(files: Sequence[Path]) -> Recording:
    """The left and the right hemisphere's time series."""
    (samples, left), (others, right) = (_shape(path) for path in files)
    if samples != others:
        raise InputError(f"{files[0]} has {samples} samples, but {files[1].name} has {others}.")

    def chunks() -> Iterator[NDArray[np.number]]:
        yield np.hstack([_read(path)[1] for path in files])

    return Recording(tuple(files), Surface((left, right)), samples, chunks)


def read_labels(path: Path) -> tuple[NDArray[np.float64], dict[int, str]]:
    """One hemisphere's first map, and the names of its labels."""
    _shape(path)
    image, values = _read(path)
    return np.nan_to_num(values[0].astype(np.float64)), image.labeltable.get_labels_as_dict()


def read_mesh(path: Path) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Points (vertices, 3) in mm, and triangles (faces, 3)."""
    with reading(path, "a GIFTI surface"):
        image: Any = nib.load(path)
        points, faces = image.agg_data(("pointset", "triangle"))
        return points.astype(np.float64), faces.astype(np.intp)


def to_images(surface: Surface, values: NDArray[np.float32]) -> dict[str, Any]:
    """An image for each hemisphere."""
    gifti: Any = nib.gifti
    return {
        side: gifti.GiftiImage(
            darrays=[gifti.GiftiDataArray(half)],
            meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=name),
        )
        for (side, name), half in zip(
            HEMISPHERES.items(), np.split(values, surface.vertices[:1]), strict=True
        )
    }
