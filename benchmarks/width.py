"""Every analysis on a small and a large simulated input, and every command on the demo's files.

python benchmarks/width.py SHARED_DATA_DIR
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import header, row, timed  # isort: skip

import numpy as np

import neurosem as ns


def calls(runs, length, features, sites):
    rng, n = np.random.default_rng(1), runs * length
    x, model = rng.standard_normal((n, features), np.float32), ns.Encoder()
    tuning = rng.standard_normal((features, sites), np.float32) * (np.arange(sites) % 3 == 0)
    ys = [
        x @ np.float32(tuning / 3 / features**0.5) + rng.standard_normal((n, sites), np.float32)
        for _ in range(3)
    ]
    y, group = ys[0], np.repeat(np.arange(runs), length)
    parts, options = {"a": x[:, 4:], "b": x[:, :4]}, {"groups": group, "tr": 1.5}
    lagged, few, words = options | {"tr": 0.1}, y[:, : sites // 20], np.arange(240) % 40
    return {
        "Encoder.fit": lambda: model.fit(x, y, group),
        "evaluate": lambda: ns.evaluate(model, x, y, **options),
        "evaluate, with a baseline and intervals": lambda: ns.evaluate(
            model, x, y, baseline=parts["b"], confidence=0.95, **options
        ),
        "evaluate, 20 principal components": lambda: ns.evaluate(
            ns.Encoder(pca=20), x, y, **options
        ),
        "compare, two models": lambda: ns.compare(model, parts, y, **options),
        "partition, two bands": lambda: ns.partition(model, parts, y, **options),
        "sweep, three layers": lambda: ns.sweep(model, [x, x**2, x**3], y, **options),
        "evaluate_group, three subjects": lambda: ns.evaluate_group(model, x, ys, **options),
        "noise_ceiling, three repeats": lambda: ns.noise_ceiling(ys, averaged=1),
        "reproducibility, three repeats": lambda: ns.reproducibility(ys, tr=1.5),
        "lag_sweep, a 20th of the sites": lambda: ns.lag_sweep(model, x, few, block=2, **lagged),
        "response_function, the same": lambda: ns.response_function(
            model, x[:, :16], few, **lagged
        ),
        "score_trials, 40 words": lambda: ns.score_trials({"m": x[words]}, y[:240], words),
    }


def commands(folder, data):
    demo, lexical = folder / "demo", ["--lexical", data / "lexical"]
    bids, vectors = demo / "simulated", ["--features", demo / "simulated/stimuli/vectors.txt"]
    cli = {
        "--help": [],
        "demo": [demo],
        "run --dry-run": [bids, folder / "out", "group", *vectors],
        "run": [bids, folder / "out", "group", *vectors],
        "run, already done": [bids, folder / "out", "group", *vectors],
        "features": [bids, folder / "features", *vectors],
        "maps": [folder / "out", "--words", "otter", "--axes", "3"],
        "view": [folder / "out", "--export", folder / "viewer"],
        "semantics": [
            data / "vectors/word2vec-googlenews-subset.bin",
            "--out",
            folder / "judged",
            *lexical,
        ],
    }
    return {f"import {name}": ["-c", f"import {name}"] for name in ("torch", "neurosem")} | {
        f"neurosem {name}": ["-m", "neurosem", *name.partition(",")[0].split(), *rest]
        for name, rest in cli.items()
    }


if __name__ == "__main__":
    header("Command", "Seconds")
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in commands(Path(scratch), Path(sys.argv[1])).items():
            seconds, _ = timed(
                lambda a=arguments: subprocess.run(
                    [sys.executable, *a], check=True, capture_output=True
                ),
                1,
            )
            row([name, f"{seconds:.2f}"])
    header("Call", "600 x 24 x 200, s", "5,600 x 200 x 7,000, s")
    small, large = calls(4, 150, 24, 200), calls(8, 700, 200, 7000)
    for name in small:
        row([name, *(f"{timed(each[name], patience=1)[0]:.2f}" for each in (small, large))])
