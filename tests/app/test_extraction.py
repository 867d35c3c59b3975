"""Pictures, sounds and saved features through the workflow, on simulated data."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import neurosem as ns
from neurosem.app.cli import main
from tests.app.test_workflow import fit
from tests.arrays import pearson
from tests.datasets import WORDS, dataset, response, story, volume, write


def test_saved_features_give_the_same_model_without_their_source(tmp_path, rng, capsys):
    bids = dataset(tmp_path / "bids")
    vectors = write(
        tmp_path / "v.txt",
        "".join(
            f"{w} 1 {a} {b}\n" for w, (a, b) in zip(WORDS[1:], rng.random((59, 2)), strict=True)
        ),
    )
    direct = fit(bids, features=f"{vectors},pca=2")
    assert np.linalg.matrix_rank(direct.bands["v"].weights[0], 1e-5) == 2
    assert main(["features", str(bids), str(tmp_path), "--features", str(vectors)]) == 0
    saved = capsys.readouterr().out.strip()
    vectors.unlink()
    model = fit(bids, features={"source": saved, "pca": 2})
    np.testing.assert_array_equal(model.maps["r"], direct.maps["r"])
    assert model.summary["coverage"] == direct.summary["coverage"]
    assert model.bands["v"].description == {"source": str(vectors)}
    write(bids / "task-s0_events.tsv", story(8))
    with pytest.raises(ns.InputError, match=r"has no features for .*task-s0_events"):
        fit(bids, features=saved)


def test_features_are_extracted_without_the_recordings(tmp_path):
    bids = dataset(
        tmp_path / "bids", save=lambda stem, _: write(tmp_path / f"{stem}_bold.nii.gz", "absent")
    )
    for source in (bids, bids / "task-s0_events.tsv"):
        [path] = ns.extract_features(source, tmp_path / "out", features="word-length")
        assert path.name.startswith("word-length-")


def test_sounds_named_by_stim_file_start_at_their_onset(tmp_path):
    bids = dataset(tmp_path / "bids")
    for index in range(3):
        onsets = story(index)["onset"].to_numpy()
        loudness = np.convolve(
            np.histogram(onsets, np.arange(0, 190, 0.1))[0], np.ones(3), "same"
        ).repeat(100)
        write(
            bids / f"task-s{index}_events.tsv",
            f"onset\tduration\tstim_file\n6\tn/a\tsub dir/s{index}.wav\n",
        )
        (bids / "stimuli/sub dir").mkdir(parents=True, exist_ok=True)
        soundfile.write(
            bids / f"stimuli/sub dir/s{index}.wav",
            0.05 * loudness * np.sin(np.arange(len(loudness))),
            1000,
        )
        write(
            bids / f"sub-01/func/sub-01_task-s{index}_bold.nii.gz",
            volume(response(onsets + 6, 100, 24, index)),
        )
    model = fit(bids, features="sound:envelope")
    assert model.maps["r"][::2].min() > 0.8
    predicted = model.predict(bids / "task-s2_events.tsv", 100, stimuli=bids / "stimuli")
    assert pearson(predicted[:, 0], response(onsets + 6, 100, 1, 0, noise=0)[:, 0]) > 0.9

    soundfile.write(
        bids / "stimuli/sub dir/s0.wav", np.zeros(100), 1000
    )  # a changed sound is noticed
    assert fit(bids, features="sound:envelope").maps["r"][::2].max() < 0.7


def test_pictures_named_by_stim_file(tmp_path, rng):
    bids = dataset(tmp_path / "bids")
    (bids / "stimuli").mkdir()
    for index in range(3):
        red = rng.integers(256, size=15)
        names = [f"{index}-{i}.png" for i in range(15)]
        for name, level in zip(names, red.tolist(), strict=True):
            Image.new("RGB", (40, 40), (level, 100, 100)).save(bids / "stimuli" / name)
        write(
            bids / f"task-s{index}_events.tsv",
            pd.DataFrame({"onset": 12 * np.arange(15), "duration": 12, "stim_file": names}),
        )
        seen = np.r_[0, 0, red.repeat(6), np.zeros(8)]
        write(
            bids / f"sub-01/func/sub-01_task-s{index}_bold.nii.gz",
            volume(seen[:, None] + rng.normal(0, 10, (100, 24))),
        )
    assert fit(bids, features="image:resnet18.a1_in1k,layer=conv1").maps["r"].min() > 0.95
