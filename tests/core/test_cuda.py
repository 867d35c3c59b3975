"""The GPU against the CPU. These need only torch, NumPy and SciPy."""

import numpy as np
import pytest
import torch

from neurosem.core.batches import memory_budget, read_batches, silent, site_slices
from neurosem.core.blocks import Timeline
from neurosem.core.folds import Task, cut, hold_out, nest
from neurosem.core.linalg import matmul, take
from neurosem.core.permutation import BlockNull
from neurosem.core.plan import Plan, Search
from neurosem.core.ridge import BatchRidge
from neurosem.core.scores import correlations, unit_length
from neurosem.core.widening import Widening

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pipeline(x, y, bands, device, budget):
    rows = np.arange(len(x))
    outer = hold_out(cut(rows, 5), 0 * rows, 3)
    plan = Plan(x, [*nest(outer, None), Task(rows, outer)], Search(bands), device, budget)
    null = BlockNull([Timeline(0 * f.test, f.test, 10) for f in outer], 20_000, 0, device)
    results = []
    for batch in read_batches(
        y, site_slices(y.shape[1], plan.floats_per_site, budget, device), device, silent, ""
    ):
        ridge = BatchRidge(plan, batch)
        u = [unit_length(ridge.predict(fold)) for fold in range(5)]
        z = [unit_length(take(batch.y, fold.test)) for fold in outer]
        p = null.test(null.table(u, z), Widening(1.1, 5, x.shape[1], len(bands))).p
        results.append((ridge.refit().weights, correlations(u, z).mean(0).cpu().numpy(), p))
    return [np.concatenate(each, axis=-1) for each in zip(*results, strict=True)]


@pytest.mark.parametrize("bands", [[30], [150, 4], [500, 200]])
@pytest.mark.parametrize("budget", [None, 5 * 10**6])
def test_cuda_equals_the_cpu(rng, bands, budget):
    x = rng.standard_normal((400, sum(bands)))
    y = (
        1000
        + x[:, :20] @ rng.standard_normal((20, 600)) * rng.random(600) / 4
        + rng.standard_normal((400, 600))
    )
    cuda = torch.device("cuda")
    ours = pipeline(x, y, bands, cuda, budget or memory_budget(cuda, None))
    for found, expected in zip(
        ours, pipeline(x, y, bands, torch.device("cpu"), 10**9), strict=True
    ):
        close = np.isclose(found, expected, atol=2e-3).reshape(-1, 600).all(axis=0)
        assert close.mean() > 0.97  # a near tie between alphas may fall either way


def test_tf32_stays_out_of_the_products(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    a = torch.randn(512, 512, device="cuda")
    assert (matmul(a, a) - a.double() @ a.double()).abs().max() < 1e-3
