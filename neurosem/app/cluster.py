"""A Dask cluster's workers. They need neurosem, and the same files at the same paths."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from neurosem.data.errors import InputError
from neurosem.io.files import require

_ALONE = threading.Lock()  # a task takes its process's whole memory budget, and draws


@dataclass(frozen=True)
class DaskWorkers:
    """If a worker dies, Dask gives its task to another."""

    client: Any

    @property
    def count(self) -> int:
        return max(1, len(self.client.nthreads()))

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        from distributed import KilledWorker, as_completed

        with warnings.catch_warnings():  # X goes along, since scattered data die with their worker
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [self.client.submit(_task, work, item, pure=False) for item in items]
        try:
            for future in as_completed(futures):
                yield future.result()
        except KilledWorker as error:
            raise InputError("Several workers died on one task. Give them more memory.") from error
        finally:
            self.client.cancel(futures)


@contextmanager
def connect(cluster: Any) -> Iterator[DaskWorkers]:
    """The workers of a client, a cluster, a scheduler's address or its scheduler file."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask. Install neurosem[dask].") from None
    if isinstance(cluster, Client):
        yield DaskWorkers(cluster)
        return
    is_file = isinstance(cluster, str | os.PathLike) and ":" not in Path(cluster).name
    where = {"scheduler_file": str(require(Path(cluster)))} if is_file else {"address": cluster}
    try:
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler {cluster}: {error}") from error
    with client:
        yield DaskWorkers(client)


def gpu_of(address: str, addresses: Iterable[str], gpus: int) -> int:
    """A machine's workers take its GPUs in turn."""
    neighbours = sorted(
        each for each in addresses if urlsplit(each).hostname == urlsplit(address).hostname
    )
    return neighbours.index(address) % gpus


def _task[T, R](work: Callable[[T], R], item: T) -> R:
    from distributed import get_client, get_worker

    with _ALONE:
        if gpus := torch.cuda.device_count():
            torch.cuda.set_device(gpu_of(get_worker().address, get_client().nthreads(), gpus))
        return work(item)
