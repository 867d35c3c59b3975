"""Recordings as plain (samples, sites) arrays: region tables, NumPy and HDF5."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.data.sites import Columns, Named
from neurosem.io.files import reading
from neurosem.io.limits import check_size
from neurosem.io.tables import as_frame, numbers, parse_numbers, read_rows

_CHUNK_VALUES = 2**22


def open_table(path: Path, columns: Sequence[str] | None) -> Recording:
    """A table with a column for each region. Without a header, its sidecar names the ``columns``."""
    rows = read_rows(path)
    first = next(iter(rows.values()))
    values, text = parse_numbers(pd.Series(first, dtype=object))
    labels = (
        all(cell.isdigit() for cell in first if cell)
        and (np.diff(values[~np.isnan(values)]) > 0).all()
    )
    if text.any() or labels or first == columns:
        cells = as_frame(path, rows)
    elif columns is not None and len(columns) == len(first):
        cells = as_frame(path, rows, columns)
    else:
        raise InputError(
            f"{path} starts with numbers. Name the regions in a header, or as Columns in its "
            "sidecar."
        )
    if cells.empty:
        raise InputError(f"{path} has a header but no samples.")
    names = tuple(str(name) for name in cells)
    data = np.column_stack([numbers(path, cells[name]) for name in cells])
    return Recording((path,), Named(names), len(data), lambda: iter([data]))


@contextmanager
def matrix_in(path: Path, key: str | None) -> Iterator[Any]:
    """The one matrix in a file, or the one named ``key``, still on disk."""
    if path.suffix == ".npy":
        with reading(path, "a NumPy array"):
            yield np.load(path, mmap_mode="r")
        return
    with reading(path, "HDF5"), h5py.File(path, "r") as file:
        names = [key] if key else [name for name in file if getattr(file[name], "ndim", 0) == 2]
        if len(names) != 1 or names[0] not in file:
            raise InputError(f"{path} holds {list(file)}. Name the array with `key`.")
        yield file[names[0]]


def open_array(path: Path, key: str | None, pycortex: Sequence[str]) -> Recording:
    """A NumPy or HDF5 matrix; ``pycortex`` is empty, or its subject, transform and mask."""
    with matrix_in(path, key) as array:
        shape, kind = array.shape, array.dtype.kind
    if len(shape) != 2 or kind not in "fiu":
        raise InputError(
            f"{path} has the shape {shape}, but a recording is numbers as (samples, sites)."
        )
    check_size(path, *shape)

    def chunks() -> Iterator[NDArray[np.number]]:
        with matrix_in(path, key) as array:
            for start in range(0, shape[0], step := max(1, _CHUNK_VALUES // shape[1])):
                yield np.asarray(array[start : start + step])

    return Recording(
        (path,),
        Columns(shape[1], ".npy" if path.suffix == ".npy" else ".h5", *pycortex),
        shape[0],
        chunks,
    )


def read_labels(path: Path) -> NDArray[np.float64]:
    """A mask or atlas with one value a column."""
    with reading(path, "a NumPy array"):
        return np.nan_to_num(np.load(path).astype(np.float64)).ravel()


def write_array(path: Path, values: NDArray[np.float32]) -> None:
    """Write one value a column; in HDF5, as ``data``."""
    with path.open("w+b") as file:
        if path.suffix == ".npy":
            np.save(file, values)
        else:
            with h5py.File(file, "w") as container:
                container["data"] = values
