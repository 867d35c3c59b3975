"""Maps of an embedding's principal axes (thesis 6.3.3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.features.axes import Axes, principal_axes
from neurosem.features.embedding import as_items
from neurosem.maps.tuning import ModelSource, Scope, TestedMaps, Tuning


@dataclass(frozen=True, eq=False)
class AxisMaps(TestedMaps):
    """Tested maps of principal axes, and the ``axes`` themselves."""

    axes: Axes

    def rgb(self) -> NDArray[np.float64]:
        """The first three axes as red, green and blue from 0 to 1, (sites, 3). Grey is zero."""
        if len(self.value) < 3:
            raise InputError("A colour needs three axes.")
        values = np.array(list(self.value.values())[:3]).T
        return values / np.fmax.reduce(np.abs(values), initial=1e-30) / 2 + 0.5


def axis_maps(
    model: ModelSource, words: Sequence[str] | None = None, count: int = 3, **scope: Unpack[Scope]
) -> AxisMaps:
    """Map the first principal axes of some words, by default those of the stories.

    As in equation 6.5, a map is the response to an axis times its singular value, minus the
    response to its opposite. ``band``, ``source`` and ``threshold`` are those of `Scope`.
    """
    tuning = Tuning(model, **scope)
    words = tuning.model.vocabulary if words is None else as_items(words)
    standardised = tuning.embedding.description.get("recipe") == "thesis"
    axes = principal_axes(tuning.embedding, words, count, centre=not standardised)
    contrasts = 2 * axes.sizes[:, None] * axes.directions
    tested = tuning.tested(list(axes.scores), contrasts, tuning.p_values(contrasts), "weights")
    return AxisMaps(**vars(tested), axes=axes)
