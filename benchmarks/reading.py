"""Reading and cleaning a simulated gzipped whole-brain run, beside nilearn's masker.

Each reader runs in a process of its own, so that its peak memory is its own.
"""

import tempfile
from pathlib import Path

from timing import alone, header, peak_memory, row, timed  # isort: skip

import nibabel as nib
import numpy as np
from nilearn.maskers import NiftiMasker

import neurosem as ns
from neurosem.data.cleaning import clean
from neurosem.io.recordings import read_sites
from neurosem.io.sites import select_sites

RUN = "sub-01/func/sub-01_task-a_bold.nii.gz"


def simulate(root: Path, shape: tuple[int, ...], dtype: type) -> None:
    rng = np.random.default_rng(0)
    places = np.meshgrid(*(np.linspace(-1.4, 1.4, n) for n in shape[:3]), indexing="ij")
    inside = np.linalg.norm(places, axis=0) < 1.05
    data = np.zeros(shape, dtype, order="F")
    data[inside] = 1000 + 20 * rng.standard_normal((inside.sum(), shape[3]), np.float32)
    (root / RUN).parent.mkdir(parents=True)
    nib.Nifti1Image(data, np.eye(4)).to_filename(root / RUN)
    nib.Nifti1Image(inside.astype(np.uint8), np.eye(4)).to_filename(root / "mask.nii.gz")
    (root / "task-a_events.tsv").write_text("onset\tduration\tword\n1\t1\ta\n")


def ours(root: Path) -> np.ndarray:
    [run] = ns.load_dataset(root, {"recordings": {"tr": 2}, "cleaning": {"high_pass": 0.008}}).runs
    data = read_sites(
        run, select_sites(run.recording.geometry, [root / "mask.nii.gz"], None, True, "")
    )
    clean(data, run.nuisance)
    return data


def theirs(root: Path) -> np.ndarray:
    cleaning = {"detrend": True, "high_pass": 0.008, "t_r": 2, "clean_args": {"filter": "cosine"}}
    masker = NiftiMasker(
        root / "mask.nii.gz",
        standardize="zscore_sample",
        dtype="float32",
        reports=False,
        **cleaning,
    )
    return masker.fit_transform(root / RUN)


def measure(reader, root: Path) -> tuple[float, float, np.ndarray]:
    seconds, some = timed(lambda: reader(root)[:, ::500].copy(), repeats=2, patience=60)
    return seconds, peak_memory(), some


if __name__ == "__main__":
    header(
        "Run",
        "neurosem, s",
        "nilearn, s",
        "Ratio",
        "neurosem, GB",
        "nilearn, GB",
        "Largest difference",
    )
    for shape, dtype in (((97, 115, 97, 200), np.float32), ((65, 77, 65, 400), np.int16)):
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), shape, dtype)
            a, a_gb, a_data = alone(measure, ours, Path(folder))
            b, b_gb, b_data = alone(measure, theirs, Path(folder))
        row(
            [
                f"{shape} {dtype.__name__}",
                f"{a:.2f}",
                f"{b:.2f}",
                f"{b / a:.1f}",
                f"{a_gb:.2f}",
                f"{b_gb:.2f}",
                f"{abs(a_data - b_data).max():.0e}",
            ]
        )
