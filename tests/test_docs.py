"""The manual's examples run, and it names every setting."""

import re
import shutil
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
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


def test_the_toml_examples_are_valid_and_every_key_is_described():
    for page in PAGES:
        for block in blocks(page, "toml"):
            ns.load_config(tomllib.loads(block))
    text = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in _keys(Config) if key.count(".") < 2 and f"`{key}" not in text] == []
