"""The whole fit beside himalaya, with the same alphas and folds, on simulated data.

python benchmarks/fit.py [SHAPE ...] [--device cuda] [--alone]
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from timing import header, row, timed  # isort: skip

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import ColumnKernelizer, Kernelizer, KernelRidgeCV, MultipleKernelRidgeCV
from himalaya.ridge import GroupRidgeCV, RidgeCV
from sklearn.linear_model import RidgeCV as SklearnRidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import neurosem as ns

ALPHAS = np.logspace(0, 6, 20)
TEST_ROWS = 1000


@dataclass(frozen=True)
class Shape:
    samples: int
    bands: tuple[int, ...]
    sites: int
    folds: int
    candidates: int = 30  # himalaya's


MAIN = {
    "tall": Shape(11_000, (300,), 6000, 10),
    "wide": Shape(4000, (1536,), 10_000, 5),
    "banded": Shape(3000, (500, 100, 4), 5000, 5),
    "dual": Shape(1500, (5000,), 5000, 5),
}
OTHERS = {
    "banded-8": Shape(3000, (300, 300, 4), 5000, 5, candidates=8),
    "tall-2": Shape(13_500, (256,), 4500, 9),
    "wide-2": Shape(4700, (1200,), 8000, 6),
    "banded-2": Shape(3600, (384, 50, 12), 3500, 4),
    "dual-2": Shape(2100, (3072,), 7000, 5),
    "small": Shape(200, (10,), 5, 5),
    "small-2": Shape(500, (60,), 100, 5),
}


def simulate(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Correlated features, and sites that each follow one band at their own signal-to-noise."""
    rng = np.random.default_rng(0)
    n, columns, signal = shape.samples + TEST_ROWS, [], 0
    best = rng.integers(len(shape.bands), size=shape.sites)
    for band, width in enumerate(shape.bands):
        mixing = np.linalg.qr(rng.standard_normal((width, width)))[0].astype(np.float32)
        x = (
            rng.standard_normal((n, width), np.float32)
            * np.arange(1, width + 1, dtype=np.float32) ** -0.4
        )
        columns.append(x @ mixing / x.std())
        signal += (
            columns[-1]
            @ (rng.standard_normal((width, shape.sites), np.float32) * (best == band))
            / width**0.5
        )
    noise = rng.standard_normal((n, shape.sites), np.float32)
    return np.hstack(columns), signal * rng.uniform(0, 0.8, shape.sites).astype(np.float32) + noise


class SvdRidge:
    """The plain NumPy ridge that people write themselves: one SVD a fold."""

    def __init__(self, cv):
        self.cv = cv

    def fit(self, x, y):
        error = np.zeros((len(ALPHAS), y.shape[1]))
        for train, test in self.cv.split(x):
            centre, mean = x[train].mean(0), y[train].mean(0)
            u, s, vt = np.linalg.svd(x[train] - centre, full_matrices=False)
            rotated, held_out, target = u.T @ y[train], (x[test] - centre) @ vt.T, y[test] - mean
            for index, alpha in enumerate(ALPHAS.tolist()):
                residual = held_out * (s / (s**2 + alpha)) @ rotated - target
                error[index] += np.einsum("ij,ij->j", residual, residual)
        u, s, vt = np.linalg.svd(x - x.mean(0), full_matrices=False)
        shrink = s[:, None] / (s[:, None] ** 2 + ALPHAS[error.argmin(0)].astype(np.float32))
        self.weights = vt.T @ (shrink * (u.T @ y))
        return self

    def predict(self, x):
        return x @ self.weights


def peers(shape: Shape, device: str):
    """Name, himalaya backend and estimator of each peer. The first is the default one."""
    cv, width = KFold(shape.folds), sum(shape.bands)
    common = {"cv": cv, "fit_intercept": True}
    backends = ["torch_cuda"] if device == "cuda" else ["numpy", "torch"]
    batched = {"n_targets_batch": 1000, "n_alphas_batch": 1 if device == "cpu" else 5}
    if shape.sites <= 100:
        yield (
            "scikit-learn RidgeCV",
            "numpy",
            SklearnRidgeCV(ALPHAS, cv=cv, scoring="neg_mean_squared_error"),
        )
        return
    if len(shape.bands) > 1:
        search = {"alphas": ALPHAS, "n_iter": shape.candidates, "progress_bar": False}
        group = partial(
            GroupRidgeCV, np.repeat(range(len(shape.bands)), shape.bands), random_state=0, **common
        )
        yield "GroupRidgeCV, defaults", backends[0], group(solver_params=search)
        for backend in backends:
            yield (
                f"GroupRidgeCV, {backend}, batched",
                backend,
                group(solver_params=search | batched),
            )
        edges = np.cumsum([0, *shape.bands])
        kernels = ColumnKernelizer(
            [(str(a), Kernelizer(), slice(a, b)) for a, b in pairwise(edges)]
        )
        kernel_ridge = MultipleKernelRidgeCV(
            "precomputed", solver_params=search | batched, random_state=0, **common
        )
        yield (
            f"MultipleKernelRidgeCV, {backends[0]}, batched",
            backends[0],
            make_pipeline(kernels, kernel_ridge),
        )
        return
    solvers = [RidgeCV] * (width <= shape.samples) + [KernelRidgeCV] * (shape.samples < 2 * width)
    for solver in solvers:
        yield f"{solver.__name__}, defaults", backends[0], solver(ALPHAS, **common)
        for backend in backends:
            yield (
                f"{solver.__name__}, {backend}, batched",
                backend,
                solver(ALPHAS, solver_params=batched, **common),
            )


def mean_r(prediction, y) -> float:
    a, b = (each - each.mean(0) for each in (torch.as_tensor(prediction).cpu().numpy(), y))
    return float(np.mean((a * b).sum(0) / np.sqrt((a * a).sum(0) * (b * b).sum(0))))


def compare(name: str, shape: Shape, device: str, alone: bool, only: str) -> None:
    x, y = simulate(shape)
    (x, x_test), (y, y_test) = (np.split(each, [shape.samples]) for each in (x, y))
    cv = KFold(shape.folds)

    def measure(model):
        def fit():
            model.fit(x, y)
            if device == "cuda":
                torch.cuda.synchronize()

        return timed(fit)[0], mean_r(model.predict(x_test), y_test)

    def report(label, seconds, r=None):
        row([label, f"{seconds:.3g}", f"{seconds / ours:.3g}", "" if r is None else f"{r:.4f}"])

    header(
        f"{name}: {shape.samples} x {shape.bands} x {shape.sites}, {shape.folds} folds",
        "s",
        "x ours",
        "Test r",
    )
    encoder = ns.Encoder(ALPHAS, shape.bands, cv, device)
    ours, r = measure(encoder)
    report("neurosem", ours, r)
    if len(shape.bands) > 1:
        report("neurosem, unbanded", *measure(ns.Encoder(ALPHAS, None, cv, device)))
    if device == "cpu":
        report("One X'Y", timed(lambda: x.T @ y, repeats=5)[0])
    else:
        product = lambda: (torch.as_tensor(x).cuda().T @ torch.as_tensor(y).cuda()).cpu()  # noqa: E731
        report("One X'Y, with its transfers", timed(product)[0])
    if alone:
        return
    if not only:
        report("NumPy SVD ridge, unbanded", *measure(SvdRidge(cv)))
    for label, backend, model in peers(shape, device):
        if only in label:
            set_backend(backend)
            report(label, *measure(model))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=[*MAIN, *OTHERS])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--only", default="", help="run only the peers whose name holds this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.shapes or MAIN:
        compare(name, (MAIN | OTHERS)[name], arguments.device, arguments.alone, arguments.only)
