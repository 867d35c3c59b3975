"""Reading, cleaning and smoothing against nibabel and nilearn."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker

import neurosem as ns
from neurosem.data.cleaning import clean
from neurosem.data.sites import Surface
from neurosem.io import cifti
from neurosem.io.confounds import read_confounds
from neurosem.io.recordings import open_recording, read_sites
from neurosem.io.sites import select_sites
from neurosem.io.smoothing import _mesh, smoother
from neurosem.io.store import Store
from neurosem.io.tables import write_table
from tests.datasets import AFFINE, SHAPE, dataset, story, volume, write


@pytest.mark.parametrize("cleaning", [{}, {"high_pass": 0.01}, {"smooth": 6.0}])
def test_a_cleaned_run_equals_nilearns_masker(shared, cleaning):
    mask = shared / "haxby/masks/1slice/mask.nii.gz"
    run = ns.load_dataset(
        shared / "haxby/bids", {"features": "column:trial_type", "cleaning": cleaning}
    ).runs[0]
    sites = select_sites(run.recording.geometry, [mask], None, True, "")
    data = read_sites(
        run, sites, smoother(sites.geometry, 6, None) if "smooth" in cleaning else None
    )
    clean(data, run.nuisance)
    masker = NiftiMasker(
        mask,
        smoothing_fwhm=cleaning.get("smooth"),
        detrend=True,
        standardize="zscore_sample",
        dtype="float32",
    )
    if "high_pass" in cleaning:
        masker.set_params(high_pass=0.01, t_r=2.5, clean_args={"filter": "cosine"})
    np.testing.assert_allclose(data, masker.fit_transform(run.recording.files[0]), atol=2e-3)


@pytest.mark.parametrize(
    "name", ["test_desc-confounds_regressors", "test-v21_desc-confounds_timeseries"]
)
def test_fmriprep_confounds_are_nilearns(shared, tmp_path, rng, name):
    func = tmp_path / "sub-01/func"
    image = write(
        func / "sub-01_task-a_space-MNI_desc-preproc_bold.nii.gz",
        volume(rng.standard_normal((30, 24))),
    )
    write(tmp_path / "task-a_events.tsv", story(0, 50))
    for ending in (".tsv", ".json"):
        shutil.copy(
            shared / "fmriprep-confounds" / (name + ending),
            func / f"sub-01_task-a_desc-{name.partition('desc-')[2]}{ending}",
        )
    confounds, steady = load_confounds_strategy(str(image), "simple")

    table = next(func.glob("*.tsv"))
    values, kept = read_confounds(table, open_recording([image]), "simple", None)
    np.testing.assert_array_equal(values, confounds)
    np.testing.assert_array_equal(np.flatnonzero(kept), steady)
    scrubbed = read_confounds(table, open_recording([image]), "scrubbing", None)[1]
    np.testing.assert_array_equal(
        np.flatnonzero(scrubbed), load_confounds_strategy(str(image), "scrubbing")[1]
    )
    with pytest.raises(
        ns.InputError, match="too few samples remain"
    ):  # 30 volumes, and as many confounds
        ns.load_dataset(tmp_path)
    [run] = ns.load_dataset(
        tmp_path, {"cleaning": {"confounds": ["framewise_displacement", "csf"]}}
    ).runs
    csf = pd.read_csv(table, sep="\t")["csf"].to_numpy()[run.kept]
    np.testing.assert_allclose(run.nuisance @ (run.nuisance.T @ csf), csf)


def test_scaled_big_endian_integers_are_read_as_nibabel_reads_them(tmp_path, rng):
    image = nib.Nifti1Image(
        rng.normal(500, 20, (*SHAPE, 9)), AFFINE, nib.Nifti1Header(endianness=">")
    )
    image.set_data_dtype(">i2")
    recording = open_recording([write(tmp_path / "a.nii.gz", image)])
    found = np.vstack(list(recording.chunks()))[:, recording.order(np.arange(24))]
    np.testing.assert_allclose(
        found, nib.load(tmp_path / "a.nii.gz").get_fdata().reshape(24, 9).T, rtol=1e-6
    )


def test_an_atlas_on_a_finer_grid_keeps_a_vanished_label_as_nan(tmp_path):
    run = ns.load_dataset(dataset(tmp_path / "bids")).runs[0]
    coarse = np.arange(24).reshape(SHAPE) % 3 * 3  # 0, 3 and 6
    fine = coarse.repeat(3, 0).repeat(3, 1).repeat(3, 2).astype(np.int16)
    fine[0, 0, 0] = 4
    affine = AFFINE @ np.array([[1, 0, 0, -1], [0, 1, 0, -1], [0, 0, 1, -1], [0, 0, 0, 3]]) / 3
    write(
        tmp_path / "atlas.tsv", pd.DataFrame({"index": [3, 4, 6], "name": ["three", "four", "six"]})
    )
    sites = select_sites(
        run.recording.geometry,
        [],
        write(tmp_path / "atlas.nii.gz", nib.Nifti1Image(fine, affine)),
        True,
        "",
    )
    data = read_sites(run, sites)
    assert sites.names == ("three", "four", "six")
    assert np.isnan(data[:, 1]).all()
    masker = NiftiLabelsMasker(nib.Nifti1Image(coarse.astype(np.int16), AFFINE), standardize=None)
    np.testing.assert_allclose(
        data[:, [0, 2]], masker.fit_transform(run.recording.files[0]), rtol=1e-5
    )


def test_cifti_labels_are_matched_by_vertex(shared):
    series = open_recording(
        [shared / "cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii"]
    )
    atlas = shared / "cifti/Conte69.parcellations_VGD11b.32k_fs_LR.dlabel.nii"
    sites = select_sites(series.geometry, [], atlas, False, "")
    axis, labels = nib.load(series.files[0]).header.get_axis(1), nib.load(atlas)
    keys = labels.get_fdata()[0, axis.vertex + 32492 * (axis.name == cifti.CORTEX[1])][sites.index]
    assert sites.regions.tolist() == [labels.header.get_axis(0).label[0][key][0] for key in keys]
    with pytest.raises(ns.InputError, match="same dense mesh"):
        select_sites(
            series.geometry, [], atlas.with_name(atlas.name.replace("32k", "6k")), False, ""
        )


def test_cifti_is_smoothed_as_the_same_vertices_of_a_surface(shared, tmp_path):
    series = open_recording(
        [shared / "cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii"]
    )
    axis, data = cifti.places(series.geometry), next(series.chunks())
    vertex, surface = (
        axis.vertex + 32492 * (axis.name == cifti.CORTEX[1]),
        np.zeros((2, 64984), np.float32),
    )
    surface[:, vertex] = data
    for side, name in enumerate("LR"):  # the user's own mesh, here the standard one again
        points, faces = _mesh(side, 32492, None)
        arrays = [
            nib.gifti.GiftiDataArray(points.astype("f4"), "pointset"),
            nib.gifti.GiftiDataArray(faces.astype("i4"), "triangle"),
        ]
        write(tmp_path / f"{name}.surf.gii", nib.GiftiImage(darrays=arrays))
    expected = smoother(Surface((32492, 32492)), 6, tmp_path / "{hemi}.surf.gii")(surface)[
        :, vertex
    ]
    smoothed = smoother(series.geometry, 6, None)(data.copy())
    np.testing.assert_allclose(smoothed, expected, atol=1e-5)
    assert (smoothed.std(axis=1) < 0.99 * data.std(axis=1)).all()


def test_cifti_with_zero_pixdim_is_read(shared, tmp_path):
    source = shared / "cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii"
    raw = bytearray(source.read_bytes())
    raw[104:168] = bytes(64)
    (tmp_path / "a.dtseries.nii").write_bytes(raw)
    np.testing.assert_array_equal(
        next(open_recording([tmp_path / "a.dtseries.nii"]).chunks()), nib.load(source).get_fdata()
    )


@pytest.mark.parametrize(("vertices", "fwhm"), [(32492, 2 * 2.355), (10242, 10)])
def test_surface_smoothing_has_the_stated_width_and_keeps_constants(rng, vertices, fwhm):
    seeds = rng.choice(vertices, 30, replace=False)
    data = np.zeros((31, 2 * vertices), np.float32)
    data[np.arange(30), seeds], data[30] = 1, 1
    data[:, vertices : vertices + 500] = np.nan
    smoothed = smoother(Surface((vertices, vertices)), fwhm, None)(data)
    points = _mesh(0, vertices, None)[0]
    spread = np.average(
        ((points - points[seeds, None]) ** 2).sum(axis=2), axis=1, weights=smoothed[:30, :vertices]
    )
    assert np.median(np.sqrt(spread / 2)) * 2.355 == pytest.approx(fwhm, rel=0.12)
    np.testing.assert_allclose(
        np.delete(smoothed[30], np.s_[vertices : vertices + 500]), 1, atol=1e-4
    )


@pytest.mark.parametrize(
    ("shape", "message"),
    [((30000, 30000, 30000, 300), "limits are"), ((200, 200, 200, 3000), "too small for")],
)
def test_a_header_that_claims_a_vast_image_is_refused(tmp_path, shape, message):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    with pytest.raises(ns.InputError, match=message):
        open_recording([tmp_path / "a.nii.gz"])


@pytest.mark.parametrize("in_memory", [True, False])
def test_the_store_gives_back_any_slice(rng, in_memory):
    data = rng.standard_normal((50, 2100), np.float32)
    with Store(2100, in_memory) as store:
        for part in np.split(data, [7, 30]):
            store.append(part)
        for sites in (np.s_[:], np.s_[5:6], np.s_[31:97], np.s_[2040:2200]):
            np.testing.assert_array_equal(store[:, sites], data[:, sites])


def test_text_stays_text_in_a_table(tmp_path):
    write_table(
        tmp_path / "t.tsv", pd.DataFrame({"name": ["=1+1", "a\tb\nc"], "r": [-0.5, np.nan]})
    )
    assert (tmp_path / "t.tsv").read_text() == "name\tr\n'=1+1\t-0.5\na b c\tn/a\n"
