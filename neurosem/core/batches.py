"""Responses in batches of sites, sized from a memory budget."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.linalg import Rows, column_power, host_buffer

CPU_BUDGET = 10**9
_CPU_SITES = 1024  # wider batches leave the processor's cache, and are slower


class Responses(Protocol):
    """A (samples, sites) array that is read by slicing: NumPy, a memory map or HDF5."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class Progress(Protocol):
    """Iterates over ``steps`` while showing how far it has come, as ``rich.progress.track``."""

    def __call__[T](self, steps: Sequence[T], label: str, /) -> Iterable[T]: ...


class Workers(Protocol):
    """Other processes, which call ``work`` on each item. Results come in any order."""

    @property
    def count(self) -> int: ...
    def map[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> Iterable[R]: ...


def silent[T](steps: Sequence[T], label: str, /) -> Iterable[T]:
    """The `Progress` that shows nothing."""
    return steps


@dataclass(frozen=True)
class Batch:
    """Some sites' responses, brought to a mean and a size that float32 holds well.

    The caller's values are ``y * scale + shift``. A site that is constant or not finite is zero.
    """

    sites: slice | Rows
    y: Tensor
    shift: NDArray[np.float64]
    scale: NDArray[np.float64]
    finite: NDArray[np.bool_]
    usable: NDArray[np.bool_]  # finite, and not constant

    def where_usable(self, values: Tensor, otherwise: float = np.nan) -> NDArray[Any]:
        """``values`` (..., sites) on the host, with ``otherwise`` at sites that are not usable."""
        return np.where(self.usable, values.cpu().numpy(), otherwise)


def memory_budget(device: torch.device, gigabytes: float | None) -> int:
    """Bytes that batches may take: as given, else 1 GB on the CPU and half of a GPU's free."""
    if gigabytes is not None:
        return int(gigabytes * 1e9)
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else CPU_BUDGET


def site_slices(
    n_sites: int, floats_per_site: int, budget: int, device: torch.device
) -> list[slice]:
    """Even batches of sites, each within ``budget`` bytes."""
    most = max(1, budget // (4 * floats_per_site))
    if device.type == "cpu":
        most = min(most, _CPU_SITES)
    width = -(-n_sites // -(-n_sites // most))
    if most >= 64:  # whole vector registers
        width = min(-(-width // 16) * 16, most // 16 * 16)
    return [slice(start, min(start + width, n_sites)) for start in range(0, n_sites, width)]


def read_batches(
    responses: Responses,
    slices: Sequence[slice],
    device: torch.device,
    progress: Progress,
    label: str,
) -> Generator[Batch]:
    """Each batch in turn. The next one is read and sent to the device while this one is in use."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def fetch(sites: slice) -> tuple[Tensor, NDArray[np.float64], NDArray[np.float64]]:
        y, shift, scale = _centre(np.asarray(responses[:, sites]), device)
        if stream is not None:
            with torch.cuda.stream(stream):
                y = y.to(device, non_blocking=True)
            stream.synchronize()
        return y, shift, scale

    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(fetch, slices[0])
        for index in progress(range(len(slices)), label):
            y, shift, scale = ahead.result()
            if index + 1 < len(slices):
                ahead = reader.submit(fetch, slices[index + 1])
            if stream is not None:
                y.record_stream(torch.cuda.current_stream(device))
            yield _standardise(slices[index], y, shift, scale)


def pilot_batch(responses: Responses, device: torch.device) -> Batch:
    """A few sites from all over, the same whatever the batches, to settle what all will share."""
    n_sites = responses.shape[1]
    starts = np.unique(np.linspace(0, (n_sites - 1) // 8, 32).astype(int)) * 8
    raw = np.hstack([responses[:, start : start + 8] for start in starts])
    sites = (starts[:, None] + np.arange(8)).ravel()
    y, shift, scale = _centre(raw, device)
    return _standardise(sites[sites < n_sites], y.to(device), shift, scale)


def _centre(
    raw: NDArray[Any], device: torch.device
) -> tuple[Tensor, NDArray[np.float64], NDArray[np.float64]]:
    """Subtract a typical value before rounding to float32; a few rows are enough to find one."""
    few = np.sort(raw[:: max(1, len(raw) // 16)], axis=0).astype(np.result_type(raw, np.float32))
    shift = few[len(few) // 2]
    y = host_buffer(raw.shape, device)
    with np.errstate(invalid="ignore", over="ignore"):
        np.subtract(raw, shift, out=y.numpy(), casting="unsafe")
        spread = np.abs(few - shift).mean(axis=0, dtype=np.float64)
    flat = ~(spread > 0)
    spread[flat] = np.abs(y.numpy()[:, flat]).max(axis=0)
    return (
        y,
        shift.astype(np.float64),
        np.where((spread > 1e-37) & ((spread < 1e-4) | (spread > 1e4)), spread, 1),
    )


def _standardise(
    sites: slice | Rows, y: Tensor, shift: NDArray[np.float64], scale: NDArray[np.float64]
) -> Batch:
    if (scale != 1).any():
        y *= torch.as_tensor(1 / scale, dtype=y.dtype, device=y.device)
    power = column_power(y)  # zero only for a constant, since the shift is one of its values
    finite = power.isfinite()
    if not finite.all():
        y.masked_fill_(~finite, 0)
    return Batch(sites, y, shift, scale, finite.cpu().numpy(), (finite & (power > 0)).cpu().numpy())
