"""A real cluster of worker processes on the loopback address, against one process."""

import os
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import neurosem as ns
from neurosem.app.cli import main
from neurosem.app.cluster import gpu_of
from tests.datasets import WORDS, dataset, response, story, volume, write


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def settings(tmp_path, rng):
    pd.DataFrame(rng.standard_normal((60, 3)), WORDS).to_csv(
        tmp_path / "v.txt", sep=" ", header=False
    )
    return {"features": ["word-rate", str(tmp_path / "v.txt")], "delays": [4], "report": False}


def assert_same(ours, theirs):
    assert ours.models.keys() == theirs.models.keys()
    for label, path in ours.models.items():
        assert path.name == theirs.models[label].name
        a, b = ns.load_model(path), ns.load_model(theirs.models[label])
        for stat in a.maps:
            np.testing.assert_allclose(a.maps[stat], b.maps[stat], rtol=1e-5, atol=1e-6)
        for name, band in a.bands.items():
            np.testing.assert_allclose(band.weights, b.bands[name].weights, atol=1e-6)


def killed_midway(client, work):
    """The result of `work`, during which the first worker that starts a task is killed."""
    client.wait_for_workers(2)
    pids, killed = client.run(os.getpid), []

    def kill():
        for _ in range(6000):
            if busy := [address for address, keys in client.processing().items() if keys]:
                os.kill(pids[busy[0]], signal.SIGKILL)
                killed.append(busy[0])
                break
            time.sleep(0.01)

    thread = threading.Thread(target=kill, daemon=True)
    thread.start()
    result = work()
    thread.join(1)
    assert killed
    assert killed[0] not in client.nthreads()
    return result


def test_site_batches_give_one_processs_result_and_y_stays_off_the_wire(client, settings, tmp_path):
    root = tmp_path / "bids"
    for index in range(3):
        write(root / f"task-s{index}_events.tsv", story(index, 1150))
        data = response(story(index, 1150)["onset"], 600, 2500, index)
        (root / "data/01").mkdir(parents=True, exist_ok=True)
        np.save(root / f"data/01/s{index}.npy", data)
    settings |= {
        "recordings": {"pattern": "data/{sub}/{task}.npy", "tr": 2},
        "events": {"pattern": "task-{task}_events.tsv"},
        "fit": {"permutations": 2000},
    }
    alone = ns.run(root, tmp_path / "alone", **settings)

    sizes = []
    with pytest.MonkeyPatch.context() as patch:
        submit = client.submit
        patch.setattr(
            client, "submit", lambda *a, **k: sizes.append(len(pickle.dumps(a))) or submit(*a, **k)
        )
        shared = killed_midway(
            client, lambda: ns.run(root, tmp_path / "shared", cluster=client, **settings)
        )
    assert_same(shared, alone)
    assert len(sizes) == 2
    assert max(sizes) < 3 * data.nbytes / 50
    assert not list(tmp_path.glob("shared/.neurosem/*responses"))


def test_subjects_give_one_processs_result(client, settings, tmp_path):
    root = dataset(tmp_path / "bids", ["01", "02", "03"])
    shared = killed_midway(
        client, lambda: ns.run(root, tmp_path / "shared", cluster=client, **settings)
    )
    assert_same(shared, ns.run(root, tmp_path / "alone", **settings))


def test_the_command_line_takes_a_scheduler_file_and_passes_on_a_workers_message(
    client, tmp_path, capsys
):
    root = dataset(tmp_path / "bids", ["01", "02"])
    client.write_scheduler_file(str(tmp_path / "scheduler.json"))
    arguments = ["run", str(root), str(tmp_path / "out"), "participant", "--cluster"]
    assert main([*arguments, str(tmp_path / "scheduler.json")]) == 0
    assert next(tmp_path.glob("out/*report.html")).read_text("utf-8").count("<h2>Subject") == 2
    assert main([*arguments, str(tmp_path / "absent.json")]) == 1
    for path in root.glob("sub-02/func/*.nii.gz"):
        write(path, volume(np.ones((100, 24), np.float32)))
    assert main([*arguments, client.scheduler.address]) == 1
    assert "No site varies" in capsys.readouterr().err


def test_each_worker_of_a_machine_has_a_gpu_of_its_own():
    workers = ["tcp://a:3", "tcp://b:1", "tcp://a:1", "tcp://b:7", "tcp://a:2"]
    assert [gpu_of(each, workers, 4) for each in workers] == [2, 0, 0, 1, 1]
