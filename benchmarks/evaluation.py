"""Nested evaluation beside one fit, and permutations beside a NumPy loop, on simulated data.

python benchmarks/evaluation.py [--device cuda]
"""

import argparse

from timing import header, row, timed  # isort: skip

import numpy as np
import torch
from fit import ALPHAS, Shape, simulate

import neurosem as ns
from neurosem.core.blocks import Timeline
from neurosem.core.permutation import BlockNull
from neurosem.core.scores import unit_length
from neurosem.core.widening import Widening

DRAWS, LOOPED, BLOCK = 100_000, 200, 10


def nested(name: str, shape: Shape, device: str) -> None:
    x, y = (each[: shape.samples] for each in simulate(shape))
    groups, model = np.arange(len(x)) * 10 // len(x), ns.Encoder(ALPHAS, shape.bands, device=device)
    fit = timed(lambda: model.fit(x, y, groups), patience=5)[0]
    scored, tested = (
        timed(
            lambda draws=draws: ns.evaluate(model, x, y, groups=groups, tr=2.0, permutations=draws),
            patience=5,
        )[0]
        for draws in (0, DRAWS)
    )
    row(
        [
            f"{name}: {len(x)} x {shape.bands} x {shape.sites}",
            f"{fit:.2f}",
            f"{scored:.2f}",
            f"{scored / fit:.1f}",
            f"{tested:.2f}",
        ]
    )


def permutations(runs: int, length: int, sites: int, device: torch.device) -> None:
    """Every site has signal, so that none stops early."""
    rng = np.random.default_rng(0)
    u = rng.standard_normal((runs * length, sites), np.float32)
    u, z = (
        unit_length(torch.from_numpy(each))
        for each in (u, u + rng.standard_normal(u.shape, np.float32))
    )

    def ours():
        line = Timeline(np.arange(len(u)) // length, np.arange(len(u)) % length, BLOCK)
        null = BlockNull([line], DRAWS, 0, device)
        return null.test(null.table([u.to(device)], [z.to(device)]), Widening()).p

    def loop():
        a, b = u.numpy(), z.numpy().reshape(-1, BLOCK, sites)
        observed, count = np.einsum("ij,ij->j", a, z.numpy()), 0
        for _ in range(LOOPED):
            order = rng.permuted(np.arange(len(b)).reshape(runs, -1), axis=1).ravel()
            count += np.einsum("ij,ij->j", a, b[order].reshape(a.shape)) >= observed
        return count

    (fast, p), (slow, count) = timed(ours), timed(loop, repeats=1)
    assert (p == 1 / (DRAWS + 1)).all()
    assert not count.any()
    slow *= DRAWS / LOOPED
    row([f"{runs} x {length} x {sites}", f"{fast:.2f}", f"{slow:.0f}", f"{slow / fast:.0f}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    header("10 folds", "fit, s", "evaluate, s", "Ratio", "With permutations, s")
    nested("tall", Shape(11_000, (300,), 6000, 10), device)
    nested("wide", Shape(4000, (1000,), 4000, 10), device)
    nested("banded", Shape(3000, (200, 4), 3000, 10), device)
    header("Runs x samples x sites", "neurosem, s", f"NumPy loop, s (from {LOOPED} draws)", "Ratio")
    permutations(1, 200, 10_000, torch.device(device))
    permutations(10, 300, 3000, torch.device(device))
