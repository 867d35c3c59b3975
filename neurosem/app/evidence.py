"""What a fit stores so that its semantic maps can be drawn and tested later."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from neurosem.app.designs import Design
from neurosem.core.batches import CPU_BUDGET, Progress, read_batches, site_slices
from neurosem.core.contrasts import Evidence
from neurosem.core.linalg import take
from neurosem.data.events import bare
from neurosem.data.samples import Samples
from neurosem.data.stimuli import Presentation
from neurosem.io.store import Store

_NOISE_MEMORY = 30.0  # seconds
_MOST_LAGS = 100  # high gamma is sampled finely, and forgets sooner


def vocabulary_of(kept: Sequence[Presentation]) -> list[str]:
    """The distinct words, each in its commonest spelling."""
    spoken = Counter(
        bare(word) for each in kept for word in each.runs[0].events.having("word")["word"]
    )
    spellings = {word.casefold(): word for word, _ in reversed(spoken.most_common()) if word}
    return sorted(word.lower() if word.isupper() else word for word in spellings.values())


def gather_evidence(
    design: Design,
    embedded: Sequence[bool],
    speech: NDArray[np.float32] | None,
    rows: tuple[Samples, NDArray[np.bool_] | None],
    store: Store,
    tr: float,
    progress: Progress,
) -> list[Evidence | None]:
    """What each word embedding's maps are tested with, beside the baseline and the narrow bands."""
    (samples, test), cpu = rows, torch.device("cpu")
    training = np.arange(len(samples)) if test is None else np.flatnonzero(~test)
    bands = np.split(
        take(torch.from_numpy(design.x), training).numpy(), np.cumsum(design.widths)[:-1], axis=1
    )
    narrow = [
        x
        for x, is_words in zip(bands, embedded, strict=True)
        if not is_words and x.shape[1] * 10 < len(x)
    ]
    nuisance = np.hstack([*narrow, bands[0][:, :0] if speech is None else speech[training]])
    shape = min(_MOST_LAGS, math.ceil(_NOISE_MEMORY / tr)), store.shape[1]
    slices = site_slices(shape[1], 6 * len(samples), CPU_BUDGET, cpu)

    def gather(x: NDArray[np.float32]) -> Evidence:
        batches = read_batches(store, slices, cpu, progress, "Measuring the noise")
        trained = (replace(batch, y=take(batch.y, training)) for batch in batches)
        return Evidence.gather(x, nuisance, samples.run[training], trained, shape)

    return [gather(x) if is_words else None for x, is_words in zip(bands, embedded, strict=True)]
