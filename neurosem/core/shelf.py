"""Matrices that every batch needs: on the device while they fit, then in a scratch file."""

import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import IO

import numpy as np
import torch
from torch import Tensor

type Shelved = Callable[[], Tensor]


class Shelf:
    """Keeps tensors within ``budget`` bytes of their device's memory."""

    def __init__(self, budget: int) -> None:
        self._room = budget

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(prefix="neurosem-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, tensor: Tensor) -> Shelved:
        """Keep ``tensor``, and return the function that hands it back."""
        kept = tensor.contiguous()
        if kept.nbytes <= self._room:
            self._room -= kept.nbytes
            return lambda: kept
        array, device = kept.cpu().numpy(), kept.device
        shape, dtype = array.shape, array.dtype
        offset = self._file.seek(-(-self._file.seek(0, 2) // 64) * 64)
        self._file.write(array.data)
        self._file.flush()
        return lambda: torch.from_numpy(np.memmap(self._file, dtype, "c", offset, shape)).to(device)
