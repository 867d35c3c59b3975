"""The manual's examples run, and it names every setting."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import neurosem as ns
from neurosem.app.config import Config, _keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch, request):
    if '"demo/' in page.read_text("utf-8"):
        shutil.copytree(request.getfixturevalue("demo")[0], tmp_path / "demo")
    if '"alice/' in page.read_text("utf-8"):
        (tmp_path / "alice").symlink_to(request.getfixturevalue("shared") / "alice/original")
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


def test_the_toml_examples_are_valid_and_every_key_is_described():
    for page in PAGES:
        for block in blocks(page, "toml"):
            ns.load_config(tomllib.loads(block))
    text = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in _keys(Config) if key.count(".") < 2 and f"`{key}" not in text] == []


def test_the_site_builds_with_whole_links_and_every_public_name(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    (tmp_path / "neurosem").symlink_to(ROOT / "neurosem")
    subprocess.run(
        [sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True
    )
    page = (tmp_path / "build/site/api/index.html").read_text("utf-8")
    assert [name for name in ns.__all__ if f'.{name}"' not in page] == []


def test_the_slurm_recipe_writes_its_job_script():
    [recipe] = blocks(ROOT / "docs/cluster.md", "text")
    local = "SLURMCluster(scheduler_options={'host': '127.0.0.1', 'dashboard_address': None},"
    exec(recipe.partition("with cluster")[0].replace("SLURMCluster(", local), names := {})
    with names["cluster"] as cluster:
        script = cluster.job_script()
    for part in ("--cpus-per-task=8", "--nthreads 1", "--gres=gpu:1", "OMP_NUM_THREADS=8"):
        assert part in script
