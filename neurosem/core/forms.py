"""The primal and the dual form of ridge regression, behind one contract.

In both, a training set has eigenvalues ``l`` and a ``basis``, a batch of sites has a ``source``,
and with ``c = basis' source`` the prediction of held-out rows is ``Z (c / (l + alpha))``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from neurosem.core.linalg import Rows, cast, eigh, empty, matmul, mean_over, take
from neurosem.core.sums import Cover, Sums

# Eigenvalues below this share of the largest are rounding error: the design's null space.
_NULL = {torch.float64: 1e-13, torch.float32: 1e-7}


@dataclass(frozen=True)
class Projection:
    """Held-out rows ``Z`` in a basis: ``Z'Z``, ``Z'1``, and ``Z`` itself where it is small."""

    gram: Tensor
    sums: Tensor
    design: Tensor | None

    @classmethod
    def of(cls, design: Tensor) -> "Projection":
        return cls(matmul(design.T, design), design.sum(0), design)


@dataclass(frozen=True)
class Spectrum:
    """A training set's ascending eigenvalues, its basis, and held-out rows in that basis."""

    values: Tensor
    basis: Tensor
    deficient: bool  # whether a null space was dropped
    project: Callable[[Rows], Projection]


class Source(Protocol):
    """What one batch of sites brings to a form."""

    def training(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The matrix that the basis rotates into ``c``, and the sites' means, over ``rows``."""

    def weights(self, rows: Rows, solution: Tensor, band_weights: Tensor) -> Tensor:
        """Weights (features, sites) from ``basis @ (c / (l + alpha))``."""


class Form(Protocol):
    """How a design is decomposed."""

    floats_per_site: int

    def decomposer(self) -> Callable[[Rows, Tensor, torch.dtype], Spectrum]:
        """A function of training rows, band weights and precision. It holds the large Grams."""

    def source(self, y: Tensor) -> Source: ...


def _nonzero_eigh(matrix: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    values, vectors = eigh(cast(matrix, dtype))
    # X has unit norm, so this is rounding error too. One direction stays, to keep the shapes.
    null = min(int((values <= max(_NULL[dtype] * float(values[-1]), 1e-28)).sum()), len(values) - 1)
    if values[-1] <= 1e-28:
        return torch.ones_like(values[null:]), torch.zeros_like(vectors[:, null:])
    return values[null:], vectors[:, null:]


class Primal:
    """Decomposes ``X'X``. X ends in a column of ones, so that every sum comes with the products."""

    def __init__(self, x: Tensor, band: Tensor, tests: Sequence[Rows]) -> None:
        self._band = band
        self._x = x
        self._single = cast(x, torch.float32)
        n, self._width = self._x.shape
        self._cover = Cover(n, [rows for rows in tests if 8 * len(rows) >= self._width])
        self._transposed = {id(r): take(self._single, r).T.contiguous() for r in self._cover.parts}
        self.floats_per_site = (len(self._cover.parts) + 2) * self._width

    def rows(self, rows: Rows, dtype: torch.dtype) -> Tensor:
        """Rows of X, with the column of ones."""
        return take(self._x if dtype == torch.float64 else self._single, rows)

    def decomposer(self) -> Callable[[Rows, Tensor, torch.dtype], Spectrum]:
        grams = Sums(lambda rows: matmul((x := take(self._x, rows)).T, x), self._cover)

        def decompose(train: Rows, band_weights: Tensor, dtype: torch.dtype) -> Spectrum:
            gram = grams.of_training(train)
            mean = gram[-1, :-1] / len(train)
            scale = band_weights[self._band].sqrt()
            centred = gram[:-1, :-1].addr(mean, mean, alpha=-len(train))
            active = scale.nonzero()[:, 0]
            if len(active) < len(scale):
                centred = centred[active[:, None], active]
            values, vectors = _nonzero_eigh(
                centred.mul_(scale[active]).mul_(scale[active, None]), dtype
            )
            basis = vectors.new_zeros(self._width, len(values))
            basis[active] = vectors * scale[active, None].to(dtype)
            basis[-1] = -mean.to(dtype) @ basis[:-1]  # centres on the training mean

            def project(test: Rows) -> Projection:
                if len(test) < self._width:
                    return Projection.of(matmul(self.rows(test, dtype), basis))
                rotated = matmul(grams.of_test(test).to(dtype), basis)
                return Projection(matmul(basis.T, rotated), rotated[-1].clone(), None)

            return Spectrum(values, basis, len(values) < len(active), project)

        return decompose

    def source(self, y: Tensor) -> "Moments":
        def product(rows: Rows) -> Tensor:
            kept = self._transposed.get(id(rows)) if y.dtype == torch.float32 else None
            return matmul(self.rows(rows, y.dtype).T if kept is None else kept, take(y, rows))

        return Moments(product, self._cover)


class Moments(Sums):
    """``X'Y`` of every test set."""

    def training(self, rows: Rows) -> tuple[Tensor, Tensor]:
        moments = self.of_training(rows)
        return moments, moments[-1] / len(rows)

    def weights(self, rows: Rows, solution: Tensor, band_weights: Tensor) -> Tensor:
        return solution[:-1]


class Dual:
    """Decomposes the kernel ``XX'``, which is the smaller when features outnumber samples."""

    def __init__(self, x: Tensor, band: Tensor) -> None:
        self._x = x
        self._band = band
        self._single = cast(x.T, torch.float32)
        self.floats_per_site = len(x)

    def decomposer(self) -> Callable[[Rows, Tensor, torch.dtype], Spectrum]:
        bands = self._x.split(self._band.bincount().tolist(), dim=1)
        kernels = [matmul(x, x.T) for x in bands]

        def decompose(train: Rows, band_weights: Tensor, dtype: torch.dtype) -> Spectrum:
            rows = empty((len(train), len(self._x)), torch.float64, self._x.device).zero_()
            for weight, kernel in zip(band_weights.tolist(), kernels, strict=True):
                if weight:
                    rows.add_(take(kernel, train), alpha=weight)
            rows -= rows.mean(0)
            rows -= mean_over(rows.T, train)[:, None]
            kernel = cast(rows.T, dtype)
            own = take(kernel, train)
            # Centring leaves the constant vector with eigenvalue 0, which float32 cannot tell from
            # a small one. Lift it to their mean: held-out rows are centred, so it predicts nothing.
            values, basis = _nonzero_eigh(own + own.trace() / len(own) ** 2, dtype)

            def project(test: Rows) -> Projection:
                return Projection.of(matmul(take(kernel, test), basis))

            return Spectrum(values, basis, len(values) < len(train), project)

        return decompose

    def source(self, y: Tensor) -> "Targets":
        return Targets(y, self._x.T if y.dtype == torch.float64 else self._single, self._band)


@dataclass(frozen=True)
class Targets:
    """The responses themselves, and ``X'`` to carry a dual solution back to the features."""

    y: Tensor
    features: Tensor
    band: Tensor

    def training(self, rows: Rows) -> tuple[Tensor, Tensor]:
        y = take(self.y, rows)
        return y, y.mean(0)

    def weights(self, rows: Rows, solution: Tensor, band_weights: Tensor) -> Tensor:
        padded = solution.new_zeros(len(self.y), solution.shape[1])
        padded[rows] = solution - solution.mean(0)
        return matmul(self.features, padded).mul_(band_weights[self.band, None].to(solution.dtype))
