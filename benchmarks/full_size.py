"""Whole studies on simulated data, from files to the report, through the command line.

python benchmarks/full_size.py SCRATCH_DIR thesis|lebel|scaling|himalaya. The first two need 20 GB there, and
use any files that an earlier call simulated.
"""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from timing import alone, header, row, timed  # isort: skip

import nibabel as nib
import numpy as np
import pandas as pd
import psutil

import neurosem as ns
from neurosem.io.templates import hcp_vertices


@dataclass(frozen=True)
class Study:
    """Each subject hears stories of their own. Without a ``grid``, the files are fs_LR CIFTI."""

    subjects: int
    stories: int
    samples: int
    tr: float
    dims: int
    grid: tuple[int, ...] = ()
    level: str = "participant"
    settings: str = ""


DELAYS = "delays = [2, 4, 6, 8]"
STUDIES = {
    "thesis": Study(19, 3, 965, 0.72, 300, level="group"),
    "lebel": Study(1, 84, 320, 2, 768, (50, 54, 30), settings=f'{DELAYS}\n[fit]\ntest = ["s0"]'),
}
USUAL = Study(1, 10, 300, 2, 100, (20, 20, 20))
SCALING = {
    "usual": USUAL,
    "sites": replace(USUAL, grid=(40, 40, 50)),
    "samples": replace(USUAL, samples=3000),
    "runs": replace(USUAL, stories=100),
    "subjects": replace(USUAL, subjects=10),
}


def simulate(root: Path, study: Study) -> None:
    """A third of the sites follow the words, with a true r of 0.3."""
    root.mkdir(parents=True)
    rng, words = np.random.default_rng(0), [f"w{i}" for i in range(5000)]
    vectors = pd.DataFrame(rng.standard_normal((len(words), study.dims)), words)
    vectors.to_csv(root / "vectors.txt", sep=" ", header=False, float_format="%.4f")
    sites, count = int(np.prod(study.grid)) if study.grid else len(hcp_vertices()), study.samples
    tuning = rng.standard_normal((study.dims, sites // 3), np.float32) * 0.32 / study.dims**0.5
    for story in range(study.subjects * study.stories):
        subject = f"sub-{story // study.stories + 1:02}"
        stem = root / "bids" / subject / "func" / f"{subject}_task-s{story}"
        stem.parent.mkdir(parents=True, exist_ok=True)
        onsets = np.sort(rng.uniform(0, study.tr * (count - 5), int(2.5 * study.tr * count))).round(
            3
        )
        events = pd.DataFrame(
            {"onset": onsets, "duration": 0.2, "word": rng.choice(words, len(onsets))}
        )
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)
        x = ns.design_matrix(events, root / "vectors.txt", count, tr=study.tr)
        data = rng.standard_normal((count, sites), np.float32)
        data[:, : 3 * (sites // 3) : 3] += np.float32(x / x.std()) @ tuning
        write(stem, (10_000 + 100 * data).astype(np.int16), study)
    (root / "config.toml").write_text(f'features = ["vectors.txt"]\n{study.settings}\n')


def write(stem: Path, data: np.ndarray, study: Study) -> None:
    if study.grid:
        image = nib.Nifti1Image(data.T.reshape(*study.grid, -1), np.eye(4))
        image.header.set_zooms((1, 1, 1, study.tr))
        image.header.set_xyzt_units("mm", "sec")
        return image.to_filename(f"{stem}_bold.nii.gz")
    halves = np.split(np.isin(np.arange(2 * 32492), hcp_vertices()), 2)
    left, right = map(nib.cifti2.BrainModelAxis.from_mask, halves, ("cortex_left", "cortex_right"))
    image = nib.Cifti2Image(data, (nib.cifti2.SeriesAxis(0, study.tr, len(data)), left + right))
    return image.to_filename(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii")


def measure(root: Path, study: Study) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of the whole process tree, sampled 20 times a second."""
    if not (root / "config.toml").exists():
        shutil.rmtree(root, ignore_errors=True)
        alone(simulate, root, study)
    shutil.rmtree(root / "out", ignore_errors=True)
    arguments = ["run", root / "bids", root / "out", study.level, "--config", root / "config.toml"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "neurosem", *arguments], stdout=subprocess.PIPE)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(each.memory_info().rss for each in [process, *process.children(True)])
            )
        time.sleep(0.05)
    print(process.stdout.read().decode(), file=sys.stderr)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e9


def himalaya() -> None:
    """One of ten folds at LeBel's shape, on two slices of the voxels. The rest is extrapolated."""
    from himalaya.backend import set_backend
    from himalaya.ridge import RidgeCV

    set_backend("torch")
    rng, rows = np.random.default_rng(0), np.arange(83 * 320)
    x, y = (rng.standard_normal((len(rows), n), np.float32) for n in (3072, 5100))
    fold = [(rows[len(rows) // 10 :], rows[: len(rows) // 10])]
    model = RidgeCV(np.logspace(2, 7, 20), cv=fold, solver_params={"n_alphas_batch": 2})
    few, many = (timed(lambda n=n: model.fit(x, y[:, :n]), 1)[0] for n in (100, 5100))
    header("100 voxels, s", "5,100 voxels, s", "The voxels' share for 81,000 and ten folds, hours")
    row([f"{few:.0f}", f"{many:.0f}", f"{10 * (many - few) / 5000 * 81_000 / 3600:.1f}"])


if __name__ == "__main__":
    scratch, name = Path(sys.argv[1]), sys.argv[2]
    if name == "himalaya":
        sys.exit(himalaya())
    header("Study", "Seconds", "GB")
    for title, study in (SCALING if name == "scaling" else {name: STUDIES[name]}).items():
        seconds, memory = measure(scratch / title, study)
        row([title, f"{seconds:.0f}", f"{memory:.1f}"])
