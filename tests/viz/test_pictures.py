"""Where values land in a picture, against pycortex and against places in MNI space."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

import neurosem as ns
from neurosem.data.sites import Columns, Named, Sites, Surface, Volume
from neurosem.io import cifti
from neurosem.io.templates import atlas, on_template, regions_of, template
from neurosem.viz import subjects
from neurosem.viz.brains import standard_sites
from neurosem.viz.painting import Painting
from neurosem.viz.sheets import sheet

AUDITORY = np.array([-44, -24, 10])


def picture(figure):
    return np.asarray(figure.axes[0].images[0].get_array())[..., :3].astype(int)


def red(figure):
    image = picture(figure)
    return (image[..., 0] > image[..., 2] + 60) & (image[..., 0] > image[..., 1] + 60)


def in_pycortex(script, folder, store):
    options = folder / "options/pycortex/options.cfg"
    options.parent.mkdir(parents=True, exist_ok=True)
    options.write_text(f"[basic]\nfilestore = {store}\n")
    environment = os.environ | {"XDG_CONFIG_HOME": str(folder / "options")}
    script = f"import cortex, numpy as np\n{script}"
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)
    return options


def test_a_flatmap_is_pycortexs_and_leaves_its_settings_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "theirs"))
    sheet.cache_clear()
    values = np.sin(template("fsaverage5").middle[:, 1] / 20)
    ours = picture(ns.plot_map(values, cmap="gray", limits=(-1, 1)))[..., 0] / 127.5 - 1
    assert not (tmp_path / "theirs").exists()
    assert "cortex" not in sys.modules
    np.save(tmp_path / "values.npy", values)
    script = "view = cortex.Vertex(np.load('values.npy'), 'fsaverage5')\n"
    script += "np.save('image.npy', cortex.quickflat.make_flatmap_image(view)[0])"
    in_pycortex(script, tmp_path, subjects.store())
    assert np.nanmean(abs(ours - np.load(tmp_path / "image.npy"))) < 0.02


@pytest.mark.parametrize("view", ["inflated", "pial"])
def test_the_left_frontal_pole_is_at_the_far_left(view):
    places = template("fsaverage5").middle
    found = red(
        ns.plot_map(
            np.ones(20484),
            view=view,
            cmap="Reds",
            where=(places[:, 1] > 55) & (np.arange(20484) < 10242),
        )
    )
    rows, columns = np.nonzero(found[: len(found) // 2])
    assert len(rows) > 1000
    assert columns.max() < found.shape[1] / 8


def test_finer_meshes_and_hcps_sites_land_on_their_vertices():
    site = on_template(standard_sites(81924))[1]
    assert site[[0, 10241, 10242]].tolist() == [0, 10241, 40962]
    site = on_template(standard_sites(59412))[1]
    assert ((site >= 0) == (atlas("glasser", "fsLR32k") != "")).all()
    assert on_template(Sites(Surface((10242, 10242)), np.arange(9), space="onavg")) is None
    assert on_template(Sites(Surface((163842,) * 2), np.arange(9), space="fsLR")) is None


def test_real_myelin_is_highest_in_primary_cortex(shared):
    path = shared / "cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii"
    recording = cifti.open_recording(path)
    sites = Sites(recording.geometry, np.arange(recording.geometry.size))
    myelin, regions = next(recording.chunks())[0], regions_of(sites)
    for primary, other in (("L_3b", "L_46"), ("R_V1", "R_TE1a"), ("R_A1", "R_AVI")):
        assert myelin[regions == primary].mean() > myelin[regions == other].mean() + 0.2


def test_an_mni_blob_lands_in_left_auditory_cortex():
    grid = Volume(
        (61, 73, 61), np.array([[-3.0, 0, 0, 90], [0, 3, 0, -126], [0, 0, 3, -72], [0, 0, 0, 1]])
    )
    places = nib.affines.apply_affine(grid.affine, np.indices(grid.shape).reshape(3, -1).T)
    blob = -np.linalg.norm(places - AUDITORY, axis=1)
    sites = Sites(grid, np.arange(grid.size), space="MNI152NLin6Asym")
    cortex, site = on_template(sites)
    assert np.linalg.norm(cortex.middle[blob[site].argmax()] - AUDITORY) < 4
    assert regions_of(sites)[blob.argmax()] in ("L_A1", "L_MBelt", "L_LBelt")
    near = np.linalg.norm(template("fsaverage5").middle - AUDITORY, axis=1).argmin()
    assert atlas("glasser", "fsaverage5")[near] in ("L_A1", "L_MBelt", "L_LBelt")

    one = Sites(grid, np.flatnonzero(places[:, 2] == 9))  # no space, so slices
    columns = np.nonzero(
        red(ns.plot_map(one.index * 0 + 1, one, where=blob[one.index] > -9, cmap="Reds"))
    )[1]
    assert columns.mean() == pytest.approx(1 + (90 - 44) / 3, abs=0.6)  # left is on the left


def test_the_users_own_subject_agrees_with_pycortexs_mapper(tmp_path, monkeypatch):
    bundled = Path(sysconfig.get_path("data")) / "share/pycortex/db"
    store = shutil.copytree(bundled, tmp_path / "db")
    script = """
flat = [np.zeros(len(points)) for points, _ in cortex.db.get_surf('S1', 'wm')]
np.savez('db/S1/surface-info/curvature.npz', left=flat[0], right=flat[1] + 1)
mask = cortex.db.get_mask('S1', 'fullhead', 'thick')
view = cortex.Volume(np.arange(1.0, mask.sum() + 1), 'S1', 'fullhead', mask=mask)
np.savez('expected.npz', column=view.map('nearest').data - 1, size=mask.sum())
"""
    options = in_pycortex(script, tmp_path, store)
    before, expected = options.read_text(), np.load(tmp_path / "expected.npz")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "options"))
    size = int(expected["size"])
    sites = Sites(Columns(size, ".npy", "S1", "fullhead", "thick"), np.arange(size))
    sampled = expected["column"] >= 0
    assert (subjects.place(sites)[1] == expected["column"])[sampled].mean() > 0.99
    assert 0.3 < red(ns.plot_map(np.ones(size), sites, cmap="Reds")).mean() < 0.8
    assert options.read_text() == before
    with pytest.raises(ns.InputError, match="recordings have 5"):
        ns.plot_map(np.ones(5), Sites(Columns(5, ".npy", "S1", "fullhead", "thick"), np.arange(5)))


def test_names_stay_text_in_every_format(tmp_path):
    names = ("$\\bad$", "<b>&", "_x")
    sites = Sites(Named(names), np.arange(3))
    for ending in ("png", "svg", "pdf"):
        ns.plot_map([1, -2, np.nan], sites, tmp_path / f"a.{ending}", title="$\\frac$")
    assert Image.open(tmp_path / "a.png").width > 1000
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    svg = (tmp_path / "a.svg").read_text()
    assert all(text in svg for text in (">$\\bad$<", ">&lt;b&gt;&amp;<", ">$\\frac$<"))


def test_colours_follow_their_values():
    assert Painting(np.array([-1.0, 3])).scale() == ("RdBu_r", -3, 3)
    rgba = Painting(np.array([[0.4, 0.5, 0.6], [np.nan, 0, 0]])).rgba()
    assert (rgba[0].tolist(), rgba[1:, 3].tolist()) == ([102, 128, 153, 255], [0, 0])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones(10242), {}, "both hemispheres"),
        (np.ones((2, 2)), {}, "shape"),
        (np.ones(20484), {"view": "slices"}, "have the views"),
        (np.ones(20484), {"cmap": "nope", "view": "bars"}, "no colour map"),
        (np.ones(20484), {"path": "a.gif", "view": "bars"}, "must end in"),
    ],
)
def test_mistakes_are_named(values, options, message):
    with pytest.raises(ns.InputError, match=message):
        ns.plot_map(values, **options)
