"""The scratch array that holds the cleaned responses, run after run, chunked by site."""

import io
import os
import tempfile
import weakref
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

_CHUNK = 32  # sites


class Store:
    """Written a run at a time, and read as ``store[:, first:last]``.

    It lives in memory if ``in_memory``, else in a nameless file that goes with the process. At a
    ``shared`` path it can be pickled without its data, for processes that see the same disk.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self, n_sites: int, in_memory: bool, folder: Path | None = None, shared: Path | None = None
    ) -> None:
        self._shared = shared
        self._file: IO[bytes] = (
            shared.open("w+b")
            if shared
            else io.BytesIO()
            if in_memory
            else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        )
        self._n_sites = n_sites
        self._runs: list[tuple[int, int]] = []  # offset and rows
        self.usable = np.ones(n_sites, bool)  # other sites are read as NaN

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._file.close()
        if self._shared:
            self._shared.unlink(missing_ok=True)

    def __getstate__(self) -> dict[str, Any]:
        self._file.flush()
        os.fsync(self._file.fileno())
        return {key: value for key, value in vars(self).items() if key != "_file"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=state["_shared"].open("rb"))
        weakref.finalize(self, self._file.close)

    @property
    def shape(self) -> tuple[int, int]:
        return sum(rows for _, rows in self._runs), self._n_sites

    def append(self, data: NDArray[np.float32]) -> None:
        """Add rows, (rows, sites)."""
        self._runs.append((self._file.seek(0, io.SEEK_END), len(data)))
        for start in range(0, self._n_sites, 64 * _CHUNK):
            part = data[:, start : start + 64 * _CHUNK]
            if padding := -part.shape[1] % _CHUNK:
                part = np.pad(part, [(0, 0), (0, padding)])
            self._file.write(
                np.ascontiguousarray(part.reshape(len(data), -1, _CHUNK).swapaxes(0, 1)).data
            )

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray[np.float32]:
        start, stop, _ = key[1].indices(self._n_sites)
        first, chunks = start // _CHUNK, -(-stop // _CHUNK) - start // _CHUNK
        out, row = np.empty((self.shape[0], chunks, _CHUNK), np.float32), 0
        for offset, rows in self._runs:
            self._file.seek(offset + first * rows * _CHUNK * 4)
            block = np.frombuffer(self._file.read(chunks * rows * _CHUNK * 4), np.float32)
            out[row : (row := row + rows)] = block.reshape(chunks, rows, _CHUNK).swapaxes(0, 1)
        data = out.reshape(len(out), -1)[:, start - first * _CHUNK : stop - first * _CHUNK]
        data[:, ~self.usable[start:stop]] = np.nan
        return data[key[0]]
