"""Semantic maps and flatmaps on 59,412 simulated sites.

python benchmarks/maps.py LEXICAL_DIR
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from timing import header, peak_memory, row, timed  # isort: skip

import numpy as np

import neurosem as ns
from neurosem.core.contrasts import Evidence
from neurosem.core.flips import flip_test
from neurosem.encoding.model import FittedBand
from neurosem.features.sources import load_band
from neurosem.features.timing import Timing
from neurosem.viz import subjects
from neurosem.viz.brains import standard_sites

SITES, DIMS, SAMPLES, LOOPED = 59_412, 300, 55_000, 100


def simulate(folder: Path, lexical: str) -> None:
    """A model of the thesis's size, with every site mapped and a vector for every listed word."""
    rng = np.random.default_rng(0)
    words = {w for each in ns.read_categories("wordnet", lexical).values() for w in each}
    words |= {w for each in ns.read_relations("semeval", lexical).values() for p in each for w in p}
    with (folder / "vectors.txt").open("w") as file:
        for word in sorted(words):
            print(word.replace(" ", "_"), *rng.standard_normal(DIMS).round(3), file=file)
    band = load_band({"source": str(folder / "vectors.txt")})
    weights, x = (rng.standard_normal(s, np.float32) for s in ((DIMS, SITES), (SAMPLES, DIMS)))
    noise = np.tile(0.5 ** np.arange(42, dtype=np.float32)[:, None], SITES)
    evidence = Evidence(x, np.arange(SAMPLES) // 550, 300 * weights, noise)
    penalty = 10 ** rng.uniform(1, 7, SITES)
    fitted = FittedBand(
        band.description, band.fingerprint, weights[None], np.ones((1, DIMS)), penalty, evidence
    )
    maps = ns.Maps(standard_sites(SITES), {"r": rng.random(SITES), "q": np.zeros(SITES)})
    summary = {"method": {"fdr": "bh", "seed": 0}}
    ns.Model({"v": fitted}, Timing(), maps, np.zeros(1), 0.72, summary, sorted(words)).save(
        folder / "m.h5"
    )


def analyses(path: Path, lexical: str, test: str) -> None:
    def work():
        model = ns.load_model(path)
        ns.category_maps(model, ns.read_categories("wordnet", lexical), test=test)
        ns.relation_maps(model, ns.read_relations("semeval", lexical), test=test)

    row([test, f"{timed(work, 1)[0]:.1f}", f"{peak_memory():.2f}"])


def flips(share: float) -> None:
    rng = np.random.default_rng(0)
    pairs, weights = (rng.standard_normal(s, np.float32) for s in ((178, DIMS), (DIMS, 10_000)))
    pairs[:, 0] += 1
    weights[0] = rng.uniform(5, 20, 10_000) * (rng.random(10_000) < share)  # z from 3.7 to 8

    def loop():
        values, count = pairs @ weights, 0
        observed = abs(values.sum(0))
        for _ in range(LOOPED):
            count += abs(rng.choice(np.float32([-1, 1]), len(pairs)) @ values) >= observed

    ours, theirs = timed(lambda: flip_test(pairs, weights, 100_000, 0))[0], timed(loop)[0]
    theirs *= 100_000 / LOOPED
    row([f"{share:.0%}", f"{ours:.2f}", f"{theirs:.0f}", f"{theirs / ours:.0f}"])


def flatmaps(folder: Path) -> None:
    maps = np.random.default_rng(0).random((20, 64_984))
    ns.plot_map(maps[0])
    os.environ["XDG_CONFIG_HOME"] = str(folder)
    import cortex
    from matplotlib import pyplot

    cortex.db.filestore = str(subjects.store())

    def theirs(path):
        for values in maps:
            view = cortex.Vertex(values, "fsLR32k", vmin=0, vmax=1)
            figure = cortex.quickshow(view, with_rois=False, with_curvature=True)
            if path:
                figure.savefig(path)
            pyplot.close(figure)

    for path in (None, folder / "a.png"):
        ours = timed(lambda path=path: [bool(ns.plot_map(each, None, path)) for each in maps], 2)[0]
        peer = timed(lambda path=path: theirs(path), 2)[0]
        row(
            [
                "as PNG files" if path else "as figures",
                f"{ours:.1f}",
                f"{peer:.1f}",
                f"{peer / ours:.1f}",
            ]
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch), sys.argv[1])
        header("Nine categories and ten relations", "s", "Peak GB")
        for test in ("weights", "thesis"):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(analyses, (Path(scratch, "m.h5"), sys.argv[1], test))
        header("Flips: sites with signal", "neurosem, s", f"NumPy loop, s (from {LOOPED})", "Ratio")
        flips(0.3)
        flips(1)
        header("20 flatmaps", "neurosem, s", "quickshow, s", "Ratio")
        flatmaps(Path(scratch))
