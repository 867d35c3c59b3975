"""Where electrodes are, from BIDS tables."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes, Sites
from neurosem.io.bids import BidsFile, read_json
from neurosem.io.tables import MISSING, numbers, read_table
from neurosem.io.templates import NEAR_CONTACT, nearest_region

_STANDARD = re.compile("mni|icbm|fsaverage", re.IGNORECASE)
_MM = {"mm": 1, "cm": 10, "m": 1000}


def read_electrodes(
    path: str | os.PathLike[str],
    names: Sequence[str] | None = None,
    *,
    space: str | None = None,
    regions: str | None = None,
) -> Sites:
    """The sites of an ``electrodes.tsv``, or of the channels ``names``, joined to it by name.

    Parameters
    ----------
    space : str, optional
        By default that of the ``coordsystem.json`` beside it. MNI and fsaverage positions are drawn
        on the standard cortex.
    regions : str, optional
        The column that names each one's region; by default the nearest of Glasser's.
    """
    path = Path(path)
    table = read_table(path, "name", "x", "y", "z", *([regions.lower()] if regions else []))
    if table["name"].duplicated().any():
        raise InputError(f"{path} lists {table['name'][table['name'].duplicated()].iloc[0]} twice.")
    names = list(table["name"] if names is None else names)
    places = pd.DataFrame({axis: numbers(path, table[axis]) for axis in "xyz"}, table["name"])
    positions = places.where(np.isfinite(places)).reindex(names).to_numpy()
    in_metres = np.fmax.reduce(np.abs(positions), axis=None) < 1
    unit = _MM.get(_system(path).get("iEEGCoordinateUnits", ""), 1000 if in_metres else 1)
    own = (
        regions
        and table.set_index("name")[regions.lower()]
        .replace(MISSING, "")
        .reindex(names)
        .fillna("")
        .tolist()
    )
    return electrode_sites(names, positions * unit, space or space_of(path), own or None)


def electrode_sites(
    names: Sequence[str], positions: np.ndarray, space: str, regions: Sequence[str] | None = None
) -> Sites:
    """Sites for electrodes at ``positions`` (electrodes, 3) in mm, NaN where they are not known."""
    standard = bool(_STANDARD.search(space))
    if regions is None:
        regions = (
            nearest_region(positions, NEAR_CONTACT).tolist() if standard else [""] * len(names)
        )
    return Sites(
        Electrodes(tuple(names), positions, standard, tuple(regions)), np.arange(len(names))
    )


def best_table(tables: Sequence[Path]) -> Path | None:
    """The last of a recording's electrode tables, those in a standard space going before others."""
    return max(
        reversed(tables), key=lambda path: bool(_STANDARD.search(space_of(path))), default=None
    )


def space_of(table: Path) -> str:
    """The name of a table's coordinate system, or ""."""
    return _system(table).get("iEEGCoordinateSystem") or BidsFile.of(table).entities.get(
        "space", ""
    )


def system_file(table: Path) -> Path:
    """Where a table's coordinate system is described, if it is."""
    return table.with_name(table.name.removesuffix("electrodes.tsv") + "coordsystem.json")


def _system(table: Path) -> dict[str, str]:
    return read_json(system_file(table)) if system_file(table).is_file() else {}


def joined(subjects: Mapping[str, Sites]) -> Sites:
    """All subjects' electrodes, named like ``01:G2``. Positions in a subject's own space are dropped."""
    names, positions, areas = [], [], []
    for subject, sites in subjects.items():
        own = sites.geometry
        assert isinstance(own, Electrodes)
        names += [f"{subject}:{own.names[i]}" for i in sites.index]
        positions.append(np.where(own.standard, own.positions[sites.index], np.nan))
        areas += [own.areas[i] for i in sites.index]
    places = np.vstack(positions)
    return electrode_sites(names, places, "MNI" * bool(np.isfinite(places).any()), areas)
