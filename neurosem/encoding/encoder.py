"""The banded ridge as a scikit-learn estimator."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from neurosem.core.batches import (
    Batch,
    Progress,
    Responses,
    memory_budget,
    read_batches,
    silent,
    site_slices,
)
from neurosem.core.blocks import memory as feature_memory
from neurosem.core.folds import MAX_FOLDS, Fold, Task, cut, hold_out
from neurosem.core.linalg import Rows, pick_device
from neurosem.core.plan import Search
from neurosem.core.planned import Planned, Solved
from neurosem.data.errors import InputError
from neurosem.data.samples import Samples
from neurosem.encoding.inputs import as_design, as_responses, fold_count, splitter_folds

logger = logging.getLogger(__name__)

SINGLE_RUN_FOLDS = 5


class Encoder(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Banded ridge regression with an intercept, cross-validated for each site.

    Parameters
    ----------
    alphas : float or sequence of float, optional
        Penalties to choose among, as in scikit-learn's ``Ridge``. By default, 20 that span the
        eigenvalues of ``X'X``.
    bands : sequence of int, optional
        Column counts of the feature spaces, such as ``[300, 300, 4]``. Each site then also chooses
        band weights, and a band's penalty is alpha over its weight.
    cv : int, scikit-learn splitter or list of (train, test) indices, optional
        By default, up to 10 folds of whole stimuli or runs, or 5 stretches of a single run with a
        gap between them. A number changes how many.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    shared_alpha : bool
        Choose one alpha, and one set of band weights, for all sites.
    band_weights : (candidates, bands) array, optional
        Band weights to choose among. By default, up to 20 well-spread ones.
    pca : int or one int or None a band, optional
        Fit only this many principal components, found anew from each outer training set.
    n_delays : int
        For ``pca``: how many delayed copies lie side by side in each band, and share their axes.
    memory : float, optional
        Gigabytes for the batches of sites: 1 on the CPU, and half the free memory of a GPU.
    protocol : {"nested", "thesis"}
        ``"thesis"`` is section 6.3.2 of Zhang's thesis: ten even folds, alpha by correlation, and
        the squared error divided by the number of samples. `evaluate` then scores on those folds.

    Attributes
    ----------
    coef_ : (sites, features)
        In the caller's units. NaN for a site with missing values.
    intercept_, alpha_ : (sites,)
    band_weights_ : (sites, bands)
    alpha_edge_ : (sites,)
        -1 or 1 where a site chose the smallest or the largest alpha, else 0.
    """

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        bands: Sequence[int] | None = None,
        cv: Any = None,
        device: str = "auto",
        *,
        shared_alpha: bool = False,
        band_weights: ArrayLike | None = None,
        pca: int | Sequence[int | None] | None = None,
        n_delays: int = 1,
        memory: float | None = None,
        protocol: Literal["nested", "thesis"] = "nested",
    ) -> None:
        self.alphas = alphas
        self.bands = bands
        self.cv = cv
        self.device = device
        self.shared_alpha = shared_alpha
        self.band_weights = band_weights
        self.pca = pca
        self.n_delays = n_delays
        self.memory = memory
        self.protocol = protocol

    def fit(
        self,
        X: ArrayLike,
        y: Any,
        groups: ArrayLike | None = None,
        stimuli: ArrayLike | None = None,
        *,
        progress: Progress = silent,
    ) -> Self:
        """Choose each site's penalties by held-out squared error, and refit on all rows.

        Parameters
        ----------
        X : (samples, features)
        y : (samples, sites)
            May be a memory map or an HDF5 dataset. Nothing is cleaned or detrended.
        groups : (samples,), optional
            The run of each row; by default all are one run.
        stimuli : (samples,), optional
            What each row presents. Rows of one stimulus are held out together.
        progress : callable, optional
            Such as ``rich.progress.track``.
        """
        x = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        responses = as_responses(y)
        x = as_design(x, responses.shape[0])
        search, device = search_of(self, x.shape[1]), pick_device(self.device)
        budget, rows = memory_budget(device, self.memory), np.arange(len(x))
        folds = folds_of(
            self.cv, self.protocol, Samples.of_series(x, groups, stimuli), rows, feature_memory(x)
        )
        planned = Planned(x, [Task(rows, folds)], search, device, budget, progress)
        slices = site_slices(responses.shape[1], planned.floats_per_site, budget, device)
        batches = partial(read_batches, responses, slices, device, progress)
        if self.shared_alpha:
            planned.share_choices(lambda: batches("Choosing alpha"))
        gathered = Gathered(planned, responses)
        for batch in batches("Fitting"):
            gathered.add(batch, planned.on(batch))
        gathered.finish(self, single=len(_shape(y)) == 1)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.floating]:
        """The predicted responses, (samples, sites), for ``X`` (samples, features)."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        prediction: NDArray[np.floating] = x @ self.coef_.T
        prediction += self.intercept_
        return prediction


def plain_encoder(model: Any) -> Encoder:
    """An encoder like ``model``, without what is particular to its features."""
    if not isinstance(model, Encoder):
        return Encoder()
    return clone(model).set_params(alphas=None, bands=None, band_weights=None, pca=None)


def _shape(y: Any) -> tuple[int, ...]:
    return tuple(y.shape) if hasattr(y, "shape") else np.asarray(y).shape


def folds_of(
    cv: Any,
    protocol: str,
    samples: Samples,
    rows: Rows,
    gap: int,
    stretches: int = SINGLE_RUN_FOLDS,
) -> list[Fold]:
    """The folds of ``rows`` that an encoder's ``cv`` and ``protocol`` ask for."""
    count = fold_count(cv)
    if cv is not None and count is None:
        several = samples.stimulus.min() < samples.stimulus.max()
        return splitter_folds(cv, rows, samples.stimulus if several else samples.run)
    if protocol == "thesis":
        even = hold_out(cut(rows, count or MAX_FOLDS), samples.run[rows], gap=0)
        return [Fold(rows[fold.train], rows[fold.test]) for fold in even]
    return samples.folds(rows, count or MAX_FOLDS, count or stretches, gap)


def search_of(model: Encoder, n_features: int) -> Search:
    """An encoder's settings, checked."""
    if model.protocol not in ("nested", "thesis"):
        raise InputError(f"protocol must be 'nested' or 'thesis', not {model.protocol!r}.")
    if model.memory is not None and not model.memory > 0:
        raise InputError(f"memory is in gigabytes and must be above 0, not {model.memory}.")
    bands = [n_features] if model.bands is None else list(model.bands)
    if (
        not all(isinstance(n, int | np.integer) and n > 0 for n in bands)
        or sum(bands) != n_features
    ):
        raise InputError(
            f"bands must be column counts that add up to X's {n_features}, not {bands}."
        )
    alphas = None if model.alphas is None else np.unique(np.asarray(model.alphas, np.float64))
    if alphas is not None and not (alphas.size and np.isfinite(alphas).all() and alphas[0] >= 0):
        raise InputError(f"alphas must be finite and not negative, not {model.alphas!r}.")
    weights = (
        None if model.band_weights is None else np.array(model.band_weights, np.float64, ndmin=2)
    )
    if weights is not None:
        valid = weights.size and np.isfinite(weights).all() and weights.min() >= 0
        if not (valid and weights.shape[1:] == (len(bands),) and weights.any(axis=1).all()):
            raise InputError(
                f"band_weights must be rows of {len(bands)} weights, none negative and not all "
                "zero."
            )
    thesis = model.protocol == "thesis"
    return Search(
        [int(n) for n in bands],
        alphas,
        weights,
        by_correlation=thesis,
        per_sample=thesis,
        components=_components(model, bands),
        copies=model.n_delays,
    )


def _components(model: Encoder, bands: Sequence[int]) -> list[int | None] | None:
    if model.pca is None:
        return None
    counts: list[int | None] = (
        [model.pca] * len(bands) if isinstance(model.pca, int | np.integer) else list(model.pca)
    )
    if len(counts) != len(bands) or any(count is not None and count < 1 for count in counts):
        raise InputError(f"pca must be a count, or a count or None for each band, not {model.pca}.")
    if model.n_delays < 1 or any(
        n % model.n_delays for n, count in zip(bands, counts, strict=True) if count
    ):
        raise InputError(
            f"Bands of {list(bands)} columns cannot hold {model.n_delays} delays each."
        )
    return counts if any(counts) else None


class Gathered:
    """The refit of a plan's last task, collected batch by batch."""

    def __init__(self, planned: Planned, responses: Responses) -> None:
        self._plan = planned.last
        n_sites, double = responses.shape[1], responses.dtype == np.float64
        self._dtype = torch.float64 if double else torch.float32
        self._weights = np.empty(
            (planned.n_features, n_sites), np.float64 if double else np.float32
        )
        self._intercept = np.empty(n_sites)
        self._candidate, self._alpha = np.empty((2, n_sites), np.intp)
        self._usable = np.empty(n_sites, bool)

    @property
    def by_site(self) -> list[NDArray[Any]]:
        """What has been gathered, with the sites as the last axis."""
        return [self._weights, self._intercept, self._candidate, self._alpha, self._usable]

    def add(self, batch: Batch, solved: Solved) -> None:
        fit = solved.refit(self._dtype)
        self._weights[:, batch.sites], self._intercept[batch.sites] = fit.weights, fit.intercept
        self._candidate[batch.sites], self._alpha[batch.sites] = fit.candidate, fit.alpha
        self._usable[batch.sites] = batch.usable

    def finish(self, model: Encoder, single: bool = False) -> None:
        """Set the fitted attributes of ``model``; ``single`` drops the axis of sites."""
        if np.isnan(self._intercept).all():
            raise InputError(
                "Input y contains NaN or infinity at every site, so none can be fitted."
            )
        alphas, usable = self._plan.alphas, self._usable
        edge = ((self._alpha == alphas.shape[1] - 1).astype(np.int8) - (self._alpha == 0)) * usable
        if (edge < 0).any():
            logger.info("%d of %d sites chose the smallest alpha.", (edge < 0).sum(), len(edge))
        sites = 0 if single else slice(None)
        model.n_features_in_ = len(self._weights)
        model.coef_, model.intercept_ = self._weights.T[sites], self._intercept[sites]
        model.alpha_ = np.where(usable, alphas[self._candidate, self._alpha], np.nan)[sites]
        model.band_weights_ = np.where(
            usable[:, None], self._plan.candidates[self._candidate], np.nan
        )[sites]
        model.alpha_edge_ = edge[sites]
