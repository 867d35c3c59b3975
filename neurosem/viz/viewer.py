"""pycortex's viewer of many maps, with a panel for words, and a server for it."""

import json
import logging
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from neurosem.data.errors import InputError
from neurosem.data.sites import Sites
from neurosem.encoding.model import Model, load_model
from neurosem.features.embedding import known_items
from neurosem.io.templates import Indices, regions_of
from neurosem.maps.tuning import Tuning
from neurosem.viz import subjects
from neurosem.viz.painting import Painting

logger = logging.getLogger(__name__)

MARK = "neurosem.json"


@dataclass(frozen=True, eq=False)
class Exhibit:
    """Some maps of the same sites, and the model whose words go with them."""

    title: str
    sites: Sites
    paintings: Sequence[Painting]
    model: Path | None = None


def export(exhibits: Sequence[Exhibit], target: Path) -> None:
    """Write the static viewer into an empty folder."""
    placed = [(each, at) for each in exhibits if (at := subjects.place(each.sites))]
    if not placed:
        raise InputError(
            "None of these maps lies on a cortex. The viewer needs fsaverage, fs_LR, MNI space "
            "or a pycortex subject; the report shows other maps."
        )
    for each in set(exhibits) - {each for each, _ in placed}:
        logger.warning("%s is not on a cortex, and is left out.", each.title)
    with tempfile.TemporaryDirectory() as scratch:
        work, views, groups = Path(scratch), dict[str, Any](), list[dict[str, Any]]()
        for exhibit, (cortex, site) in placed:
            subjects.flatmap_file(cortex)
            maps = [_stage(work, views, cortex.name, site, each) for each in exhibit.paintings]
            groups.append({"title": exhibit.title, "subject": cortex.name, "maps": maps})
        (work / "views.json").write_text(json.dumps(views))
        with FileLock(subjects.store() / "lock"):
            subjects.pycortex("viewer", work, target)
        words: dict[Path | None, str | None] = {None: None}
        for number, (group, (exhibit, (cortex, site))) in enumerate(
            zip(groups, placed, strict=True)
        ):
            if exhibit.model and exhibit.model not in words:
                order = np.load(work / f"{cortex.name}.npy")  # pycortex shuffles the vertices
                stem = target / f"data/words{number}"
                words[exhibit.model] = _words(
                    stem, load_model(exhibit.model), site[order], cortex.n_left
                )
            group["words"] = words[exhibit.model]
    (target / MARK).write_text(json.dumps(groups))
    shutil.copy(Path(__file__).with_name("panel.js"), target)
    with (target / "index.html").open("a") as page:
        page.write('<link rel="icon" href="data:,"><script src="panel.js"></script>\n')


def _stage(
    work: Path, views: dict[str, Any], subject: str, site: Indices, painting: Painting
) -> dict[str, Any]:
    """Leave a map for pycortex, under a name of our own, since it writes names as HTML."""
    name = f"map{len(views)}"
    views[name] = {"subject": subject}
    if painting.is_continuous:
        cmap, *limits = painting.scale()
        views[name] |= {"cmap": cmap, "limits": limits}
        values = np.where(site < 0, np.nan, painting.values[site]).astype(np.float32)
    else:
        values = painting.rgba()[site]
    np.save(work / f"{name}.npy", values)
    key = [] if painting.is_continuous else painting.key()
    return {"name": name, "title": painting.title, "label": painting.label, "key": key}


def _words(stem: Path, model: Model, site: Indices, n_left: int) -> str | None:
    """Write what the page multiplies: the words' vectors, and the weights of the sites in sight."""
    if not (bands := [name for name, band in model.bands.items() if band.evidence]):
        return None
    try:
        tuning = Tuning(model, bands[0])
        words = known_items(tuning.embedding, model.vocabulary)
        vectors = tuning.vectors(words, "the stories")
    except InputError as error:
        logger.warning("The viewer has no words. %s", error)
        return None
    mapped, regions = np.flatnonzero(tuning.mapped), regions_of(model.sites)
    seen = np.isin(mapped, site)
    weights, row = tuning.weights.T[seen], np.full(len(model.sites) + 1, -1)
    row[mapped[seen]] = np.arange(len(weights))
    unit = float(np.abs(weights).max(initial=1e-30)) / 32000
    (vectors - vectors.mean(axis=0)).astype("<f4").tofile(stem.with_suffix(".vectors"))
    (weights / unit).round().astype("<i2").tofile(stem.with_suffix(".weights"))
    about = {
        "words": words,
        "unit": unit,
        "left": n_left,
        "rows": row[site].tolist(),
        "sites": mapped[seen].tolist(),
        "regions": [] if regions is None else regions[mapped[seen]].tolist(),
    }
    stem.with_suffix(".json").write_text(json.dumps(about))
    return f"data/{stem.name}"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:
        """Answer only under this machine's own names, so that no other site's page can read it."""
        if self.headers.get("Host", "").partition(":")[0] in ("127.0.0.1", "localhost"):
            return super().send_head()
        return self.send_error(403)

    def log_message(self, format: str, *args: Any) -> None:
        logger.debug(format, *args)


def server(folder: Path, port: int = 0) -> ThreadingHTTPServer:
    """A server of the folder on the loopback address, not yet started."""
    try:
        return ThreadingHTTPServer(("127.0.0.1", port), partial(_Handler, directory=folder))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot serve on port {port}: {error}. Choose another.") from error
