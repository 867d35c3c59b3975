"""Versioned HDF5 files of nested dictionaries, without pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neurosem.data.errors import InputError
from neurosem.io.files import reading, replacing


def write_tree(path: Path, kind: str, version: int, tree: Mapping[str, Any]) -> None:
    """Write arrays as datasets, dictionaries as groups, and anything else as JSON text."""

    def write(group: Any, items: Mapping[str, Any]) -> None:
        for key, value in items.items():
            if isinstance(value, np.ndarray):
                group.create_dataset(
                    key, data=value, chunks=True if value.ndim > 1 and value.size else None
                )
            elif isinstance(value, Mapping):
                write(group.create_group(key, track_order=True), value)
            else:
                group[key] = json.dumps(value)

    # Through a Python file, so that a full disk is an ordinary OSError.
    with replacing(path) as draft, draft.open("w+b") as file, h5py.File(file, "w") as root:
        root.attrs.update(format=f"neurosem {kind}", version=version)
        write(root, tree)


def read_tree(path: Path, kind: str, version: int, part: str = "/") -> Any:
    """Read what `write_tree` wrote, or one part of it, in this format version or an earlier one."""

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return {key: read(child) for key, child in node.items()}
        return json.loads(node[()]) if h5py.check_string_dtype(node.dtype) else node[...]

    with reading(path, f"a neurosem {kind}"), h5py.File(path, "r") as root:
        if root.attrs.get("format") != f"neurosem {kind}":
            raise InputError(f"{path} is not a neurosem {kind}.")
        if root.attrs["version"] > version:
            raise InputError(
                f"{path} has format version {root.attrs['version']}. Upgrade neurosem to read it."
            )
        return read(root[part])


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Fields that were read, with the tuples that JSON turned into lists."""
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
