"""NIfTI volumes."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.processing import resample_from_to
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.data.sites import Volume
from neurosem.io.files import reading
from neurosem.io.limits import check_size

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2**23
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


def _load(path: Path) -> Any:
    """The image with its header checked, and its data still on disk."""
    with reading(path, "a NIfTI image"):
        image: Any = nib.load(path)
        shape = [int(n) for n in image.shape]
        stored = np.prod(shape, dtype=object) * image.get_data_dtype().itemsize
        check_size(path, np.prod(shape[3:], dtype=object), np.prod(shape[:3], dtype=object), stored)
    return image


def _grid(image: Any) -> Volume:
    code = int(image.header["sform_code"]) or int(image.header["qform_code"]) or 2
    return Volume(tuple(int(n) for n in image.shape[:3]), image.affine, code)


def open_recording(path: Path) -> Recording:
    """A 4-D image, which is decompressed once and a few volumes at a time."""
    image = _load(path)
    if len(image.shape) != 4:
        raise InputError(f"{path} has the shape {image.shape}, but a run needs four dimensions.")
    grid, proxy = _grid(image), image.dataobj

    def chunks() -> Iterator[NDArray[np.number]]:
        step = max(1, _CHUNK_BYTES // (grid.size * proxy.dtype.itemsize))
        with (
            reading(path, "a NIfTI image"),
            (igzip.open if path.suffix == ".gz" else open)(path, "rb") as file,
        ):
            file.seek(proxy.offset)
            for start in range(0, image.shape[3], step):
                volumes = np.empty((min(step, image.shape[3] - start), grid.size), proxy.dtype)
                if file.readinto(volumes.reshape(-1).view(np.uint8)) < volumes.nbytes:
                    raise InputError(
                        f"{path} ends before its last volume. Copy or download it again."
                    )
                yield (
                    volumes
                    if (proxy.slope, proxy.inter) == (1, 0)
                    else volumes * np.float32(proxy.slope) + np.float32(proxy.inter)
                )
            file.read(1)  # reaches gzip's checksum

    def order(index: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.asarray(
            np.ravel_multi_index(np.unravel_index(index, grid.shape), grid.shape, order="F")
        )

    step, unit = float(image.header.get_zooms()[3]), image.header.get_xyzt_units()[1]
    trusted = step > 0 and (unit in _SECONDS or step != 1)  # 1 without a unit is a writer's default
    tr = round(step * _SECONDS.get(unit, 1), 6) if trusted else None
    return Recording((path,), grid, image.shape[3], chunks, order, tr)


def read_labels(path: Path, grid: Volume) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A mask's or atlas's value at each voxel of ``grid``, and the values that it had at all."""
    image = _load(path)
    with reading(path, "a NIfTI image"):
        data = np.nan_to_num(np.asarray(image.dataobj, np.float64))
    if data.ndim < 3 or data[:, :, :].size != np.prod(data.shape[:3]):
        raise InputError(f"{path} has the shape {data.shape}, but a mask or atlas is one volume.")
    data = data.reshape(data.shape[:3])
    labels = np.unique(data)
    if data.shape != grid.shape or not np.allclose(image.affine, grid.affine, atol=1e-3):
        logger.info("%s is on another grid, and is resampled to the recording's.", path)
        resampled = resample_from_to(
            nib.Nifti1Image(data, image.affine), (grid.shape, grid.affine), 0, "grid-constant"
        )
        data = np.asarray(resampled.dataobj)
    return data.ravel(), labels


def to_image(grid: Volume, values: NDArray[np.float32]) -> Any:
    """A float image with a fresh header, from (voxels,) or (voxels, samples)."""
    image = nib.Nifti1Image(values.reshape(*grid.shape, *values.shape[1:]), grid.affine)
    image.set_sform(grid.affine, grid.code)
    image.set_qform(grid.affine, grid.code)
    image.header.set_xyzt_units("mm")
    return image
