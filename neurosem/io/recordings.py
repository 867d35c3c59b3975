"""Opening a recording of any format, and reading its sites."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording, Run
from neurosem.data.sites import Sites
from neurosem.io import arrays, cifti, gifti, nifti
from neurosem.io.smoothing import Smoother


def open_recording(
    files: Sequence[Path],
    columns: Sequence[str] | None = None,
    key: str | None = None,
    pycortex: Sequence[str] = (),
) -> Recording:
    """Read the header of one file, or of two hemispheres, by the ending of its name."""
    path, name = files[0], files[0].name.lower()
    if name.endswith(".gii"):
        return gifti.open_recording(files)
    if name.endswith("tseries.nii"):
        return cifti.open_recording(path)
    if name.endswith((".nii", ".nii.gz")):
        return nifti.open_recording(path)
    if name.endswith((".tsv", ".csv")):
        return arrays.open_table(path, columns)
    if name.endswith((".npy", ".h5", ".hdf5", ".hf5", ".hdf")):
        return arrays.open_array(path, key, pycortex)
    raise InputError(f"{path} is not NIfTI, GIFTI, CIFTI, a table, a .npy file or HDF5.")


def read_sites(run: Run, sites: Sites, smooth: Smoother | None = None) -> NDArray[np.float32]:
    """The run's kept samples, (samples, sites)."""
    data = np.empty((np.count_nonzero(run.kept), len(sites)), np.float32)
    columns = run.recording.order(sites.index)
    everything = np.array_equal(columns, np.arange(sites.geometry.size))
    read = written = 0
    for chunk in run.recording.chunks():
        kept = run.kept[read : (read := read + len(chunk))]
        piece = chunk if smooth is None else smooth(chunk.astype(np.float32))
        piece = piece if everything else piece.take(columns, axis=1)
        data[written : (written := written + int(kept.sum()))] = sites.collect(
            piece if kept.all() else piece[kept]
        )
    return data
