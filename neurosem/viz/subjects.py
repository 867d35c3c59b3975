"""The pycortex subject that some sites are drawn on."""

import hashlib
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from neurosem.data.errors import InputError
from neurosem.data.sites import Columns, Sites
from neurosem.io.files import cache_folder
from neurosem.io.templates import Cortex, Indices, on_template, site_numbers

_STORE_VERSION = 1  # raise this when subjects are built differently


def place(sites: Sites) -> tuple[Cortex, Indices] | None:
    """The sites' cortex, standard or the user's own, and each vertex's site or -1."""
    geometry = sites.geometry
    if not (isinstance(geometry, Columns) and geometry.subject):
        return on_template(sites)
    cortex, column, n_voxels = _own(geometry.subject, geometry.transform, geometry.mask)
    if n_voxels != geometry.size:
        raise InputError(
            f"The pycortex mask {geometry.mask!r} of {geometry.subject} has {n_voxels} voxels, and "
            f"the recordings have {geometry.size}. Check `pycortex` under [recordings]."
        )
    return cortex, np.where(column < 0, -1, site_numbers(sites)[column])


@cache
def _own(subject: str, transform: str, mask: str) -> tuple[Cortex, Indices, int]:
    """A subject of the user's filestore, each vertex's place in its mask, and the mask's size."""
    with tempfile.TemporaryDirectory() as folder:
        _call(f"read the subject {subject!r}", {}, "read", folder, subject, transform, mask)
        with np.load(Path(folder) / "cortex.npz") as file:
            arrays = dict(file)
    inside, to_voxel = arrays.pop("mask"), arrays.pop("to_voxel")
    name = "own" + hashlib.sha256(b"".join(a.tobytes() for a in arrays.values())).hexdigest()[:12]
    mesh = [arrays.pop(key) for key in ("faces", "flat_faces")]
    n_left, curvature = int(arrays.pop("n_left")), arrays.pop("curvature")
    cortex = Cortex(name, n_left, arrays, mesh[0].astype(int), mesh[1].astype(int), curvature)
    numbers = np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1)
    return cortex, cortex.voxels(to_voxel, numbers.T), int(inside.sum())  # masks are (z, y, x)


def store() -> Path:
    """The filestore of our own subjects."""
    return cache_folder() / f"pycortex-{_STORE_VERSION}"


def flatmap_file(cortex: Cortex) -> Path:
    """pycortex's flatmap of a cortex, whose subject is made on first use."""
    folder = store() / cortex.name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "flatmap.npz").exists():
            fields = {k: v for k, v in vars(cortex).items() if k not in ("name", "points")}
            np.savez(folder / "cortex.npz", **fields, **cortex.points)  # type: ignore[arg-type]
            pycortex("flatten", cortex.name)
    return folder / "flatmap.npz"


def pycortex(task: str, *arguments: str | Path) -> None:
    """Run a task of `bridge` on our filestore, with default options that are then thrown away."""
    with tempfile.TemporaryDirectory() as options:
        _call("draw the cortex", {"XDG_CONFIG_HOME": options}, task, store(), *arguments)


def _call(purpose: str, environment: dict[str, str], *arguments: str | Path) -> None:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "neurosem.viz.bridge", *arguments],
        env=os.environ | {"MPLBACKEND": "agg"} | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"pycortex could not {purpose}: {cause}") from RuntimeError(done.stderr)
