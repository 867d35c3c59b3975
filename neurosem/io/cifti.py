"""CIFTI dense and parcel files."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2.parse_cifti2 import Cifti2Parser
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.data.sites import Cifti
from neurosem.io.files import reading
from neurosem.io.limits import check_size

cifti2: Any = nib.cifti2
CORTEX = ("CIFTI_STRUCTURE_CORTEX_LEFT", "CIFTI_STRUCTURE_CORTEX_RIGHT")
_EXTENSION = 32


def _load(path: Path) -> tuple[Any, Any]:
    """The data on disk, and the header. As NIfTI-2, since ``nib.load`` refuses HCP's zero pixdim."""
    with reading(path, "a CIFTI file"):
        image: Any = nib.Nifti2Image.from_filename(path)
        rows, columns = (int(n) for n in image.shape[4:])
        check_size(path, rows, columns, rows * columns * image.get_data_dtype().itemsize)
        header = next(
            e for e in image.header.extensions if e.get_code() == _EXTENSION
        ).get_content()
    return image.dataobj, header


def open_recording(path: Path) -> Recording:
    """A dense or parcel time series."""
    data, header = _load(path)
    series, places = header.get_axis(0), header.get_axis(1)
    if not isinstance(series, cifti2.SeriesAxis):
        raise InputError(f"{path} is a CIFTI file, but not a time series.")
    xml = cifti2.Cifti2Header.from_axes([cifti2.ScalarAxis([""]), places]).to_xml().decode()

    def chunks() -> Iterator[NDArray[np.number]]:
        with reading(path, "a CIFTI file"):
            yield np.asarray(data)[0, 0, 0, 0]

    tr = float(series.step) if series.unit == "SECOND" and series.step > 0 else None
    return Recording((path,), Cifti(len(places), sys.intern(xml)), len(series), chunks, tr=tr)


def places(geometry: Cifti) -> Any:
    """The nibabel axis of the brain model or the parcels."""
    return _parse(geometry.xml)


@lru_cache(maxsize=4)
def _parse(xml: str) -> Any:
    parser: Any = Cifti2Parser()
    parser.parse(string=xml.encode())
    return parser.header.get_axis(1)


def read_labels(path: Path, geometry: Cifti) -> tuple[NDArray[np.float64], dict[int, str]]:
    """A dense file's first map at each place of ``geometry``, and the names of its labels.

    Places are matched by vertex or voxel, since label files often include the medial wall.
    """
    data, header = _load(path)
    theirs, ours = header.get_axis(1), places(geometry)
    dense = isinstance(theirs, cifti2.BrainModelAxis) and isinstance(ours, cifti2.BrainModelAxis)
    if not dense or any(theirs.nvertices.get(name, n) != n for name, n in ours.nvertices.items()):
        raise InputError(f"{path} is not on the same dense mesh as the recordings.")
    value_at = dict(zip(_keys(theirs), np.asarray(data)[0, 0, 0, 0, 0].tolist(), strict=True))
    maps = header.get_axis(0)
    names = (
        {key: name for key, (name, _) in maps.label[0].items()}
        if isinstance(maps, cifti2.LabelAxis)
        else {}
    )
    return np.nan_to_num([value_at.get(key, 0.0) for key in _keys(ours)]), names


def _keys(axis: Any) -> Iterator[tuple[object, ...]]:
    structure = np.where(axis.surface_mask, axis.name, "")
    return zip(structure.tolist(), axis.vertex.tolist(), *axis.voxel.T.tolist(), strict=True)


def to_image(geometry: Cifti, values: NDArray[np.float32], name: str) -> tuple[str, Any]:
    """The file ending and the scalar image."""
    axis = places(geometry)
    dense = isinstance(axis, cifti2.BrainModelAxis)
    image = cifti2.Cifti2Image(values[None], (cifti2.ScalarAxis([name]), axis))
    image.nifti_header.set_intent("ConnDenseScalar" if dense else "ConnParcelScalr")
    return ".dscalar.nii" if dense else ".pscalar.nii", image


def vertex_places(geometry: Cifti) -> list[NDArray[np.intp]]:
    """For each hemisphere, the place or parcel that each of its vertices belongs to, or -1."""
    axis = places(geometry)
    sides = [np.full(axis.nvertices.get(name, 0), -1) for name in CORTEX]
    for side, name in zip(sides, CORTEX, strict=True):
        if isinstance(axis, cifti2.BrainModelAxis):
            own = np.flatnonzero((axis.name == name) & axis.surface_mask)
            side[axis.vertex[own]] = own
        else:
            for place, vertices in enumerate(axis.vertices):
                side[vertices.get(name, [])] = place
    return sides
