"""The one place that knows which library is fastest on which device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Rows = NDArray[np.intp]

_SMALL_PRODUCT = 2**22  # multiplications below which another library costs more than it saves


def pick_device(name: str | torch.device) -> torch.device:
    """The named device; ``"auto"`` is CUDA where there is a GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but torch sees no GPU. Use 'auto' or 'cpu'.")
    return device


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` for matrices, at the full precision of their type."""
    if a.is_cuda:
        # TF32 keeps three digits, and a trainer in the same process may have switched it on.
        if a.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32":
            return (a.double() @ b.double()).float()
        return a @ b
    if a.numel() * b.shape[1] < _SMALL_PRODUCT:
        return a @ b
    # torch's own BLAS runs at half speed on AMD. oneDNN also shares torch's threads.
    if a.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        product: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return product
    return torch.from_numpy(a.numpy() @ b.numpy())


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues, and eigenvectors as columns, of a symmetric matrix."""
    if matrix.is_cpu and matrix.dtype == torch.float64:
        values, vectors = np.linalg.eigh(matrix.numpy())
        return torch.from_numpy(values), torch.from_numpy(vectors)
    return tuple(torch.linalg.eigh(matrix))


def take(matrix: Tensor, rows: Rows) -> Tensor:
    """The given ascending rows, without a copy when they are adjacent."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
        return matrix[rows[0] : rows[-1] + 1]
    taken = empty((len(rows), matrix.shape[1]), matrix.dtype, matrix.device)
    return torch.index_select(matrix, 0, torch.as_tensor(rows, device=matrix.device), out=taken)


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """A large uninitialised tensor. NumPy asks for huge pages, which are ten times as quick to fill."""
    if device.type == "cpu":
        return torch.from_numpy(
            np.empty(shape, np.float64 if dtype == torch.float64 else np.float32)
        )
    return torch.empty(tuple(shape), dtype=dtype, device=device)


def cast(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """``matrix`` in this type, with its rows contiguous."""
    if matrix.dtype == dtype and matrix.is_contiguous():
        return matrix
    return empty(matrix.shape, dtype, matrix.device).copy_(matrix)


def host_buffer(shape: Sequence[int], device: torch.device) -> Tensor:
    """Uninitialised float32 host memory that is quick to fill and to send to ``device``."""
    if device.type == "cuda":
        return torch.empty(tuple(shape), dtype=torch.float32, pin_memory=True)
    return empty(shape, torch.float32, device)


def column_power(matrix: Tensor) -> Tensor:
    """Each column's sum of squares."""
    power: Tensor = torch.linalg.vector_norm(matrix, dim=0).square_()
    return power


def mean_over(matrix: Tensor, rows: Rows) -> Tensor:
    """The mean of some rows, without copying them."""
    share = matrix.new_zeros(len(matrix))
    share[rows] = 1 / len(rows)
    return share @ matrix
