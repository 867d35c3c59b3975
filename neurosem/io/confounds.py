"""fMRIPrep's confounds tables."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.data.run import Recording
from neurosem.io.files import reading
from neurosem.io.tables import as_frame, numbers, read_rows


def read_confounds(
    path: Path, recording: Recording, wanted: str | Sequence[str], max_displacement: float | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Regressors (samples, confounds), and which samples are not censored.

    ``wanted`` is one of nilearn's strategies, or the names of columns. Samples that are not in a
    steady state are always censored.
    """
    table = as_frame(path, read_rows(path))
    if len(table) != recording.n_samples:
        raise InputError(
            f"{path} has {len(table)} rows, but its recording has {recording.n_samples} samples."
        )

    def column(name: str) -> NDArray[np.float64]:
        if name not in table:
            raise InputError(
                f"{path} has no column {name!r}. It has: {', '.join(table.columns[:40])}."
            )
        return numbers(path, table[name])

    kept = np.ones(len(table), bool)
    for name in table.filter(like="non_steady_state"):
        kept &= column(str(name)) == 0
    if max_displacement is not None:
        kept &= ~(column("framewise_displacement") > max_displacement)
    if isinstance(wanted, str):
        values, unscrubbed = _strategy(path, recording, wanted)
        kept &= unscrubbed
    else:
        values = np.array([column(name) for name in wanted]).reshape(len(wanted), len(table)).T
    values[0] = np.where(
        np.isnan(values[0]), values[min(1, len(values) - 1)], values[0]
    )  # derivatives
    return values, kept & np.isfinite(values).all(axis=1)


def _strategy(
    path: Path, recording: Recording, name: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    # nilearn finds the table from an image's name, and accepts only some kinds of image.
    stem = path.name.partition("_desc-")[0]
    image = (
        recording.files[0]
        if name == "ica_aroma"
        else path.with_name(f"{stem}_desc-preproc_bold.nii.gz")
    )
    with (
        reading(path, f"confounds for the strategy {name!r}"),
        warnings.catch_warnings(action="ignore"),
    ):
        confounds, samples = load_confounds_strategy(str(image), name)
    everything = np.arange(recording.n_samples)
    return confounds.to_numpy(np.float64, copy=True), np.isin(
        everything, everything if samples is None else samples
    )
