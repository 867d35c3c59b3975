"""Corrections for testing many sites."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

type FdrMethod = Literal["bh", "by"]


def fdr(p: ArrayLike, method: FdrMethod = "bh") -> NDArray[np.float64]:
    """False discovery rates (q-values) for p-values of any shape.

    Parameters
    ----------
    p : array
        NaN stays NaN, and does not count as a test.
    method : {"bh", "by"}
        Benjamini-Hochberg, or Benjamini-Yekutieli, which holds under any dependence.
    """
    if method not in ("bh", "by"):
        raise ValueError(f"The FDR method must be 'bh' or 'by', not {method!r}.")
    q = np.array(p, np.float64)
    tested = ~np.isnan(q)
    order = np.argsort(values := q[tested])
    ranks = np.arange(1, len(values) + 1)
    scaled = values[order] * len(values) / ranks * ((1 / ranks).sum() if method == "by" else 1)
    values[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    q[tested] = values
    return q


def family_wise(
    statistic: NDArray[np.floating], maxima: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Family-wise p-values, from the largest statistic over all sites in each null draw."""
    above = len(maxima) - np.searchsorted(np.sort(maxima), statistic)
    return np.where(np.isnan(statistic), np.nan, (above + 1) / (len(maxima) + 1))
