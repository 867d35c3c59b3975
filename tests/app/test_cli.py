import re
import subprocess
import sys

import pytest

import neurosem as ns
from neurosem.app.cli import main
from tests.datasets import WORDS, dataset, write


def test_the_demo_recovers_its_planted_truth(demo):
    folder, text = demo
    assert {"category", "relation", "axis", "word"} <= {
        path.stem for path in folder.glob("figures/*.png")
    }
    (found, tuned), (false, _) = re.findall(r"(\d+) of (\d+)", text)
    assert "simulated" in text
    assert int(found) > 0.9 * int(tuned)
    assert int(false) < 0.08 * int(found)
    assert int(re.search(r"(\d+)%", text)[1]) >= 90


def test_the_demo_leaves_other_peoples_data_alone(tmp_path):
    dataset(tmp_path / "simulated")
    with pytest.raises(ns.InputError, match="other than the demo"):
        ns.demo(tmp_path)


def test_help_loads_no_heavy_library():
    script = "import sys, neurosem.app.cli; sys.exit(bool({'torch', 'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_public_name_loads():
    assert [getattr(ns, name).__name__ for name in ns.__all__] == ns.__all__


def test_a_dry_run_describes_the_fit_and_writes_nothing(tmp_path, capsys):
    bids = dataset(tmp_path / "bids", ["01", "02"])
    vectors = write(tmp_path / "v.txt", "".join(f"{word} 1 2\n" for word in WORDS[1:]))
    assert (
        main(
            [
                "run",
                str(bids),
                str(tmp_path / "out"),
                "group",
                "--features",
                str(vectors),
                "--dry-run",
            ]
        )
        == 0
    )
    text = capsys.readouterr().out
    for part in (
        "6 runs, 3 stimuli, 300 samples, 24 sites",
        "folds: 3, of 100, 100, 100",
        "missing w0",
        "memory: about",
    ):
        assert part in text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        (
            ["--participant-label", "sub-07"],
            None,
            "No recording has sub-07. The sub values are: 01.",
        ),
        (["--features", "word_rate"], None, "Did you mean word-rate?"),
        (["--features", "column:pitch"], None, "no values in a 'pitch' column"),
        (["--features", "absent.txt"], None, "absent.txt does not exist"),
        (["--mask", "absent.nii"], None, "absent.nii does not exist"),
        (["--delays", "2000"], None, "delays is 2000.0"),
        (["--config", "lebl"], None, "lebel"),
        ([], "dealys = [2]", "no key 'dealys'. The nearest is 'delays'"),
        ([], "[cleaning]\nhighpass = 0.01", "The nearest is 'cleaning.high_pass'"),
        ([], "mask = 'm.nii'", "The nearest is 'recordings.mask'"),
        ([], "[fit]\nfolds = 1", "fit.folds is 1"),
        ([], "[fit]\ntest = 's9'", "Its tasks are: s0, s1, s2"),
        ([], "[cleaning]\nhigh_pass = 128", "is in Hz"),
        ([], "[cleaning]\nconfounds = 'simple'", "no desc-confounds table"),
        ([], "delays = [2", "cannot be read as TOML"),
    ],
)
def test_a_mistake_ends_in_one_message(tmp_path, capsys, arguments, config, message):
    more = ["--config", str(write(tmp_path / "c.toml", config))] if config else []
    assert (
        main(
            [
                "run",
                str(dataset(tmp_path / "bids")),
                str(tmp_path / "out"),
                "participant",
                *arguments,
                *more,
            ]
        )
        == 1
    )
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_paths_in_a_configuration_are_relative_to_it(tmp_path):
    config = ns.load_config(
        write(
            tmp_path / "c.toml", "features = ['v.txt', 'word-rate']\n[recordings]\nmask = 'm.nii'"
        )
    )
    assert [feature["source"] for feature in config.features] == [
        str(tmp_path / "v.txt"),
        "word-rate",
    ]
    assert config.recordings.mask == tmp_path / "m.nii"
