"""How late each site follows the stimulus (thesis 6.5), and encoding around each word's onset.

The responses are shifted and the features are not. All lags then share one plan, and are fitted
like further sites.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from neurosem.core.batches import Batch, Responses, read_batches, site_slices
from neurosem.core.linalg import Rows
from neurosem.core.scores import correlations, unit_length
from neurosem.data.errors import InputError
from neurosem.data.samples import Samples
from neurosem.encoding.effects import Effect, Tally, Values
from neurosem.encoding.encoder import Encoder, plain_encoder
from neurosem.encoding.evaluation import Method
from neurosem.encoding.inputs import as_design, as_responses, lag_steps
from neurosem.encoding.predictors import RidgePredictor
from neurosem.encoding.study import Options, Settings, Study
from neurosem.encoding.survey import Contrast, Survey


@dataclass(frozen=True, eq=False)
class Lagged:
    """Scores at several lags of the response behind the stimulus.

    Attributes
    ----------
    r, p, q, p_family : (sites,)
        As in `Evaluation`, where each fold is predicted at the lag that its inner folds chose. The
        null is that of the best lag in each permutation.
    lags : seconds.
    curves : (sites, lags)
        The held-out r at each lag. Its maximum is biased upwards; ``r`` is not.
    excerpt : (2, rows, sites)
        The first held-out rows and their prediction, with ``rows`` as their places in X.
    """

    r: Values
    p: Values
    q: Values
    p_family: Values
    lags: Values
    curves: Values
    method: Method
    excerpt: NDArray[np.float32]
    rows: Rows
    baseline_r: Values | None = None
    gain: Effect | None = None

    @property
    def lag(self) -> Values:
        """Where each site's curve peaks, in seconds."""
        return self.lags[np.nan_to_num(self.curves).argmax(axis=1)] + 0 * self.r

    @property
    def onset_delay(self) -> float:
        """The earliest peak of the sites that pass family-wise control; NaN if none does."""
        return float(np.fmin.reduce(self.lag[self.p_family <= 0.05], initial=np.nan))

    def latency(self, onset_delay: float | None = None, threshold: float = 0.05) -> Values:
        """`lag` minus the onset delay, at sites with q ≤ ``threshold``."""
        delay = self.onset_delay if onset_delay is None else onset_delay
        return np.where(self.q <= threshold, self.lag - delay, np.nan)

    def by_region(self, regions: ArrayLike) -> pd.DataFrame:
        """The mean curve of each region and its standard error, from a label for each site."""
        return pool_curves(self.curves, self.lags, regions)


def pool_curves(curves: Values, lags: Values, regions: ArrayLike) -> pd.DataFrame:
    """A row for each region and lag. All sites count, since picking the best would bias the mean."""
    table = pd.DataFrame(curves, pd.Index(regions, name="region"), pd.Index(lags, name="lag"))
    grouped = table[table.index != ""].dropna().stack().groupby(["region", "lag"])
    return grouped.agg(n_sites="count", r="mean", error="sem").reset_index()


def lag_sweep(
    model: Encoder,
    X: ArrayLike,
    Y: Any,
    *,
    lags: Sequence[float] = (0.0, 1.5),
    baseline: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Lagged:
    """Predict each site at each lag, and test the best.

    Parameters
    ----------
    model : Encoder
    X : (samples, features), not delayed.
    Y : (samples, sites)
    lags : the first and the last, in seconds. They are one sample apart.
    baseline, **options
        As for `evaluate`; ``tr`` is needed. Rows whose lags leave their run are dropped.
    """
    responses, settings = as_responses(Y), Settings(**options)
    x = as_design(X, responses.shape[0])
    steps = lag_steps(lags, settings.tr)
    samples = settings.samples or Samples.of_series(x, settings.groups, settings.stimuli)
    kept, later = _later_rows(samples, np.arange(len(x)), steps)
    designs = [x[kept]] + ([] if baseline is None else [as_design(baseline, len(x))[kept]])
    own = Samples(samples.run[kept], samples.stimulus[kept], samples.time[kept])
    seconds = steps * (settings.tr or 0)
    return _sweep(
        model, designs, _Shifted(responses, later), seconds, _on(settings, own, kept), kept
    )


def word_locked(
    model: Encoder,
    X: ArrayLike,
    Y: Any,
    onsets: ArrayLike,
    *,
    lags: Sequence[float] = (-2.0, 2.0),
    **options: Unpack[Options],
) -> Lagged:
    """Predict each site at each lag from the words' onsets, with one row a word.

    Parameters
    ----------
    X : (words, features)
    Y : (samples, sites)
    onsets : (words,), in seconds from Y's first row, with several runs laid end to end.
    model, lags, **options
        As for `lag_sweep`. ``groups``, ``stimuli`` and ``test`` describe the rows of Y.
    """
    responses, settings = as_responses(Y), Settings(**options)
    steps, tr = lag_steps(lags, settings.tr), settings.tr or 0
    x, n = as_design(X, np.size(onsets)), responses.shape[0]
    rows = np.floor(np.asarray(onsets, float) / tr + 1e-6)
    words = np.flatnonzero((rows >= 0) & (rows < n))
    words = words[np.argsort(rows[words], kind="stable")]
    at = rows[words].astype(np.intp)
    distinct = np.arange(n, dtype=float)[:, None]
    samples = settings.samples or Samples.of_series(distinct, settings.groups, settings.stimuli)
    kept, later = _later_rows(samples, at, steps)
    labelled = settings.samples or settings.stimuli is not None
    words, at = words[kept], at[kept]
    own = Samples.of_series(x[words], samples.run[at], samples.stimulus[at] if labelled else None)
    pace = (
        tr * np.diff(at)[np.diff(own.run) == 0].mean()
    )  # makes a block's seconds a count of words
    settings = replace(_on(settings, own, at), tr=float(pace))
    return _sweep(model, [x[words]], _Shifted(responses, later), steps * tr, settings, words)


def _later_rows(samples: Samples, rows: Rows, steps: Rows) -> tuple[Rows, Rows]:
    """Which of ``rows`` have a sample of their run at every step, and those samples (rows, steps)."""
    part = samples.run * (samples.stimulus.max() + 1) + samples.stimulus
    clock = pd.Index(part * (samples.time.max() + np.abs(steps).max() + 1) + samples.time)
    wanted = clock.to_numpy()[rows, None] + steps
    later = clock.get_indexer(pd.Index(wanted.ravel())).reshape(wanted.shape)
    kept = np.flatnonzero((later >= 0).all(axis=1))
    if len(kept) < 10:
        raise InputError(
            "Hardly any row has all its lags within its run. Check tr, lags and onsets."
        )
    return kept, later[kept]


def _on(settings: Settings, samples: Samples, rows: Rows) -> Settings:
    test = None if settings.test is None else np.asarray(settings.test)[rows]
    return replace(settings, samples=samples, test=test)


class _Shifted:
    """Each site's lags as adjacent columns."""

    def __init__(self, responses: Responses, later: Rows) -> None:
        self._responses, self._later, self.dtype = responses, later, responses.dtype
        self.shape = len(later), responses.shape[1] * later.shape[1]

    def __getitem__(self, key: tuple[slice, slice]) -> NDArray[np.floating]:
        (start, stop, _), count = key[1].indices(self.shape[1]), self._later.shape[1]
        some = np.asarray(self._responses[:, start // count : -(-stop // count)])
        columns = some[self._later].swapaxes(1, 2).reshape(self.shape[0], -1)
        return columns[key[0], start % count :][:, : stop - start]


@dataclass(frozen=True)
class _Best:
    """One design on one batch: each fold's prediction at all lags, and at the lag that it chose."""

    everywhere: list[Tensor]
    predictions: list[Tensor]
    data: list[Tensor]

    @classmethod
    def of(cls, fitter: RidgePredictor, batch: Batch, data: list[Tensor], count: int) -> "_Best":
        solved = fitter.planned.on(batch)
        everywhere = [unit_length(solved.predict(fold)) for fold in range(len(data))]
        losses = solved.losses() / batch.y.var(0).clamp(min=1e-30)
        best = losses.unflatten(1, (-1, count)).argmin(2)
        best += count * torch.arange(best.shape[1], device=best.device)
        chosen = (
            [fold[:, at] for fold, at in zip(each, best, strict=True)]
            for each in (everywhere, data)
        )
        return cls(everywhere, *chosen)

    @property
    def r(self) -> Tensor:
        return correlations(self.predictions, self.data).mean(0)


def _sweep(
    model: Encoder,
    designs: Sequence[NDArray[np.floating]],
    shifted: _Shifted,
    lags: Values,
    settings: Settings,
    rows: Rows,
) -> Lagged:
    if not isinstance(model, Encoder):
        raise InputError("A sweep over lags needs an Encoder.")
    study, count = Study(model, designs[0], settings), len(lags)
    models = zip([model, plain_encoder(model)], designs, strict=False)
    fitters = [RidgePredictor(each, x, study, False, len(designs), True) for each, x in models]
    contrasts: list[Contrast[int]] = [(0,), (0, 1)]
    survey = Survey(study, shifted, dict(enumerate(fitters)), contrasts[: len(fitters)])
    null, n_sites = survey.null, shifted.shape[1] // count
    tallies = [Tally(study, null, each.widening, n_sites) for each in survey.tallies.values()]
    slices = site_slices(n_sites, count * survey.floats_per_site, study.budget, study.device)
    columns = [slice(count * each.start, count * each.stop) for each in slices]
    batches = read_batches(shifted, columns, study.device, settings.progress, "Fitting and testing")
    shown, curves = study.excerpt(), np.empty((n_sites, count))
    excerpt = np.empty((2, len(shown), n_sites), np.float32)
    for batch, sites in zip(batches, slices, strict=True):
        data, usable = study.observed(batch), batch.usable.reshape(-1, count).all(axis=1)
        best, *others = (_Best.of(each, batch, data, count) for each in fitters)
        curves[sites] = batch.where_usable(correlations(best.everywhere, data).mean(0)).reshape(
            -1, count
        )
        excerpt[..., sites] = torch.stack([best.data[0], best.predictions[0]])[
            :, : len(shown)
        ].cpu()
        table = null.table(best.predictions, best.data)
        rivals = null.table(best.everywhere, data).unflatten(1, (len(usable), count)).unbind(2)
        tallies[0].add(sites, usable, best.r, table, rivals if len(data) > 1 else ())
        for other in others:
            tallies[1].add(
                sites, usable, best.r - other.r, table - null.table(other.predictions, other.data)
            )
    score, *gain = (each.effect() for each in tallies)
    return Lagged(
        score.value, score.p, score.q, score.p_family, lags.round(9), curves, Method.of(study, survey),
        excerpt, rows[shown], *([score.value - gain[0].value, gain[0]] if gain else []),  # type: ignore[arg-type]
    )  # fmt: skip
