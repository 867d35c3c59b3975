"""Gaussian smoothing of recordings, in the volume or along the cortical surface."""

from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from neurosem.data.errors import InputError
from neurosem.data.sites import Cifti, Geometry, Surface, Volume
from neurosem.io import cifti, gifti
from neurosem.io.sites import label_files
from neurosem.io.templates import VERTICES, template

type Mesh = tuple[NDArray[np.float64], NDArray[np.intp]]
type Smoother = Callable[[NDArray[np.float32]], NDArray[np.float32]]

_FWHM_PER_SD = np.sqrt(8 * np.log(2))


def smoother(geometry: Geometry, fwhm: float, mesh: Path | None) -> Smoother:
    """The function that smooths (samples, all elements), in the order of their file, by ``fwhm`` mm."""
    match geometry:
        case Volume():
            return lambda chunk: _smooth_volumes(chunk, geometry, fwhm)
        case Surface(vertices=(left, right)):
            parts = [
                (np.arange(left), np.arange(left), left),
                (left + np.arange(right), np.arange(right), right),
            ]
        case Cifti() if isinstance(axis := cifti.places(geometry), cifti.cifti2.BrainModelAxis):
            columns = [np.flatnonzero(axis.name == name) for name in cifti.CORTEX]
            parts = [
                (each, axis.vertex[each], axis.nvertices.get(name, 0))
                for each, name in zip(columns, cifti.CORTEX, strict=True)
            ]
        case _:
            raise InputError(
                "`smooth` needs volumes, surfaces or dense CIFTI files, not regions or arrays."
            )
    meshes = [_mesh(side, size, mesh) if size else None for side, (_, _, size) in enumerate(parts)]

    def smooth(chunk: NDArray[np.float32]) -> NDArray[np.float32]:
        for (columns, vertices, _), own in zip(parts, meshes, strict=True):
            values = chunk[:, columns]
            live = np.isfinite(values).all(axis=0) & (values != values[0]).any(
                axis=0
            )  # not the medial wall
            if own is not None and live.any():
                chunk[:, columns[live]] = diffuse(values[:, live].T, own, vertices[live], fwhm).T
        return chunk

    return smooth


def _smooth_volumes(chunk: NDArray[np.float32], grid: Volume, fwhm: float) -> NDArray[np.float32]:
    from nilearn.image import smooth_img

    image = nib.Nifti1Image(chunk.T.reshape(*grid.shape, -1, order="F"), grid.affine)
    smoothed: NDArray[np.float32] = np.asarray(smooth_img(image, fwhm).dataobj)
    return smoothed.reshape(grid.size, -1, order="F").T


def _mesh(side: int, vertices: int, path: Path | None) -> Mesh:
    """A hemisphere's mid-thickness surface: the user's, or the standard one of that size."""
    if path is not None:
        file = label_files(path)[-side]
        points, faces = gifti.read_mesh(file)
        if len(points) != vertices or len(label_files(path)) == 1:
            raise InputError(
                f"{path} must name, with {{hemi}} for L and R, surfaces of {vertices} vertices."
            )
        return points, faces
    for name, size in VERTICES.items():
        if vertices == size:
            cortex = template(name)
            faces = cortex.faces[cortex.faces[:, 0] // size == side] - side * size
            return np.split(cortex.middle, 2)[side], faces
    raise InputError(
        f"There is no standard surface of {vertices} vertices to smooth on. Give `mesh` under "
        "[cleaning]."
    )


def diffuse(
    values: NDArray[np.float32], mesh: Mesh, vertices: NDArray[np.intp], fwhm: float
) -> NDArray[np.float32]:
    """Let (vertices, samples) spread by the heat equation until an impulse is ``fwhm`` mm wide.

    Nothing flows to or from the mesh's other vertices, so a constant map stays constant.
    """
    points, faces = mesh
    corner, one, other = (points[np.roll(faces, -shift, axis=1)] for shift in range(3))
    twice_area = np.linalg.norm(np.cross(one - corner, other - corner), axis=2).clip(1e-12)
    cotangent = ((one - corner) * (other - corner)).sum(axis=2) / twice_area
    edge = np.roll(faces, -1, axis=1).ravel(), np.roll(faces, -2, axis=1).ravel()
    weights = sparse.csr_array((cotangent.ravel() / 2, edge), shape=(len(points),) * 2)
    weights = (weights + weights.T)[vertices][:, vertices].maximum(0)
    area = np.bincount(faces.ravel(), twice_area.ravel() / 6, len(points))[vertices]
    area = area.clip(np.median(area) / 10)  # slivers would call for endless steps
    laplacian = sparse.diags_array(1 / area) @ (weights - sparse.diags_array(weights.sum(axis=1)))
    time = (fwhm / _FWHM_PER_SD) ** 2 / 2
    steps = int(time * -laplacian.diagonal().min()) + 1
    step = (sparse.eye_array(len(vertices)) + laplacian * (time / steps)).tocsr().astype(np.float32)
    smoothed = np.empty_like(values)
    for start in range(0, values.shape[1], 32):  # a few samples stay in the cache through all steps
        some = np.ascontiguousarray(values[:, start : start + 32])
        for _ in range(steps):
            some = step @ some
        smoothed[:, start : start + 32] = some
    return smoothed
