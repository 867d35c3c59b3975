"""All that pycortex does for us. It runs as a process of its own, on a filestore of its own.

pycortex keeps its settings and its database in globals, reads and writes the user's options on
import, and prints. ``python -m neurosem.viz.bridge TASK FOLDER ARGUMENT...``
"""

import json
import sys
from pathlib import Path

import cortex
import numpy as np
from cortex.svgoverlay import make_svg
from matplotlib import colormaps
from PIL import Image

HEIGHT = 1024
KINDS = ("wm", "pia", "inflated", "flat")


def read(folder: Path, subject: str, transform: str, mask: str) -> None:
    """Copy one of the user's own subjects out of their filestore."""
    surfaces = {kind: cortex.db.get_surf(subject, kind, merge=True) for kind in KINDS}
    np.savez(
        folder / "cortex.npz",
        n_left=len(cortex.db.get_surf(subject, "wm", "lh")[0]),
        faces=surfaces["wm"][1],
        flat_faces=surfaces["flat"][1],
        curvature=cortex.db.get_surfinfo(subject, "curvature").data,
        to_voxel=cortex.db.get_xfm(subject, transform, "coord").xfm,
        mask=cortex.db.get_mask(subject, transform, mask),
        **{kind: points for kind, (points, _) in surfaces.items()},
    )


def flatten(store: Path, subject: str) -> None:
    """Make a subject from its arrays, and save its flatmap as each pixel's vertex."""
    cortex.db.filestore = str(store)
    folder = store / subject
    arrays = np.load(folder / "cortex.npz")
    for part in ("transforms", "surfaces", "surface-info"):
        (folder / part).mkdir(exist_ok=True)
    faces, flat, n_left = arrays["faces"], arrays["flat_faces"], int(arrays["n_left"])
    # Faces that span a cut would stretch across the unfolded viewer.
    kept = set(map(frozenset, flat.tolist()))
    on_flat = np.array([frozenset(face) in kept for face in faces.tolist()])
    faces = faces[on_flat | ~np.isin(faces, flat).all(axis=1)]
    for kind in KINDS:
        own = flat if kind == "flat" else faces
        for side, points in enumerate(np.split(arrays[kind], [n_left])):
            triangles = (own[(own[:, 0] >= n_left) == side] - side * n_left).astype(np.int32)
            path = folder / f"surfaces/{kind}_{'lr'[side]}h.gii"
            cortex.formats.write_gii(str(path), points.astype(np.float32), triangles)
    left, right = np.split(arrays["curvature"], [n_left])
    np.savez(folder / "surface-info/curvature.npz", left=left, right=right)

    numbers = cortex.Vertex(np.arange(len(arrays["wm"]), dtype=float), subject)
    image, (x0, x1, y0, y1) = cortex.quickflat.make_flatmap_image(numbers, height=HEIGHT)
    points, faces = cortex.db.get_surf(subject, "flat", merge=True, nudge=True)
    xy = (points[:, :2] - [x0, y1]) / [x1 - x0, y0 - y1] * (np.array(image.shape[::-1]) - 1)
    (folder / "overlays.svg").write_text(make_svg(points, faces))
    np.savez(folder / "draft.npz", vertex=np.nan_to_num(image, nan=-1).astype(np.int32), xy=xy)
    (folder / "draft.npz").replace(folder / "flatmap.npz")


def viewer(store: Path, work: str, target: str) -> None:
    """Write the static viewer of the maps in ``work``, with each subject's order of vertices."""
    cortex.db.filestore = str(store)
    folder, views = Path(work), {}
    for name, view in json.loads((folder / "views.json").read_text()).items():
        values, subject = np.load(folder / f"{name}.npy"), view["subject"]
        if values.ndim == 2:
            *rgb, alpha = values.T
            views[name] = cortex.VertexRGB(*rgb, subject, alpha=alpha)
        else:
            views[name] = cortex.Vertex(values, subject, view["cmap"], *view["limits"])
    for name in {
        "RdBu_r",
        "inferno",
        "viridis",
        *(getattr(v, "cmap", "gray") for v in views.values()),
    }:
        colours = colormaps[name](np.linspace(0, 1, 256)[None], bytes=True)
        Image.fromarray(colours).save(folder / f"{name}.png")
    cortex.options.config.set("webgl", "colormaps", work)

    for name in ("template.html", "static.html"):  # the stock page opens a Leap Motion socket
        text = (Path(cortex.__file__).parent / "webgl" / name).read_text()
        (folder / name).write_text(text.replace("{% if leapmotion %}", "{% if False %}"))
    cortex.webgl.make_static(
        target, views, template=str(folder / "static.html"), title="neurosem",
        overlays_visible=(), labels_visible=(),
    )  # fmt: skip
    for subject in {view.subject for view in views.values()}:
        pack = Path(cortex.utils.get_ctmpack(subject, method="mg2", level=9))
        np.save(folder / f"{subject}.npy", np.load(pack.with_suffix(".npz"))["index"])


if __name__ == "__main__":
    task, where, *arguments = sys.argv[1:]
    globals()[task](Path(where), *arguments)
