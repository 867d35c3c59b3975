"""Named values over sites."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.data.sites import Sites


@dataclass(frozen=True, eq=False)
class Maps(Mapping[str, NDArray[np.floating]]):
    """A mapping from names, such as ``"r"``, to one value for each of ``sites``."""

    sites: Sites
    arrays: Mapping[str, NDArray[np.floating]]

    def __getitem__(self, name: str) -> NDArray[np.floating]:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def to_frame(self) -> pd.DataFrame:
        """One row a site and one column a map."""
        names = self.sites.names
        return pd.DataFrame(dict(self.arrays), pd.Index(names or self.sites.index, name="site"))
