"""All maps of an output folder in pycortex's viewer."""

import logging
import os
import shutil
import tempfile
import webbrowser
from pathlib import Path

from neurosem.app.derivatives import find_files
from neurosem.data.errors import InputError
from neurosem.encoding.model import load_model
from neurosem.io.files import drafting
from neurosem.viz import viewer
from neurosem.viz.painting import load_paintings
from neurosem.viz.results import model_paintings

logger = logging.getLogger(__name__)


def export_viewer(out_dir: str | os.PathLike[str], target: str | os.PathLike[str]) -> Path:
    """Write a static viewer of a folder's maps, which any web server or `view` can show."""
    root, target = Path(out_dir).expanduser(), Path(target).expanduser().absolute()
    earlier = (target / viewer.MARK).is_file()
    if target.exists() and not earlier and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} holds something other than a viewer. Give an empty folder.")
    exhibits = []
    for path in find_files(root, "model", "maps"):
        title = path.stem.rpartition("_")[0]
        if path.name.endswith("_maps.h5"):
            beside = path.with_name(f"{title.partition('_set-')[0]}_model.h5")
            exhibits.append(
                viewer.Exhibit(title, *load_paintings(path), beside if beside.is_file() else None)
            )
        else:
            model = load_model(path)
            exhibits.append(viewer.Exhibit(title, model.sites, model_paintings(model), path))
    if not exhibits:
        raise InputError(f"{root} has no maps. Make some with `neurosem run`.")
    with drafting(target.parent) as draft:
        viewer.export(exhibits, draft)
        if earlier:
            shutil.rmtree(target / "data", ignore_errors=True)
        shutil.copytree(draft, target, dirs_exist_ok=True)
    return target


def view(out_dir: str | os.PathLike[str], port: int = 0, browser: bool = True) -> None:
    """Show a folder's maps, or an exported viewer, on this machine only, until interrupted."""
    folder = Path(out_dir).expanduser()
    with tempfile.TemporaryDirectory(prefix="neurosem-") as scratch:
        exported = (folder / viewer.MARK).is_file()
        with viewer.server(folder if exported else Path(scratch, "viewer"), port) as server:
            if not exported:
                export_viewer(folder, Path(scratch, "viewer"))
            address = f"http://127.0.0.1:{server.server_port}/"
            logger.info("The viewer is at %s. Press Ctrl+C to stop.", address)
            if browser:
                webbrowser.open(address)
            server.serve_forever()
