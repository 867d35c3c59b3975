"""Principal components of some bands, from training rows alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from neurosem.core.linalg import Rows


def projection(
    x: NDArray[np.floating],
    rows: Rows,
    bands: Sequence[int],
    components: Sequence[int | None],
    copies: int,
) -> tuple[sparse.csr_array, list[int]]:
    """The matrix (features, kept) that reduces each band to its components, and the new widths.

    A band holds ``copies`` delays of one space side by side, which all get the same axes.
    """
    blocks, widths = [], []
    for band, wanted in zip(np.split(x, np.cumsum(bands)[:-1], axis=1), components, strict=True):
        if wanted is None or wanted * copies >= band.shape[1]:
            blocks.append(sparse.eye_array(band.shape[1]))
        else:
            centred = (band[rows] - band[rows].mean(axis=0, dtype=np.float64)).reshape(
                len(rows) * copies, -1
            )
            blocks.append(sparse.block_diag([sparse.csr_array(_axes(centred, wanted))] * copies))
        widths.append(blocks[-1].shape[1])
    return sparse.csr_array(sparse.block_diag(blocks)), widths


def _axes(centred: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    n, dims = centred.shape
    if n < dims:
        return linalg.svd(centred, full_matrices=False)[2][:count].T
    return linalg.eigh(centred.T @ centred, subset_by_index=(dims - count, dims - 1))[1]
