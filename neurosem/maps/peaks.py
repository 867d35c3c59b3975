"""The regions that a model predicts best."""

import nibabel as nib
import numpy as np
import pandas as pd

from neurosem.data.sites import Volume
from neurosem.encoding.model import Model, load_model
from neurosem.io.templates import on_template, regions_of
from neurosem.maps.tuning import ModelSource


def peak_regions(model: ModelSource, count: int = 15, threshold: float = 0.05) -> pd.DataFrame:
    """The regions with the highest peak r, each with its sites at q ≤ ``threshold``.

    Regions are the model's own, or Glasser's on a standard cortex. Without either, the best sites
    are listed. ``x``, ``y`` and ``z`` are the peak's, in mm.
    """
    model = model if isinstance(model, Model) else load_model(model)
    sites, regions = model.sites, regions_of(model.sites)
    table = pd.DataFrame({"r": model.maps["r"], "q": model.maps["q"]})
    table["region"] = [f"site {i}" for i in table.index] if regions is None else regions
    places = pd.DataFrame(index=table.index)
    if isinstance(grid := sites.geometry, Volume) and not sites.averaged:
        voxels = np.column_stack(np.unravel_index(sites.index, grid.shape))
        places = pd.DataFrame(nib.affines.apply_affine(grid.affine, voxels), columns=list("xyz"))
    elif placed := on_template(sites):
        places = pd.DataFrame(placed[0].middle, columns=list("xyz")).groupby(placed[1]).mean()
    table = table[(table["region"] != "") & table["r"].notna()]
    summary = (
        table.assign(found=table["q"] <= threshold)
        .groupby("region")
        .agg(
            n_sites=("r", "size"),
            n_significant=("found", "sum"),
            mean_r=("r", "mean"),
            peak_r=("r", "max"),
            site=("r", "idxmax"),
        )
        .nlargest(count, "peak_r")
    )
    return summary.join(table["q"].rename("peak_q"), on="site").join(places.round(), on="site")
