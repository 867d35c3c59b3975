"""The viewer in headless Chromium, on the demo's simulated study."""

import io
import shutil
import threading
from http.client import HTTPConnection

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import neurosem as ns
from neurosem.app.cli import main
from neurosem.viz.viewer import server

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def served(demo, tmp_path_factory):
    root = tmp_path_factory.mktemp("viewer")
    results = shutil.copytree(demo[0] / "results", root / "results")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROSEM_CACHE", str(root / "cache"))
        ns.make_maps(results, categories={MARKUP: ["fox"], "b": ["axe"]}, formats=[])
        assert main(["view", str(results), "--export", str(root / "site")]) == 0
    with server(root / "site") as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running, ns.load_model(next(results.glob("group/*_model.h5")))
        running.shutdown()


def redness(page):
    page.wait_for_timeout(1500)
    image = np.asarray(Image.open(io.BytesIO(page.screenshot())), int)[:520, 300:]
    return (image[..., 0] - image[..., 2]).ravel()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_clicking_and_typing(served):
    running, model = served
    address, problems = f"http://127.0.0.1:{running.server_port}/", []
    with sync_playwright() as playwright:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        for event in ("pageerror", "dialog", "websocket"):
            page.on(event, lambda what: problems.append(what))
        page.on(
            "request", lambda r: r.url.startswith((address, "data:", "blob:")) or problems.append(r)
        )
        page.goto(address)
        expect(page.locator("#key")).to_have_text("held-out r", timeout=60_000)
        page.get_by_role("button", name="Flat", exact=True).click()

        page.select_option("#maps", label="otter")
        stored = redness(page)
        page.select_option("#maps", label="The first three axes")
        page.fill("#word", "Otter")
        page.press("#word", "Enter")
        expect(page.locator("#key")).to_contain_text("otter", timeout=30_000)
        assert np.corrcoef(stored, redness(page))[0, 1] > 0.9

        row, column = np.unravel_index(stored.argmax(), (520, 700))
        page.mouse.click(300 + int(column), int(row))
        expect(page.locator("#answer")).to_contain_text("prefers", timeout=30_000)
        site, _, words = page.inner_text("#answer").partition(" prefers: ")
        expected = ns.preferred_words(model).loc[int(site.split()[1])]
        assert words.split(", ") == list(expected)
        assert "otter" in words

        page.select_option("#maps", label=MARKUP)
        page.mouse.click(700, 20)  # beside the brain
        page.wait_for_timeout(500)
        page.fill("#word", "zzz")
        page.press("#word", "Enter")
        expect(page.locator("#answer")).to_contain_text("not a word", timeout=30_000)
    assert problems == []


def test_it_serves_this_machine_only(served):
    running, _ = served
    assert running.server_address[0] == "127.0.0.1"
    for host, status in (("localhost", 200), ("rebound.invalid", 403)):
        connection = HTTPConnection(*running.server_address)
        connection.request("GET", "/neurosem.json", headers={"Host": host})
        assert connection.getresponse().status == status
        connection.close()


def test_an_export_overwrites_nothing_else(demo, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(ns.InputError, match="other than a viewer"):
        ns.export_viewer(demo[0] / "results", tmp_path)
