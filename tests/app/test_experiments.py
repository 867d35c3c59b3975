"""ECoG, repeats and trials from files to reports, with real stimuli and simulated responses."""

import shutil

import mne
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor

import neurosem as ns
from neurosem.app.cli import main
from tests.arrays import ar1
from tests.datasets import AFFINE, SHAPE, WORDS, story, volume, write

STEPS = [2, 4, 7, 11]
VISION = ["mobilenetv2_100", "resnet18", "densenet121"]


def test_latencies_from_voltage_for_each_subject_and_pooled(tmp_path, rng):
    root, out = tmp_path / "bids", tmp_path / "out"
    vectors = pd.DataFrame(rng.standard_normal((60, 4)), WORDS)
    vectors.to_csv(tmp_path / "vectors.txt", sep=" ", header=False)
    names = [f"G{i}" for i in range(1, 13)]
    for subject, side in (("01", -1), ("02", 1)):
        for session in range(3):
            stem = f"sub-{subject}/ses-{session}/ieeg/sub-{subject}_ses-{session}"
            words = story(session, 95)
            write(root / f"{stem}_task-s{session}_events.tsv", words)
            places = {
                "x": side * 62.0,
                "y": -45.0 + np.arange(12) % 4 * 10,
                "z": np.arange(12) // 4 * 10,
            }
            write(
                root / f"{stem}_space-MNI152Lin_electrodes.tsv",
                pd.DataFrame({"name": names, **places}),
            )
            size = np.ones((12, 1000))
            for site, step in enumerate(STEPS):
                drive = vectors.loc[words["word"], site].to_numpy()
                np.multiply.at(
                    size[site], (words["onset"] * 10).astype(int) + step, np.exp(drive / 4)
                )
            data = 1e-5 * size.repeat(40, axis=1) * rng.standard_normal((12, 40_000))
            raw = mne.io.RawArray(data, mne.create_info(names, 400, "ecog"), verbose="error")
            raw.export(root / f"{stem}_task-s{session}_ieeg.edf", verbose="error")
    features = str(tmp_path / "vectors.txt")
    assert main(["run", str(root), str(out), "participant", "--features", features]) == 0
    group = ns.run(root, out, "group", features=features)
    peaks = group.table("peaks").set_index("site").loc[[f"02:G{i}" for i in (1, 2, 3, 4)]]
    np.testing.assert_allclose(peaks["latency"], [0, 0.2, 0.5, 0.9], atol=1e-6)

    fitted = ns.run(root, out, participants=["01"], features=features, analysis="encoding")
    weights = ns.load_model(fitted.models["01"]).bands["vectors"].weights
    assert [weights[:, k, k].argmax() for k in range(3)] == STEPS[:3]
    ns.export_viewer(out, tmp_path / "viewer")
    assert (tmp_path / "viewer/index.html").is_file()


def test_music_perception_and_imagery_follow_the_real_spectral_flux(shared, tmp_path, rng):
    root, name = tmp_path / "bids", "tchaikovsky_sugar-plum-fairy.ogg"
    (root / "stimuli").mkdir(parents=True)
    shutil.copyfile(shared / "music" / name, root / "stimuli" / name)
    event = pd.DataFrame({"onset": [5.0], "duration": 119.9, "stim_file": name})
    write(root / "task-hear_events.tsv", event)
    write(root / "task-imagine_events.tsv", event.drop(columns="stim_file").assign(onset=9.0))
    flux = ns.design_matrix(
        root / "task-hear_events.tsv", "sound:flux", 130, tr=1, stimuli=root / "stimuli"
    )
    flux = np.ravel(flux)
    flux = (flux - flux[5:125].mean()) / flux[5:125].std()
    labels = np.repeat([1, 2, 3], 8)
    atlas = write(
        tmp_path / "atlas.nii.gz", nib.Nifti1Image(labels.reshape(SHAPE).astype("i2"), AFFINE)
    )
    for subject in "123":
        for task, shift, regions in (("hear", 0, [1, 2]), ("imagine", 4, [2])):
            for run in "123":
                data = np.roll(flux, shift)[:, None] * np.isin(labels, regions) + ar1(
                    rng, 130, 24, 0.3
                )
                path = root / f"sub-{subject}/func/sub-{subject}_task-{task}_run-{run}_bold.nii.gz"
                write(path, volume(100 + data, tr=1))
    settings = {
        "analysis": "repeats",
        "features": "sound:flux",
        "recordings": {"atlas": atlas, "average_regions": False},
        "fit": {"block": 8},
    }
    results = ns.run(root, tmp_path / "out", "group", **settings)
    table = results.table("regions")
    found = table[table["q"] <= 0.02].groupby("effect")["region"].agg(len).to_dict()
    assert found == {
        "hear": 2, "imagine": 1, "hear & imagine": 1, "flux in hear": 2, "flux in imagine": 1,
        "hear between subjects": 2, "imagine between subjects": 1,
    }  # fmt: skip
    assert set(results.table("courses")["condition"]) == {"hear", "imagine"}


def trial_dataset(root, runs, vectors, rng, subjects="123456", betas=False):
    """Half the voxels follow the vectors, twice as much when the context is not "read"."""
    for subject in subjects:
        tuning = rng.standard_normal((vectors.shape[1], 24)) * (np.arange(24) < 12)
        for number, events in enumerate(runs):
            stem = root / f"sub-{subject}/func/sub-{subject}_task-words_run-{number}"
            write(root / f"{stem}_events.tsv", events)
            data = vectors.loc[events["word"].str.lower()].to_numpy() @ tuning
            data *= np.where(events["context"] == "read", 1, 2)[:, None] / data[:, :12].std()
            if not betas:
                times = 0.85 * np.arange(int(events["onset"].max() / 0.85) + 20)
                hrf = [
                    compute_regressor(np.c_[[t, 1, 1]], "spm", times, oversampling=5)[0]
                    for t in events["onset"]
                ]
                data = np.hstack(hrf) / np.max(hrf) @ data
            write(
                root / f"{stem}_bold.nii.gz",
                volume(100 + data + rng.normal(size=data.shape), tr=0.85),
            )
        for region, inside in (("front", np.arange(24) < 12), ("back", np.arange(24) >= 12)):
            mask = nib.Nifti1Image(inside.reshape(SHAPE).astype("u1"), AFFINE)
            write(root.parent / f"masks/{subject}/{region}.nii.gz", mask)
    return {"masks": str(root.parent / "masks/{sub}/{region}.nii.gz")}


@pytest.mark.parametrize("method", ["glm", "window", "betas"])
def test_trials_by_condition_and_each_subjects_masks(method, tmp_path, rng):
    vectors = pd.DataFrame(rng.standard_normal((30, 4)), WORDS[:30])
    vectors.to_csv(tmp_path / "true.txt", sep=" ", header=False)
    runs = [
        pd.DataFrame(
            {
                "onset": 5 + 9.0 * np.arange(30),
                "duration": 1,
                "word": rng.permutation(WORDS[:30]),
                "context": context,
            }
        )
        for context in ["read", "think"] * 2
    ]
    masks = trial_dataset(tmp_path / "bids", runs, vectors, rng, "1", method == "betas")
    results = ns.run(
        tmp_path / "bids",
        tmp_path / "out",
        features=str(tmp_path / "true.txt"),
        condition="context",
        trials=masks | {"method": method},
        report=method == "glm",
    )
    score = results.table("regions").set_index(["region", "condition"])["score"]
    assert score["front", "think"] > score["front", "read"] > 0.5
    assert score["back"].abs().max() < 0.2


def test_the_real_words_and_pictures_through_three_word_and_three_vision_models(
    shared, tmp_path, rng
):
    folder = shared / "metasema"
    runs = []
    for number in range(4):
        table = pd.read_csv(folder / f"events/{number}/wholebrainfeats.csv")
        first = table["time_coords"].str.split("+").str[0].astype(float)
        runs.append(
            table[["context", "targets"]].assign(onset=first - 4, duration=1, word=table["words"])
        )
    pictures = {"folder": str(folder / "images")}
    vision = [{"source": f"image:{name}"} | pictures for name in VISION]
    words = runs[0]["word"].str.lower().tolist()
    seen = ns.load_embedding(**vision[0]).embed(words)
    left = np.linalg.svd(seen - seen.mean(axis=0), full_matrices=False)[0]
    masks = trial_dataset(tmp_path / "bids", runs, pd.DataFrame(left[:, :8], words), rng)
    features = [*map(str, sorted(folder.glob("features/*.csv"))), *vision]
    for protocol in ("words", "mei"):
        results = ns.run(
            tmp_path / "bids", tmp_path / "out", "group", features=features, condition="context",
            trials=masks | {"protocol": protocol, "category": "targets"}, fit={"permutations": 49},
        )  # fmt: skip
        pairs = results.table("pairs").query("region == 'front'")
        assert len(pairs) == 2 * 3 * 3
        assert (pairs[pairs["model"].str.contains("mobilenetv2")]["low"] > 0).all()
        assert len(results.table("anova")) == 2 * 2 * 2
