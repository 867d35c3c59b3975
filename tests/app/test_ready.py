"""The ready configurations, on real file trees with simulated recordings put in."""

import gzip
import json
import shutil
from pathlib import Path

import h5py
import mne
import numpy as np
import pandas as pd
import pytest

import neurosem as ns
from neurosem.io.discovery import find_recordings, one_version
from tests.datasets import response, story, textgrid, volume, write

FEW = {"fit": {"permutations": 200}}


@pytest.fixture
def tree(shared, tmp_path):
    """A dataset's files, where those that are only listed are links without content."""

    def make(name):
        source, root = shared / "bids-layouts" / name, tmp_path / name
        listing = next(source.glob("files.txt*")).read_bytes()
        for line in (
            (gzip.decompress(listing) if listing[0] == 0x1F else listing).decode().splitlines()
        ):
            (root / line).parent.mkdir(parents=True, exist_ok=True)
            if (source / line).is_file():
                shutil.copyfile(source / line, root / line)
            else:
                (root / line).symlink_to("absent")
        return root

    return make


def model_of(root, config, subject, **settings):
    results = ns.run(
        root, root.parent / "out", config=config, participants=[subject], **FEW, **settings
    )
    return ns.load_model(results.models[subject])


def test_lebel(tree):
    root = tree("ds003020")
    with pytest.raises(ns.InputError, match="datalad get"):
        model_of(root, "lebel", "UTS04")
    volumes = json.loads((root / "derivative/respdict.json").read_text())
    for seed, path in enumerate(sorted(root.glob("derivative/preprocessed_data/UTS04/*"))):
        words = story(seed, 2 * volumes[path.stem] - 20)
        write(root / f"derivative/TextGrids/{path.stem}.TextGrid", textgrid(words))
        path.unlink()
        with h5py.File(
            path, "w"
        ) as file:  # a run starts 10 s before its audio, and loses 10 volumes at each end
            file["data"] = response(
                words["onset"], volumes[path.stem], 6, seed, start=-10, delay=4
            )[10:-10]
    model = model_of(root, "lebel", "UTS04")
    assert (model.summary["method"]["protocol"], model.summary["n_stimuli"]) == ("test set", 26)
    assert model.maps["r"][::2].min() > 0.75
    assert model.bands["word-rate"].weights[:, 0, 0].argmax() == 1  # the delay of 4 s
    assert (model.sites.geometry.subject, model.sites.geometry.transform) == ("UTS04", "UTS04_auto")


def put_fmriprep_run(stem, space, data, tr, rng):
    write(stem.with_name(f"{stem.name}_{space}_desc-preproc_bold.nii.gz"), volume(data, tr))
    inside = volume((np.arange(24)[None] < 20).astype(np.uint8))
    write(stem.with_name(f"{stem.name}_{space}_desc-brain_mask.nii.gz"), inside.slicer[..., 0])
    motion = [
        f"{kind}_{axis}{more}"
        for kind in ("trans", "rot")
        for axis in "xyz"
        for more in ("", "_derivative1", "_power2", "_derivative1_power2")
    ]
    names = [*motion, "csf", "white_matter", "cosine00", "framewise_displacement"]
    table = pd.DataFrame(rng.random((len(data), len(names))) / 3, columns=names)
    table.loc[0, table.columns.str.contains("derivative|framewise")] = np.nan
    write(stem.with_name(f"{stem.name}_desc-confounds_timeseries.tsv"), table)


def test_narratives(tree, rng):
    root = tree("ds002345")
    runs = one_version(find_recordings(root, None, None)[1])
    assert (len(runs), len({files[0].entities["sub"] for files in runs})) == (873, 345)
    stories = {
        "pieman": (story(0, 430), 0),
        "tunnel": (story(1, 600), 3),
    }  # and when each audio starts
    for name, (words, _) in stories.items():
        rows = [f"{w.word},{w.word},{w.onset},{w.onset + 0.2}\r\n" for w in words.itertuples()]
        write(root / f"stimuli/gentle/{name}/align.csv", "".join(rows))
    for seed, run in enumerate(["pieman_run-1", "pieman_run-2", "tunnel"]):
        words, onset = stories[run.partition("_")[0]]
        data = response(
            words["onset"] + onset, 300 if seed < 2 else 420, 24, seed, tr=1.5, delay=4.5
        )
        put_fmriprep_run(
            root / f"derivatives/fmriprep/sub-001/func/sub-001_task-{run}",
            "space-MNI152NLin2009cAsym_res-native",
            data,
            1.5,
            rng,
        )
    model = model_of(root, "narratives", "001")
    assert (model.summary["n_runs"], model.summary["n_stimuli"], len(model.sites)) == (3, 2, 20)
    assert model.maps["r"][::2].min() > 0.8


def test_the_little_prince(tree, shared):
    root = tree("ds003643")
    for section in range(1, 10):
        real = shared / f"transcripts/little-prince/lppEN_section{section}.TextGrid"
        grid = write(
            root / "annotation/EN" / real.name, textgrid(story(section, 560), "TokensAlign")
        )
        if real.exists():
            shutil.copyfile(real, grid)
        data = response(ns.read_events(grid)["onset"], 282, 24, section)
        write(next(root.glob(f"derivatives/sub-EN057/func/*run-{section + 14}_*")), volume(data))
    model = model_of(root, "little-prince", "EN057")
    assert model.summary["n_stimuli"] == 9
    assert model.fold_r[:, ::2].min() > 0.3


def test_plain_fmriprep(tree, rng, tmp_path):
    root = tree("ds000001-fmriprep")
    for run in (1, 2, 3):
        write(
            tmp_path / f"raw/sub-10/func/sub-10_task-balloonanalogrisktask_run-0{run}_events.tsv",
            story(run, 400),
        )
        data = response(story(run, 400)["onset"], 210, 24, run)
        stem = root / f"sub-10/func/sub-10_task-balloonanalogrisktask_run-{run}"
        put_fmriprep_run(stem, "space-MNI152NLin2009cAsym_res-2", data, 2, rng)
    model = model_of(root, "fmriprep", "10", delays=[4], events={"dataset": tmp_path / "raw"})
    assert model.maps["r"][::2].min() > 0.8
    assert list(
        tmp_path.glob(
            "out/sub-10/func/sub-10_task-balloon*_space-MNI152NLin2009cAsym_res-2_desc-*_stat-r_statmap.nii.gz"
        )
    )


def put_channels(path, table, data, rate):
    names = pd.read_csv(table, sep="\t")["name"].tolist()
    raw = mne.io.RawArray(data(len(names)), mne.create_info(names, rate, "ecog"), verbose="error")
    for old in path.parent.glob(f"{path.stem}.[ev]*"):
        old.unlink()
    if path.suffix == ".fif":
        path.unlink()
        return raw.save(path, verbose="error")
    return raw.export(path, verbose="error")


def test_the_podcast(tree, rng):
    root = tree("ds005574")
    tokens = pd.read_csv(root / "stimuli/gpt2-xl/transcript.tsv", sep="\t")
    values = rng.standard_normal((len(tokens), 4))
    (root / "stimuli/gpt2-xl/features.hdf5").unlink()
    with h5py.File(root / "stimuli/gpt2-xl/features.hdf5", "w") as file:
        file["layer-0"], file["layer-24"] = values[::-1], values
    words = tokens.assign(x=values[:, 0]).groupby("word_idx")[["start", "x"]].mean().dropna()

    def envelope(channels):
        data = rng.standard_normal((channels, 20 * 1810))
        for step in (0, 1):
            data[:4, 2 * (words["start"] * 10 + 3 + 1e-6).astype(int) + step] += words[
                "x"
            ].to_numpy()
        return data

    put_channels(
        root / "derivatives/ecogprep/sub-01/ieeg/sub-01_task-podcast_desc-highgamma_ieeg.fif",
        root / "sub-01/ieeg/sub-01_task-podcast_channels.tsv",
        envelope,
        20,
    )
    features = f"{root}/stimuli/gpt2-xl/features.hdf5,layer=24"
    results = ns.run(
        root, root.parent / "out", config="podcast", participants=["01"], features=features
    )
    peaks = results.table("peaks").query("q <= 0.01")
    assert len(peaks) >= 3
    assert set(peaks["lag"]) == {0.3}
    assert results.table("curves").shape[1] == 1 + 41
    assert results.table("regions")["region"].nunique() > 10


def test_the_film(tree, rng):
    root = tree("ds003688")
    stem = root / "sub-07/ses-iemu/ieeg/sub-07_ses-iemu_task-film_acq-clinical_run-1"
    onsets = ns.read_events(root / "stimuli/annotations/sound/sound_annotation_words.tsv")["onset"]
    count = np.histogram(onsets + 12.188 + 0.4, np.arange(4101) / 10)[0]

    def voltage(channels):
        data = 1e-5 * rng.standard_normal((channels, 512 * 410), np.float32)
        data[:3] *= 1 + count[(np.arange(512 * 410) / 51.2).astype(int)]
        return data

    put_channels(Path(f"{stem}_ieeg.vhdr"), f"{stem}_channels.tsv", voltage, 512)
    results = ns.run(root, root.parent / "out", config="film", participants=["07"])
    best = results.table("peaks").query("r > 0.5")
    assert len(best) >= 2
    assert set(best["lag"]) == {0.4}
