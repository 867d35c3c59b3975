"""Features apart from a fit: as an array, or saved for a later run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosem.app.config import ConfigSource, load_config
from neurosem.app.listing import find_events
from neurosem.core.batches import Progress, silent
from neurosem.data.events import Events
from neurosem.features.cache import digest
from neurosem.features.design import Features
from neurosem.features.saved import SAVED_ENDING, save_band
from neurosem.features.sources import load_band
from neurosem.io.events import as_events, read_events


def design_matrix(
    events: pd.DataFrame | str | os.PathLike[str],
    features: Any,
    n_samples: int,
    *,
    tr: float,
    start: float = 0.0,
    stimuli: str | os.PathLike[str] = ".",
    **timing: Any,
) -> NDArray[np.float64]:
    """The design X (samples, columns) of one run, for the functions that take arrays.

    Parameters
    ----------
    events : DataFrame or path, as `read_events` gives or reads.
    features : one source or a list, as for `run`. The bands lie side by side.
    tr, start : the seconds between samples, and the time of the first on the events' clock.
    stimuli : the folder that ``stim_file`` is relative to.
    **timing : ``delays``, ``resampling`` or ``hrf``; by default the canonical HRF.
    """
    config, own = load_config(features=features, **timing), as_events(events, Path(stimuli))
    bands = [load_band(feature, [own]) for feature in config.features]
    return np.hstack(
        Features(bands, config.timing).design(own, start + tr * np.arange(n_samples), tr)
    )


def extract_features(
    source: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    config: ConfigSource = None,
    *,
    participants: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> list[Path]:
    """Save each band's values for a dataset's stimuli, and return the files.

    Each file can then be given as ``features``. The recordings themselves are not opened.

    Parameters
    ----------
    source : path
        A BIDS dataset, or one file of events or word timings.
    out_dir, config, participants, progress, **settings
        As for `run`.
    """
    path, config = Path(source).expanduser().absolute(), load_config(config, **settings)
    if path.is_file():
        events = [Events(read_events(path, config.events.tier), (path,), path.parent)]
    else:
        events = [each for each in find_events(path, config, participants, progress).events if each]
    files = []
    for feature in config.features:
        band = load_band(feature, events)
        band.coverage(events)
        code = digest(band.description, band.fingerprint, str(path), sorted(participants))[:6]
        files.append(
            Path(out_dir).expanduser()
            / f"{re.sub(r'[^\w.-]+', '-', band.name)}-{code}{SAVED_ENDING}"
        )
        save_band(files[-1], band, progress(events, "Extracting features"))
    return files
