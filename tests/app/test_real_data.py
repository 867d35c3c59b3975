"""The command line on Alice and Haxby."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurosem.app.cli import main
from tests.datasets import write

ALICE = ["group", "--delays", "2", "4", "6", "8", "--features", "word-rate"]
MINILM = ["--features", "hf:sentence-transformers/all-MiniLM-L6-v2"]


def scores(bids, out, arguments):
    assert main(["run", str(bids), str(out), *arguments]) == 0
    [row] = pd.read_csv(out / "scores.tsv", sep="\t").itertuples()
    return row


def test_alice_word_rate(shared, tmp_path):
    row = scores(shared / "alice/bids", tmp_path, ALICE)
    assert (row.subject, row.n_sites) == ("group", 6)
    assert row.mean_r == pytest.approx(0.30, abs=0.02)


def test_alice_with_a_transformer(shared, tmp_path):
    row = scores(shared / "alice/bids", tmp_path, ALICE + MINILM)
    assert row.mean_r >= 0.40 > row.baseline_r
    assert row.n_significant >= 5


@pytest.mark.parametrize("more", [[], MINILM])
def test_alice_with_rotated_onsets_finds_nothing(shared, tmp_path, more):
    bids = shutil.copytree(shared / "alice/bids", tmp_path / "bids", copy_function=shutil.copyfile)
    bids.chmod(0o755)
    events = pd.read_csv(bids / "task-alice_events.tsv", sep="\t", keep_default_na=False)
    write(bids / "task-alice_events.tsv", events.assign(onset=(events["onset"] + 100) % 724))
    row = scores(bids, tmp_path / "out", ALICE + more)
    assert row.mean_r < 0.15
    assert row.n_significant <= 1


@pytest.mark.parametrize("masked", [True, False])
def test_haxby(shared, tmp_path, masked):
    mask = shared / "haxby/masks/1slice/mask.nii.gz"
    arguments = [
        "participant",
        "--features",
        "column:trial_type",
        "--delays",
        "0",
        "2.5",
        "5",
        "7.5",
    ]
    row = scores(shared / "haxby/bids", tmp_path, arguments + ["--mask", str(mask)] * masked)
    assert (row.n_sites, row.n_excluded) == (530, 0 if masked else 270)
    assert row.mean_r >= 0.19
    assert row.max_r >= 0.72
    image = nib.load(next(tmp_path.glob("sub-1/func/*stat-r_statmap.nii.gz")))
    np.testing.assert_array_equal(np.isfinite(image.get_fdata()), nib.load(mask).get_fdata() > 0)
    np.testing.assert_allclose(image.affine, nib.load(mask).affine)
