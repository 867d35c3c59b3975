"""Tested quantities over sites, gathered batch by batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from neurosem.core.linalg import Rows, matmul
from neurosem.core.multiple import family_wise, fdr
from neurosem.core.permutation import FIRST_DRAWS, BlockNull
from neurosem.core.widening import Widening
from neurosem.data.errors import InputError
from neurosem.encoding.study import Study

type Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Effect:
    """A quantity at each site, with its test. Constant or missing sites are NaN throughout.

    Attributes
    ----------
    value, p : (sites,)
    q : (sites,)
        False discovery rates.
    p_family : (sites,)
        p-values with family-wise control, by the maximum statistic.
    regions : DataFrame or None
        The mean over each region's sites: ``n_sites``, ``value``, ``p`` and ``q``.
    """

    value: Values
    p: Values
    q: Values
    p_family: Values
    regions: pd.DataFrame | None = None


@dataclass(frozen=True)
class Regions:
    """Each site's region as a code; -1 is none."""

    codes: Rows
    names: Sequence[object]

    @classmethod
    def of(cls, labels: ArrayLike | None, n_sites: int) -> "Regions | None":
        if labels is None:
            return None
        if np.shape(labels) != (n_sites,):
            raise InputError(
                f"regions needs a label for each of {n_sites} sites, not {np.shape(labels)}."
            )
        codes, names = pd.factorize(pd.Series(labels), sort=True)
        return cls(codes, list(names))


class Tally:
    """Tests one quantity in each batch, and then corrects for all sites."""

    def __init__(
        self,
        study: Study,
        null: BlockNull,
        widening: Widening,
        n_sites: int,
        *,
        two_sided: bool = False,
        regions: Regions | None = None,
    ) -> None:
        self._study, self._null, self._two_sided, self._regions = study, null, two_sided, regions
        self.widening = widening
        self._value, self._p, self._z = np.full((3, n_sites), np.nan)
        self.maxima = np.full(min(FIRST_DRAWS, null.draws), -np.inf)
        n_regions = len(regions.names) if regions else 0
        self._region_table = torch.zeros(
            null.table_rows, n_regions, dtype=torch.float64, device=study.device
        )

    @property
    def by_site(self) -> list[Values]:
        """What has been gathered for each site."""
        return [self._value, self._p, self._z]

    def add(
        self,
        sites: slice | Rows,
        usable: NDArray[np.bool_],
        value: Tensor,
        table: Tensor,
        rivals: Sequence[Tensor] = (),
    ) -> None:
        """Record a batch's values (sites,), and test them by their block table."""
        self._value[sites] = np.where(usable, value.cpu().numpy(), np.nan)
        if not (self._null.draws and usable.any()):
            return
        kept = np.arange(len(self._value))[sites][usable]
        if not usable.all():
            table, *rivals = (each[:, torch.from_numpy(usable)] for each in (table, *rivals))
        outcome = self._null.test(table, self.widening, self._two_sided, rivals)
        self._p[kept], self._z[kept] = outcome.p, outcome.z
        self.maxima = np.maximum(self.maxima, outcome.maxima)
        if self._regions:
            member = self._regions.codes[kept, None] == np.arange(len(self._regions.names))
            self._region_table += matmul(table, torch.as_tensor(member).to(table))

    def effect(self) -> Effect:
        """The gathered result."""
        if np.isnan(self._value).all():
            raise InputError("Every site of Y is constant or has missing values.")
        if self._null.draws:
            warn_of_floor(self._study, self._null.smallest_p, self._p)
        q = fdr(self._p, self._study.settings.fdr)
        return Effect(self._value, self._p, q, family_wise(self._z, self.maxima), self._by_region())

    def _by_region(self) -> pd.DataFrame | None:
        if not self._regions:
            return None
        sites = (
            pd.Series(self._value).groupby(self._regions.codes).agg(n_sites="count", value="mean")
        )
        table = sites.drop(-1, errors="ignore").set_axis(
            pd.Index(self._regions.names, name="region")
        )
        table["p"] = np.nan
        if self._null.draws:
            counts = torch.tensor(table["n_sites"].to_numpy(), device=self._study.device)
            means = (self._region_table / counts.clamp(min=1)).float()
            p = self._null.test(means, replace(self.widening, rank=None), self._two_sided).p
            table["p"] = np.where(table["n_sites"] > 0, p, np.nan)
        return table.assign(q=fdr(table["p"], self._study.settings.fdr))


def warn_of_floor(study: Study, smallest_p: float, p: Values) -> None:
    """Say so when the smallest possible p-value leaves FDR little or nothing to find."""
    n_sites = np.count_nonzero(~np.isnan(p))
    needed = int(np.ceil(smallest_p * n_sites / 0.05))
    if needed > n_sites:
        study.note(f"No site can pass FDR at 0.05: the smallest possible p is {smallest_p:.2g}.")
    elif needed > max(1, n_sites / 100):
        study.note(
            f"The smallest possible p is {smallest_p:.2g}, so no site passes FDR at 0.05 "
            f"unless {needed} of the {n_sites} reach it."
        )
