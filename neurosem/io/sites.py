"""Masks and atlases in, and maps out, in the recordings' own format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neurosem.data.errors import InputError
from neurosem.data.sites import Cifti, Columns, Electrodes, Geometry, Named, Sites, Surface, Volume
from neurosem.io import arrays, cifti, gifti, nifti
from neurosem.io.bids import file_name, matching
from neurosem.io.hdf5 import with_tuples
from neurosem.io.tables import as_frame, numbers, read_rows, write_table

_LEFT, _RIGHT = (
    re.compile(rf"(^|[\W_])({side})($|[\W_])", re.IGNORECASE)
    for side in ("l|lh|left", "r|rh|right")
)
_BACKGROUND = ("???", "unknown", "medial_wall", "medial.wall", "background")


def label_files(path: Path) -> list[Path]:
    """The files that a mask or atlas consists of: one, or one for each ``{hemi}``."""
    return list(
        dict.fromkeys(Path(str(path).replace("{hemi}", side)) for side in gifti.HEMISPHERES)
    )


def names_file(atlas: Path) -> Path:
    """The BIDS table that may name an atlas's labels."""
    return atlas.with_name(atlas.name.split(".")[0] + ".tsv")


def select_sites(
    geometry: Geometry, masks: Sequence[Path], atlas: Path | None, average: bool, space: str
) -> Sites:
    """The elements inside all ``masks`` and, given an atlas, inside its regions."""
    inside = np.ones(geometry.size, bool)
    for mask in masks:
        values = _read_labels(mask, geometry)[0]
        if not np.array_equal(values, values.round()) and values.min() >= 0 and values.max() <= 1:
            values = values.round()  # a probability map, or a mask that was interpolated
        inside &= values != 0
    region, names = np.empty(0, np.intp), dict[int, str]()
    if atlas is not None:
        values, names = _read_labels(atlas, geometry)
        if not np.array_equal(values, values.round()):
            raise InputError(
                f"{atlas} has values that are not whole numbers, so it is not an atlas of labels."
            )
        names = {
            key: name for key, name in sorted(names.items()) if name.lower() not in _BACKGROUND
        }
        inside &= np.isin(values, list(names))
        region = np.searchsorted(list(names), values[inside])
    if not inside.any():
        files = " and ".join(str(path) for path in [*masks, atlas] if path)
        raise InputError(f"Nothing of the recordings lies inside {files}. Is it in the same space?")
    return Sites(
        geometry,
        np.flatnonzero(inside),
        region,
        tuple(names.values()),
        average and bool(names),
        space,
    )


def region_masks(
    sites: Sites, pattern: Path
) -> tuple[Sites, dict[str, NDArray[np.intp]], list[Path]]:
    """The sites inside any mask that fits ``{region}`` in a path, each mask's own, and the files."""
    found = (
        {
            each.entities["region"]: each.path
            for each in matching(Path(pattern.anchor), str(pattern))
        }
        if "{region}" in str(pattern)
        else {}
    )
    if not found:
        raise InputError(
            f"No file fits {pattern}, in which {{region}} must stand for the regions' names."
        )
    files = {
        name: Path(str(pattern).replace("{region}", name))
        if "{hemi}" in str(pattern)
        else found[name]
        for name in sorted(found)
    }
    inside = {
        name: np.intersect1d(
            select_sites(sites.geometry, [path], None, False, "").index, sites.index
        )
        for name, path in files.items()
    }
    index = np.unique(np.concatenate(list(inside.values())))
    regions = {name: np.searchsorted(index, own) for name, own in inside.items()}
    return Sites(sites.geometry, index, space=sites.space), regions, list(files.values())


def _read_labels(path: Path, geometry: Geometry) -> tuple[NDArray[np.floating], dict[int, str]]:
    """A value for each element, and a name for each label other than 0 that the file has."""
    names: dict[int, str] = {}
    match geometry:
        case Volume():
            values, present = nifti.read_labels(path, geometry)
        case Cifti():
            values, names = cifti.read_labels(path, geometry)
            present = np.unique(values)
        case Surface():
            values, names = _read_hemispheres(path)
            present = np.unique(values)
        case _:
            values = arrays.read_labels(path) if path.suffix == ".npy" else np.empty(0)
            present = np.unique(values)
    if len(values) != geometry.size:
        raise InputError(
            f"{path} does not have one value for each of the recordings' {geometry.size} sites."
        )
    if names_file(path).is_file():
        table = as_frame(names_file(path), read_rows(names_file(path))).rename(columns=str.lower)
        if {"index", "name"} <= set(table):
            names |= dict(
                zip(
                    numbers(names_file(path), table["index"]).astype(int).tolist(),
                    table["name"],
                    strict=True,
                )
            )
    return values, {key: names.get(key) or str(key) for key in present.astype(int).tolist() if key}


def _read_hemispheres(path: Path) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Both hemispheres' labels, kept apart even where they use the same numbers."""
    files = label_files(path)
    if len(files) == 1:
        raise InputError(
            f"{path}: surface data need a GIFTI file a hemisphere. Put {{hemi}} for L and R in "
            "its name."
        )
    (left, left_names), (right, right_names) = (gifti.read_labels(file) for file in files)
    shift = int(left.max()) if np.array_equal(left, left.round()) else 0

    def sided(
        side: str, values: NDArray[np.float64], names: dict[int, str], by: int
    ) -> dict[int, str]:
        own = {
            key: names.get(key) or str(key) for key in np.unique(values).astype(int).tolist() if key
        }
        return {
            key + by: name if name.lower() in _BACKGROUND else f"{side} {name}"
            for key, name in own.items()
        }

    names = sided("L", left, left_names, 0) | sided("R", right, right_names, shift)
    return np.concatenate([left, np.where(right > 0, right + shift, 0)]), names


def hemispheres(sites: Sites) -> NDArray[np.float64]:
    """-1 for each site on the left, 1 on the right, and 0 where that is not known.

    Voxels go by the sign of x, and regions by their elements or else by their names.
    """
    names: Sequence[str] = [""] * sites.geometry.size
    match sites.geometry:
        case Volume(shape=shape, affine=affine):
            side = np.sign(affine[0, :3] @ np.indices(shape).reshape(3, -1) + affine[0, 3])
        case Surface(vertices=vertices):
            side = np.repeat([-1.0, 1.0], vertices)
        case Electrodes(positions=positions):
            side = np.nan_to_num(np.sign(positions[:, 0]))
        case geometry:
            if isinstance(geometry, Cifti | Named):
                names = (
                    cifti.places(geometry).name if isinstance(geometry, Cifti) else geometry.names
                )
            side = np.array(
                [bool(_RIGHT.search(name)) - bool(_LEFT.search(name)) for name in names], float
            )
    return np.nan_to_num(sites.collect(side[None, sites.index])[0]).round().astype(np.float64)


def write_map(
    folder: Path, entities: Mapping[str, str], sites: Sites, values: ArrayLike
) -> Iterator[Path]:
    """Write one map as a ``statmap`` in the format of the sites, and yield each file's path."""

    def path(extension: str, **more: str) -> Path:
        return folder / file_name({**entities, **more}, "statmap", extension)

    stat, full = entities["stat"], sites.expand(values)
    if sites.names is not None:
        write_table(path(".tsv"), pd.DataFrame({"name": sites.names, stat: np.asarray(values)}))
        yield path(".tsv")
    match sites.geometry:
        case Volume() as grid:
            images = {path(".nii.gz"): nifti.to_image(grid, full)}
        case Surface() as surface:
            images = {
                path(".func.gii", hemi=h): image
                for h, image in gifti.to_images(surface, full).items()
            }
        case Cifti() as model:
            extension, image = cifti.to_image(model, full, stat)
            images = {path(extension): image}
        case Columns(extension=extension):
            arrays.write_array(path(extension), full)
            yield path(extension)
            return
        case Named():
            return
    for file, image in images.items():
        image.to_filename(file)
        yield file


def sites_to_tree(sites: Sites) -> dict[str, Any]:
    """The sites as part of an HDF5 file."""
    return {**asdict(sites), "kind": type(sites.geometry).__name__}


def sites_from_tree(tree: Mapping[str, Any]) -> Sites:
    """What `sites_to_tree` was given."""
    fields, kinds = (
        with_tuples(tree),
        {each.__name__: each for each in get_args(Geometry.__value__)},
    )
    fields["geometry"] = kinds[fields.pop("kind")](**with_tuples(fields["geometry"]))
    return Sites(**fields)
