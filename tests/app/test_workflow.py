"""Simulated datasets of every format and quirk, from files to maps."""

import shutil
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.image import load_img
from nilearn.surface import load_surf_data

import neurosem as ns
from tests.arrays import pearson
from tests.datasets import (
    AFFINE,
    QUICK,
    SHAPE,
    WORDS,
    dataset,
    regions,
    response,
    story,
    textgrid,
    volume,
    write,
)

RUN = "sub-01/func/sub-01_task-s0"


def fit(bids, level="participant", **settings):
    """The first model of an analysis."""
    return ns.load_model(
        next(iter(ns.run(bids, bids.parent / "out", level, QUICK, **settings).models.values()))
    )


@pytest.fixture
def bids(tmp_path):
    return dataset(tmp_path / "bids")


@pytest.fixture(scope="module")
def clean_r(tmp_path_factory):
    r = fit(dataset(tmp_path_factory.mktemp("clean") / "bids")).maps["r"]
    assert r[::2].min() > 0.8 > 0.2 > r[1::2].max()
    return r


def brain_model():
    left, right = (
        nib.cifti2.BrainModelAxis.from_surface(np.arange(1, 13), 15, name)
        for name in ("CortexLeft", "CortexRight")
    )
    return left + right


def save_gifti(stem, data):
    for side, half in zip("LR", np.split(data, [10], axis=1), strict=True):
        write(
            Path(f"{stem}_hemi-{side}_space-fsaverage5_bold.func.gii"),
            nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in half]),
        )


def save_cifti(ending, axis):
    return lambda stem, data: write(
        Path(f"{stem}_space-fsLR_bold.{ending}.nii"),
        nib.Cifti2Image(data, (nib.cifti2.SeriesAxis(0, 1, len(data)), axis)),
    )


def save_array(ending):
    def save(stem, data):
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        if ending == "npy":
            np.save(f"{stem}_bold.npy", data)
        else:
            with h5py.File(f"{stem}_bold.h5", "w") as file:
                file["data"] = data

    return save


def save_table(stem, data):
    write(Path(f"{stem}_timeseries.tsv"), regions(data))
    write(Path(f"{stem}_timeseries.json"), {"SamplingFrequency": 0.5})


PARCELS = nib.cifti2.ParcelsAxis.from_brain_models(
    [(f"p{i}", brain_model()[i : i + 1]) for i in range(24)]
)
FORMATS = {
    "nii.gz": (None, lambda path: load_img(path).get_fdata().ravel()),
    "func.gii": (save_gifti, load_surf_data),
    "dscalar.nii": (
        save_cifti("dtseries", brain_model()),
        lambda path: nib.load(path).get_fdata()[0],
    ),
    "pscalar.nii": (save_cifti("ptseries", PARCELS), lambda path: nib.load(path).get_fdata()[0]),
    "tsv": (
        save_table,
        lambda path: pd.read_csv(path, sep="\t", index_col="name")["r"][
            [f"area{i}" for i in range(24)]
        ],
    ),
    "npy": (save_array("npy"), np.load),
    "h5": (save_array("h5"), lambda path: h5py.File(path)["data"][:]),
}


@pytest.mark.parametrize("ending", FORMATS)
def test_every_format_gives_the_same_map_in_its_own_format(tmp_path, clean_r, ending):
    save, load = FORMATS[ending]
    model = fit(dataset(tmp_path / "bids", save=save))
    paths = sorted(tmp_path.glob(f"out/sub-01/func/*_stat-r_statmap.{ending}"))
    np.testing.assert_allclose(np.concatenate([load(path) for path in paths]), clean_r, atol=1e-4)
    assert paths[0].with_name(paths[0].name.replace(ending, "json")).is_file()
    assert len(model.sites) == 24
    if ending.endswith("scalar.nii"):
        assert nib.load(paths[0]).header.get_axis(1) == (
            PARCELS if ending == "pscalar.nii" else brain_model()
        )


def test_a_uint8_mask_on_another_grid_gives_float_maps_on_the_runs_grid(bids, clean_r):
    inside = np.arange(24).reshape(SHAPE) < 12
    flipped = AFFINE @ np.array([[-1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    fit(
        bids,
        recordings={
            "mask": write(
                bids.parent / "mask.nii", nib.Nifti1Image(inside[::-1].astype(np.uint8), flipped)
            )
        },
    )
    image = nib.load(next(bids.parent.glob("out/*/func/*stat-r_statmap.nii.gz")))
    assert image.get_data_dtype() == np.float32
    np.testing.assert_array_equal(image.affine, AFFINE)
    np.testing.assert_allclose(
        image.get_fdata().ravel(), np.where(inside.ravel(), clean_r, np.nan), atol=1e-4
    )


@pytest.mark.parametrize("average", [True, False])
def test_an_atlas_averages_its_regions_or_labels_its_voxels(bids, average):
    atlas = write(
        bids.parent / "atlas.nii.gz",
        nib.Nifti1Image((np.arange(24) % 2 + 1).reshape(SHAPE).astype(np.int16), AFFINE),
    )
    model = fit(bids, recordings={"atlas": atlas, "average_regions": average})
    by_region = pd.Series(model.maps["r"]).groupby(model.sites.regions).mean()
    assert len(model.sites) == (2 if average else 24)
    assert by_region["1"] > (0.97 if average else 0.8) > 0.2 > by_region["2"]


def test_surface_atlases_keep_the_hemispheres_apart(tmp_path):
    for side, size in (("L", 10), ("R", 14)):
        write(
            tmp_path / f"{side}.label.gii",
            nib.GiftiImage(
                darrays=[nib.gifti.GiftiDataArray(np.arange(size, dtype=np.int32) % 2 + 1)]
            ),
        )
    model = fit(
        dataset(tmp_path / "bids", save=save_gifti),
        recordings={"atlas": tmp_path / "{hemi}.label.gii"},
    )
    assert (model.maps.to_frame()["r"] > 0.9).to_dict() == {
        "L 1": True,
        "L 2": False,
        "R 1": True,
        "R 2": False,
    }


def test_events_follow_entities_and_not_the_sort_order(tmp_path, clean_r):
    func = tmp_path / "bids/sub-01/func"
    for index, (run, same) in enumerate([("2", "02"), ("09", "9"), ("10", "10")]):
        write(
            func / f"sub-01_task-a_run-{run}_bold.nii.gz",
            volume(response(story(index)["onset"], 100, 24, [index, 0])),
        )
        write(func / f"sub-01_task-a_run-{same}_events.tsv", story(index))
    write(func.parents[1] / "task-a_events.tsv", story(9))
    np.testing.assert_allclose(fit(tmp_path / "bids").maps["r"], clean_r, atol=1e-4)


@pytest.mark.parametrize(
    ("header", "sidecar", "start"),
    [
        ((1.0, "sec"), {"RepetitionTime": 2}, 0),
        ((2000, "msec"), {}, 0),
        ((2, "sec"), {"StartTime": 1.3}, 1.3),
        ((2, "sec"), {"SliceTimingCorrected": True}, 1),
    ],
)
def test_the_clock(bids, clean_r, header, sidecar, start):
    for index in range(3):
        events = story(index)
        write(
            bids / f"sub-01/func/sub-01_task-s{index}_bold.nii.gz",
            volume(response(events["onset"], 100, 24, [index, 0]), *header),
        )
        write(bids / f"task-s{index}_bold.json", sidecar)
        write(bids / f"task-s{index}_events.tsv", events.assign(onset=events["onset"] + start))
    np.testing.assert_allclose(fit(bids).maps["r"], clean_r, atol=1e-4)


@pytest.mark.parametrize("how", ["stim_file", "pattern", "offset"])
def test_word_timings_in_the_audios_clock(bids, how):
    for index in range(3):
        write(bids / f"stimuli/s{index}.TextGrid", textgrid(story(index)))
        write(
            bids / f"task-s{index}_events.tsv",
            f"onset\tduration\tstim_file\n7\t190\ts{index}.wav\n",
        )
        write(
            bids / f"sub-01/func/sub-01_task-s{index}_bold.nii.gz",
            volume(response(story(index)["onset"] + 7, 100, 24, index)),
        )
        if how == "offset":
            (bids / f"task-s{index}_events.tsv").unlink()
    rule = {"pattern": "stimuli/{task}.TextGrid"}
    events = {"stim_file": {}, "pattern": rule, "offset": rule | {"offset": 7}}[how]
    assert fit(bids, events=events).maps["r"][::2].min() > 0.8


def test_trimming_keeps_the_clock_and_the_words_before_it(bids):
    model = fit(bids, cleaning={"trim": [7, 3]})
    assert model.summary["n_samples"] == 270
    assert model.maps["r"][::2].min() > 0.8


def test_repeats_are_found_by_content_aligned_and_averaged(bids, clean_r):
    for index in range(3):
        late = story(index).assign(onset=lambda table: table["onset"] + 6)
        late = late.assign(word=late["word"].str.upper()).drop(index=50)
        write(bids / f"task-again{index}_events.tsv", late)
        write(
            bids / f"sub-01/func/sub-01_task-again{index}_bold.nii.gz",
            volume(response(late["onset"], 102, 24, 7 + index)),
        )
    model = fit(bids)
    assert [model.summary[key] for key in ("n_runs", "n_stimuli", "n_samples")] == [6, 3, 297]
    assert "trimmed by 1 sample" in " ".join(model.summary["notes"])
    assert model.maps["r"][::2].mean() > clean_r[::2].mean() + 0.03


def test_part_of_a_story_is_held_out_with_the_whole(bids):
    part = story(0, 90)
    write(bids / "task-part_events.tsv", part)
    write(
        bids / "sub-01/func/sub-01_task-part_bold.nii.gz",
        volume(response(part["onset"], 50, 24, 8)),
    )
    model = fit(bids, fit={"test": "s0"})
    assert [model.summary[key] for key in ("n_runs", "n_stimuli", "n_samples")] == [4, 3, 350]
    assert (model.summary["method"]["protocol"], model.summary["method"]["n_folds"]) == (
        "test set",
        2,
    )


def test_runs_with_the_same_order_of_conditions_stay_separate_folds(bids):
    blocks = pd.DataFrame({"onset": [10, 60, 110, 160], "duration": 20, "trial_type": list("abcd")})
    for index in range(3):
        write(bids / f"task-s{index}_events.tsv", blocks)
    assert fit(bids, features="column:trial_type").summary["n_stimuli"] == 3


def test_the_group_averages_one_story_and_pools_different_ones(tmp_path, clean_r):
    bids = dataset(tmp_path / "bids", ["01", "02", "03"])
    (bids / "sub-01/func/sub-01_task-s2_bold.nii.gz").unlink()
    write(bids / "sub-02/func/sub-02_task-s1_bold.nii.gz", volume(np.zeros((100, 24), np.float32)))
    model = fit(bids, "group")
    assert [model.summary[key] for key in ("n_runs", "n_stimuli", "n_samples")] == [7, 3, 300]
    assert "sub-02_task-s1_bold.nii.gz is left out" in " ".join(model.summary["notes"])
    assert model.maps["r"][::2].min() > clean_r.max()


def confounds(values, displacement=0.1):
    return pd.DataFrame({"csf": values, "framewise_displacement": displacement}).assign(
        framewise_displacement=lambda table: table["framewise_displacement"].mask(table.index == 0)
    )


def test_confounds_leave_data_and_features_and_censored_runs_are_dropped(tmp_path, rng):
    bids = dataset(tmp_path / "bids", stories=4)
    for index in range(4):
        data = response(story(index)["onset"], 100, 24, index, noise=0.1)
        nuisance = data[:, 0] + 10 * rng.standard_normal(100)  # half of it is the response itself
        data += 5 * nuisance[:, None].astype(np.float32)
        data[40] = 9999
        write(bids / f"sub-01/func/sub-01_task-s{index}_bold.nii.gz", volume(data))
        moved = (np.arange(100) == 40) | (index == 3)
        write(
            bids / f"sub-01/func/sub-01_task-s{index}_desc-confounds_timeseries.tsv",
            confounds(nuisance, moved * 2.0),
        )
    model = fit(
        bids, cleaning={"confounds": ["csf", "framewise_displacement"], "max_displacement": 0.5}
    )
    assert model.summary["n_samples"] == 297
    assert "task-s3_bold.nii.gz is left out" in model.summary["notes"][0]
    assert model.maps["r"][2::2].min() > 0.95


def test_a_saved_model_predicts_a_new_story_from_the_planted_weights(tmp_path, rng):
    vectors, planted = rng.standard_normal((60, 3)) * [1, 10, 0.1], np.array([1, 0.1, -10])
    write(
        tmp_path / "v.txt",
        "".join(
            f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, vectors, strict=True)
        ),
    )

    def truth(index):
        events = story(index)
        values = vectors[events["word"].map(WORDS.index)] @ planted
        return np.histogram(events["onset"], 2.0 * np.arange(101) - 4, weights=values)[0]

    def save(stem, data):
        save_table(stem, truth(int(stem[-1]))[:, None] + rng.standard_normal((100, 2)))

    model = fit(dataset(tmp_path / "bids", save=save), features=["word-rate", tmp_path / "v.txt"])
    weights = model.bands["v"].weights[0, :, 0]
    np.testing.assert_allclose(weights / weights[0], planted, rtol=0.15)
    assert (model.maps["gainq"] < 0.05).all()
    assert pearson(model.predict(story(7), 100)[:, 0], truth(7)) > 0.99

    moved = shutil.move(tmp_path / "v.txt", tmp_path / "moved.txt")
    with pytest.raises(ns.InputError, match=r"v\.txt does not exist"):
        model.predict(story(7))
    assert model.predict(story(7), sources={"v": moved}).shape[1] == 2
    write(moved, "w0 1 2 3\n")
    with pytest.raises(ns.InputError, match="content differs"):
        model.predict(story(7), sources={"v": moved})


def test_resting_runs_are_left_out_and_said_so(bids, clean_r):
    shutil.copy(bids / f"{RUN}_bold.nii.gz", bids / "sub-01/func/sub-01_task-rest_bold.nii.gz")
    model = fit(bids)
    assert "task-rest" in model.summary["notes"][0]
    np.testing.assert_allclose(model.maps["r"], clean_r, atol=1e-4)


def test_versions_of_a_run_are_chosen_or_listed_and_never_repeats(bids):
    for path in list(bids.glob("sub-01/func/*")):
        for version in (
            "space-A_desc-preproc",
            "space-B_desc-preproc",
            "space-A_desc-smooth",
            "echo-1_space-A_desc-preproc",
        ):
            write(
                bids
                / "derivatives/prep-1.0/sub-01/func"
                / path.name.replace("bold", f"{version}_bold"),
                nib.load(path),
            )
    with pytest.raises(ns.InputError, match=r"space = one of \['A', 'B'\]"):
        fit(bids)
    runs = ns.load_dataset(bids, {"recordings": {"select": {"space": "A"}}}).runs
    assert [run.name for run in runs] == [
        f"sub-01_task-s{i}_space-A_desc-preproc_bold.nii.gz" for i in range(3)
    ]


def annex(path):
    path.unlink()
    path.symlink_to("../../.git/annex/objects/absent")


def truncate(path):
    path.write_bytes(path.read_bytes()[:-2000])


def shifted_events(factor, offset):
    return lambda bids: write(
        bids / "task-s0_events.tsv", story(0).assign(onset=story(0)["onset"] * factor + offset)
    )


MISTAKES = {
    "annex": (lambda bids: annex(bids / f"{RUN}_bold.nii.gz"), "task-s0_bold.nii.gz.*datalad get"),
    "cut short": (lambda bids: truncate(bids / f"{RUN}_bold.nii.gz"), "task-s0_bold.nii.gz"),
    "not an image": (
        lambda bids: write(bids / f"{RUN}_bold.nii.gz", "hello"),
        "task-s0_bold.nii.gz cannot be read",
    ),
    "three dimensions": (
        lambda bids: write(bids / f"{RUN}_bold.nii.gz", nib.Nifti1Image(np.ones(SHAPE), AFFINE)),
        "four dimensions",
    ),
    "another grid": (
        lambda bids: write(
            bids / f"{RUN}_bold.nii.gz", volume(np.ones((100, 24)), affine=AFFINE * [1, 1, 2, 1])
        ),
        "same sites",
    ),
    "milliseconds": (shifted_events(1000, 0), "task-s0_events.tsv.*milliseconds"),
    "after the end": (shifted_events(1, 500), "task-s0_events.tsv.*offset"),
    "TR in ms": (
        lambda bids: write(bids / "task-s0_bold.json", {"RepetitionTime": 2000}),
        "task-s0_bold.json.*milliseconds",
    ),
    "TR as text": (
        lambda bids: write(bids / "task-s0_bold.json", {"RepetitionTime": "two"}),
        "task-s0_bold.json.*not a number",
    ),
    "another TR": (
        lambda bids: write(bids / "task-s0_bold.json", {"RepetitionTime": 2.5}),
        "repetition time of 2 s",
    ),
    "broken sidecar": (
        lambda bids: write(bids / "task-s0_bold.json", "{"),
        "task-s0_bold.json cannot be read",
    ),
    "no events": (
        lambda bids: (bids / "task-s1_events.tsv").unlink(),
        "task-s1_bold.nii.gz has no events.tsv",
    ),
    "no words": (
        lambda bids: write(bids / "task-s1_events.tsv", story(1).drop(columns="word")),
        "events.tsv has no values in a 'word'",
    ),
    "one hemisphere": (
        lambda bids: write(bids / "sub-01/func/sub-01_task-x_hemi-L_bold.func.gii", "x"),
        "both hemispheres",
    ),
    "no runs": (lambda bids: shutil.rmtree(bids / "sub-01"), "has no recordings"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_and_leaves_earlier_outputs_intact(bids, mistake):
    def outputs():
        return {
            path: path.read_bytes() for path in (bids.parent / "out").rglob("*") if path.is_file()
        }

    fit(bids)
    before = outputs()
    spoil, message = MISTAKES[mistake]
    spoil(bids)
    with pytest.raises(ns.InputError, match=message):
        fit(bids)
    assert outputs() == before


def test_vectors_for_another_language_are_refused(bids):
    with pytest.raises(ns.InputError, match=r"only \d% of the words"):
        fit(bids, features=write(bids.parent / "v.txt", "w1 1 2\nhund 3 4\n"))


def test_subjects_in_their_own_spaces_are_never_averaged(tmp_path):
    bids = dataset(
        tmp_path / "bids",
        ["01", "02"],
        save=lambda stem, data: write(Path(f"{stem}_space-T1w_bold.nii"), volume(data)),
    )
    with pytest.raises(ns.InputError, match="own space"):
        fit(bids, "group")
