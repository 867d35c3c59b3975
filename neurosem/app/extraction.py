"""Features extracted ahead of the fit, for example on a machine with a GPU."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurosem.app.config import ConfigSource, load_config
from neurosem.app.dataset import find_events
from neurosem.core.batches import Progress, silent
from neurosem.data.events import Events
from neurosem.features.cache import digest
from neurosem.features.saved import SAVED_ENDING, save_band
from neurosem.features.sources import load_band
from neurosem.io.events import read_events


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
