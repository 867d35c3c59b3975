"""`neurosem maps`, and the report of a run."""

import json
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import neurosem as ns
from neurosem.app.cli import main
from tests.datasets import QUICK, WORDS, dataset, regions, story, write


@pytest.fixture
def fitted(tmp_path, rng):
    rows = [f"{word} {' '.join(map(str, rng.standard_normal(4)))}" for word in WORDS[1:]]
    vectors = write(tmp_path / "v.txt", "\n".join(rows))
    bids = dataset(tmp_path / "bids")
    return lambda **more: ns.run(bids, tmp_path / "out", features=[vectors], **QUICK | more)


def test_each_map_is_written_under_a_name_of_its_own(fitted, tmp_path):
    model = fitted().models["01"]
    names = ["a b", "ab", "A-B", "../é", "=1", "unknown"]
    table = pd.DataFrame({"category": names, "word": [*WORDS[1:6], "zzz"]})
    arguments = ["maps", str(tmp_path / "out"), "--threshold", "1", "--formats", "svg"]
    assert main([*arguments, "--categories", str(write(tmp_path / "my list.tsv", table))]) == 0
    assert main([*arguments, "--words", "w1", "--axes", "3"]) == 0
    expected = ns.category_maps(model, ns.read_categories(tmp_path / "my list.tsv"), threshold=1)
    found = {}
    for path in model.parent.glob("*set-categoryMyList_*stat-effect_statmap.json"):
        image = nib.load(str(path).replace(".json", ".nii.gz"))
        found[json.loads(path.read_text())["Name"]] = image.get_fdata().ravel()
    assert set(found) == set(names[:5])
    for name, values in found.items():
        np.testing.assert_allclose(values, expected.value[name], atol=1e-6)
    summary = pd.read_csv(next(model.parent.glob("*MyList_summary.tsv")), sep="\t")
    assert summary["known"].tolist() == [1, 1, 1, 1, 1, 0]
    assert {"winner", "lateralisation", "rgb", "page1"} == {
        path.stem.rpartition("_")[2] for path in model.parent.glob("*.svg")
    }

    write(tmp_path / "bids/task-s0_events.tsv", story(9))
    fitted()
    assert not list(model.parent.glob("*_set-*"))  # they belonged to the earlier fit


def test_the_published_lists_on_alice(shared, tmp_path, capsys):
    vectors = shared / "vectors/word2vec-googlenews-subset.bin"
    ns.run(shared / "alice/bids", tmp_path, "group", features=["word-rate", vectors], **QUICK)
    assert main(["maps", str(tmp_path), "--lexical", str(shared / "lexical"), "--formats"]) == 0
    assert re.search(r"whole-part +214 +\d+ +178", capsys.readouterr().out)
    table = pd.read_csv(
        next(tmp_path.glob("group/*categoryWordnet_summary.tsv")), sep="\t", index_col=0
    )
    assert table.loc["tool", "concreteness"] > 4 > 3 > table.loc["emotion", "concreteness"]


def test_a_model_without_words_has_no_semantic_maps(tmp_path):
    ns.run(dataset(tmp_path / "bids"), tmp_path / "out", **QUICK)
    with pytest.raises(ns.InputError, match="no model with a word embedding"):
        ns.make_maps(tmp_path / "out", words=["a"])
    with pytest.raises(ns.InputError, match="None of these maps lies on a cortex"):
        ns.export_viewer(tmp_path / "out", tmp_path / "site")


def test_the_report_says_what_was_done(fitted):
    text = fitted(report=True, cleaning={"trim": [2, 0], "detrend": False}).report.read_text()
    for phrase in (
        "delayed by 4 s",
        "200 permutations",
        "6 samples were trimmed",
        "w0 (",
        "3 held-out folds",
    ):
        assert phrase in text
    assert "detrended" not in text
    assert text.count("data:image/jpeg") == len(re.findall(r"(src|href)=", text)) == 3


def test_one_report_holds_all_subjects_and_keeps_labels_as_text(tmp_path):
    def save(stem, data):
        table = regions(data).rename(columns={"area0": "<script>$\\x$"})
        write(tmp_path / f"{stem}_timeseries.tsv", table)

    bids = dataset(tmp_path / "bids", ["01", "02"], save=save)
    for subject in ("01", "02"):
        settings = QUICK | {"report": True, "recordings": {"tr": 2}}
        done = ns.run(bids, tmp_path / "out", participants=[subject], **settings)
    text = done.report.read_text()
    assert "Subject 01" in text
    assert "Subject 02" in text
    assert "&lt;script&gt;" in text
    assert "<script" not in text


def test_courses_and_peaks_are_the_planted_sites(tmp_path):
    done = ns.run(dataset(tmp_path / "bids"), tmp_path / "out", **QUICK)
    model = ns.load_model(done.models["01"])
    peaks = ns.peak_regions(model, 12)
    assert sorted(peaks["site"]) == list(range(0, 24, 2))
    assert peaks.loc["site 2", ["x", "y", "z"]].tolist() == [-6, -6, 2]
    courses = model.courses
    site = int(courses.names[0].split()[1])
    r = np.corrcoef(courses.measured[:, 0], courses.predicted[:, 0])[0, 1]
    assert r == pytest.approx(model.fold_r[0, site], abs=1e-4)


def test_subjects_whose_labels_differ_by_punctuation_stay_apart(tmp_path):
    def save(stem, data):
        subject, task = re.search(r"sub-(\w+)_task-(\w+)$", stem).groups()
        write(tmp_path / f"bids/{subject}/{task}.tsv", regions(data))

    bids = dataset(tmp_path / "bids", ["a_1", "a1"], save=save)
    done = ns.run(
        bids, tmp_path / "out", recordings={"pattern": "{sub}/{task}.tsv", "tr": 2}, **QUICK
    )
    assert len(set(done.models.values())) == done.scores["mean_r"].nunique() == 2


def test_a_dead_dimension_does_not_swamp_the_maps(tmp_path, rng):
    root, vectors = dataset(tmp_path / "bids"), pd.DataFrame(rng.random((60, 6)), WORDS)
    vectors.assign(dead=1e-32 * rng.random(60)).to_csv(tmp_path / "v.txt", sep=" ", header=False)
    path = ns.run(root, tmp_path / "out", config=QUICK, features=tmp_path / "v.txt").models["01"]
    model = ns.load_model(path)
    weights = model.bands["v"].weights[0, :6]
    unit = weights / np.linalg.norm(weights, axis=0) * model.maps["r"].clip(0)
    expected = (vectors.loc["w1"] - vectors.mean()).to_numpy() @ unit
    np.testing.assert_allclose(
        ns.word_maps(model, ["w1"], threshold=1).value["w1"], expected, atol=1e-4
    )
