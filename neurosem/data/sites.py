"""What the columns of Y are. Geometry only labels them: the numerics never see it."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Volume:
    """A grid of voxels, counted in C order. ``code`` is the NIfTI code of the affine's space."""

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    code: int = field(default=2, compare=False)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


@dataclass(frozen=True, eq=False)
class Surface:
    """The vertices of the left and then the right hemisphere."""

    vertices: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(self.vertices)


@dataclass(frozen=True, eq=False)
class Cifti:
    """A CIFTI brain model or parcellation, as the XML of a header whose second axis it is."""

    size: int
    xml: str


@dataclass(frozen=True, eq=False)
class Named:
    """Columns that have names, such as regions."""

    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Electrodes(Named):
    """Channels with ``positions`` (channels, 3) in mm, NaN where unknown, and each one's region or "".

    ``standard`` says that the positions are in MNI or fsaverage space.
    """

    positions: NDArray[np.float64] = field(compare=False)
    standard: bool = field(compare=False)
    areas: tuple[str, ...] = field(compare=False)


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a plain array, which may be the voxels of a pycortex mask."""

    size: int
    extension: str
    subject: str = ""
    transform: str = ""
    mask: str = ""


type Geometry = Volume | Surface | Cifti | Named | Electrodes | Columns


def same_geometry(a: Geometry, b: Geometry) -> bool:
    """Whether two recordings' columns are the same places."""
    if type(a) is not type(b):
        return False
    pairs = ((getattr(a, f.name), getattr(b, f.name)) for f in fields(a) if f.compare)
    return all(
        np.allclose(x, y, atol=1e-3) if isinstance(x, np.ndarray) else x == y for x, y in pairs
    )


@dataclass(frozen=True, eq=False)
class Sites:
    """The part of a geometry that is modelled.

    Attributes
    ----------
    geometry : Volume, Surface, Cifti, Named, Electrodes or Columns
    index : which of the geometry's elements are read, ascending.
    region : for each of those, its place in ``region_names``; empty without an atlas.
    averaged : whether the sites are the regions' means, or the elements themselves.
    space : the BIDS label of the space, if known.
    """

    geometry: Geometry
    index: NDArray[np.intp]
    region: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    region_names: tuple[str, ...] = ()
    averaged: bool = False
    space: str = ""

    def __len__(self) -> int:
        return len(self.region_names) if self.averaged else len(self.index)

    @property
    def names(self) -> tuple[str, ...] | None:
        """Each site's name, where sites have names."""
        if self.averaged:
            return self.region_names
        if isinstance(self.geometry, Named):
            return tuple(self.geometry.names[i] for i in self.index)
        return None

    @property
    def regions(self) -> NDArray[np.str_] | None:
        """The name of each site's region, where there is an atlas or the sites are regions."""
        if self.region_names and not self.averaged:
            return np.array(self.region_names)[self.region]
        return None if self.names is None else np.array(self.names)

    def collect(self, elements: NDArray[np.number]) -> NDArray[np.number]:
        """(samples, sites) from the (samples, elements) that ``index`` picks.

        A region is the mean of its elements that have values, and NaN if none has.
        """
        if not self.averaged:
            return elements
        present = np.isfinite(elements).all(axis=0)
        total = (elements if present.all() else np.where(present, elements, 0)) @ self._members
        with np.errstate(invalid="ignore"):
            return np.asarray(total / (present @ self._members), np.float32)

    def expand(self, values: ArrayLike) -> NDArray[np.float32]:
        """A value for every element of the geometry, NaN outside the sites."""
        full = np.full(self.geometry.size, np.nan, np.float32)
        full[self.index] = np.asarray(values)[self.region] if self.averaged else values
        return full

    @cached_property
    def _members(self) -> sparse.csr_array:
        entries = np.ones(len(self.index)), (np.arange(len(self.index)), self.region)
        return sparse.csr_array(entries, shape=(len(self.index), len(self.region_names)))
