"""Published lists, from a folder and from a server of our own."""

import shutil
import threading
from dataclasses import replace

import pytest

import neurosem as ns
from neurosem.io.lexical import COLLECTIONS, checksum, locate
from neurosem.io.word_lists import TABLE_6_1
from neurosem.viz.viewer import server


@pytest.mark.parametrize("name", COLLECTIONS)
def test_the_checksums_are_those_of_the_published_files(shared, name):
    files = locate(name, shared / "lexical")
    assert checksum({path.name: path.read_bytes() for path in files}) == COLLECTIONS[name].checksum


def test_wordnet_is_near_table_6_1(shared):
    lists = ns.read_categories("wordnet", shared / "lexical")
    off = {name for name, count in TABLE_6_1.items() if abs(len(lists[name]) / count - 1) > 0.08}
    assert off == {"tool", "change"}
    examples = {
        "tool": "wrench",
        "plant": "aloe",
        "human": "barber",
        "place": "arena",
        "change": "heal",
    }
    assert all(word in lists[name] for name, word in examples.items())
    assert ns.read_concreteness(shared / "lexical")["null"] == pytest.approx(2.5, abs=1)


def test_a_list_is_fetched_once_and_checked(shared, tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "whole", "zip", shared / "lexical/semcat")
    shutil.make_archive(tmp_path / "other", "zip", shared / "lexical/semeval2012")
    with server(tmp_path) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()

        def read(name):
            url = f"http://127.0.0.1:{running.server_port}/{name}.zip"
            monkeypatch.setitem(COLLECTIONS, "semcat", replace(COLLECTIONS["semcat"], url=url))
            return ns.read_categories("semcat")

        for name, message in (("absent", "Cannot fetch.*--lexical"), ("other", "checksum")):
            with pytest.raises(ns.InputError, match=message):
                read(name)
        assert (
            read("whole")
            == read("absent")
            == ns.read_categories(shared / "lexical/semcat/Categories")
        )
        running.shutdown()


def test_a_folder_without_the_list_is_named(tmp_path):
    with pytest.raises(ns.InputError, match="has 0 files named GoldRatings"):
        ns.read_relations("semeval", tmp_path)


def test_a_category_is_one_however_it_is_spelled(tmp_path):
    path = tmp_path / "lists.csv"
    path.write_text("category,word\nCaf\u00e9,a\ncafe\u0301,b\n", "utf-8")
    assert list(map(list, ns.read_categories(path).values())) == [["a", "b"]]
