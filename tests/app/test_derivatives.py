import json
import os
import resource
import signal
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import neurosem as ns
from neurosem.app.cli import main
from tests.datasets import QUICK, dataset, story, write


@pytest.fixture
def bids(tmp_path):
    return dataset(tmp_path / "bids", ["01", "02"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(out):
    return pd.read_csv(out / "scores.tsv", sep="\t", dtype={"subject": str})


def written(results):
    return {subject: path.stat().st_mtime_ns for subject, path in results.models.items()}


def test_the_folder_passes_the_bids_validator(bids, out):
    for level in ("participant", "group"):
        ns.run(bids, out, level, QUICK)
    validator = Path(sysconfig.get_path("scripts")) / "bids-validator-deno"
    done = subprocess.run(
        [validator, out, "--format", "json"],
        capture_output=True,
        env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"},
    )
    assert [
        issue
        for issue in json.loads(done.stdout)["issues"]["issues"]
        if issue["severity"] == "error"
    ] == []
    assert (
        json.loads((out / "dataset_description.json").read_text())["GeneratedBy"][0]["Name"]
        == "neurosem"
    )
    assert table(out)["subject"].tolist() == ["01", "02", "group"]


def test_the_stored_configuration_gives_the_same_numbers(bids, out, tmp_path):
    first = ns.run(bids, out, "group", QUICK, fit={"seed": 5}, cleaning={"high_pass": 0.01})
    again = ns.run(bids, tmp_path / "again", "group", next(out.glob("group/*_config.toml")))
    for name, values in ns.load_model(first.models["group"]).maps.items():
        np.testing.assert_array_equal(ns.load_model(again.models["group"]).maps[name], values)
    record = json.loads(next(out.glob("group/*_provenance.json")).read_text())
    assert record["Settings"]["fit"]["seed"] == 5
    assert {
        "task-s0_events.tsv",
        "task-s0_bold.json",
        "sub-02/func/sub-02_task-s2_bold.nii.gz",
    } < set(record["Inputs"])


def test_finished_subjects_are_skipped_and_changes_are_noticed(bids, out):
    first = written(ns.run(bids, out, config=QUICK))
    assert written(ns.run(bids, out, config=QUICK, resources={"memory": 2})) == first
    write(bids / "sub-02/func/sub-02_task-s0_events.tsv", story(5))
    second = written(ns.run(bids, out, config=QUICK))
    assert (second["01"] == first["01"], second["02"] == first["02"]) == (True, False)
    lost = next(out.glob("sub-01/func/*stat-q*.nii.gz"))
    lost.unlink()
    ns.run(bids, out, config=QUICK)
    assert lost.is_file()
    assert len(table(out)) == 2


def test_analyses_share_a_folder_but_never_a_name(bids, out):
    ns.run(bids, out, config=QUICK)
    ns.run(bids, out, config=QUICK, delays=[2])
    ns.run(bids, out, config=QUICK, name="mine")
    assert len(table(out)) == len(list(out.glob("*/func/*_model.h5"))) == 6
    with pytest.raises(ns.InputError, match="already has an analysis named 'mine'"):
        ns.run(bids, out, config=QUICK, name="mine", delays=[2])


def test_groups_of_different_subjects_are_different_analyses(bids, out, tmp_path):
    one, other = (ns.run(bids, out, "group", QUICK, participants=[each]) for each in ("01", "02"))
    assert one.models != other.models
    stored = out / f"group/desc-{one.scores['analysis'][0]}_config.toml"
    pd.testing.assert_frame_equal(
        ns.run(bids, tmp_path / "again", "group", stored).scores, one.scores
    )


def test_a_name_is_not_shared_with_another_dataset(bids, out, tmp_path):
    ns.run(bids, out, config=QUICK, name="mine")
    with pytest.raises(ns.InputError, match="other settings or data"):
        ns.run(dataset(tmp_path / "other"), out, config=QUICK, name="mine")


def test_subjects_run_at_once_all_reach_the_scores(tmp_path, out):
    subjects = ["1", "2", "3", "10"]
    bids = dataset(tmp_path / "bids", subjects)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda subject: ns.run(bids, out, config=QUICK, participants=[subject]),
                [*subjects, "1"],
            )
        )
    assert table(out)["subject"].tolist() == subjects


def test_a_run_killed_while_it_writes_resumes(bids, out):
    script = f"""
import os, neurosem as ns
from neurosem.app import derivatives
move = derivatives.move
derivatives.move = lambda a, b: os.kill(os.getpid(), 9) if b.match("sub-02*stat-q*") else move(a, b)
ns.run({str(bids)!r}, {str(out)!r}, config={QUICK})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert table(out)["subject"].tolist() == ["01"]
    first = next(out.glob("sub-01/func/*_model.h5")).stat().st_mtime_ns
    assert written(ns.run(bids, out, config=QUICK))["01"] == first
    assert len(list(out.glob("sub-02/func/*"))) == len(list(out.glob("sub-01/func/*")))


def test_a_disk_that_takes_no_more_gives_a_message_and_loses_nothing(
    bids, out, capsys, monkeypatch
):
    arguments = ["run", str(bids), str(out), "participant", "--delays", "4"]
    assert main(arguments) == 0
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    write(bids / "task-s0_events.tsv", story(5))
    limits, save = resource.getrlimit(resource.RLIMIT_FSIZE), ns.Model.save

    def save_on_a_full_disk(model, path):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
        try:
            save(model, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(ns.Model, "save", save_on_a_full_disk)
    assert main(arguments) == 1
    assert "Earlier results are intact" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_the_input_dataset_is_never_the_output(bids):
    with pytest.raises(ns.InputError, match="holds another dataset"):
        ns.run(bids, bids, config=QUICK)


def test_a_model_from_a_later_release_is_refused(bids, out):
    path = ns.run(bids, out, "group", QUICK).models["group"]
    with h5py.File(path, "r+") as file:
        assert file.attrs["version"] == 1
        file.attrs["version"] = 99
    with pytest.raises(ns.InputError, match="Upgrade neurosem"):
        ns.load_model(path)
