"""What the report says of one model."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from neurosem.app.config import Config
from neurosem.app.findings import Findings
from neurosem.app.job import Job
from neurosem.app.methods import methods
from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes, Sites
from neurosem.encoding.model import Model
from neurosem.maps.peaks import peak_regions
from neurosem.viz.brains import Brain
from neurosem.viz.charts import course_chart, fit_chart
from neurosem.viz.curves import response_chart
from neurosem.viz.painting import Painting
from neurosem.viz.report import Block, Heading
from neurosem.viz.results import model_paintings

logger = logging.getLogger(__name__)


def map_blocks(sites: Sites, paintings: Sequence[Painting]) -> list[Block]:
    """The maps in their best view, and the first in the others that show more."""
    try:
        brain = Brain(sites)
        implanted = isinstance(sites.geometry, Electrodes)
        large = brain.placed and len(paintings) < 4 and not implanted
        blocks: list[Block] = [(brain.figure(paintings, 1 if large else 2), "")]
        others = (
            ("flat", "grid")
            if implanted
            else ("inflated", "slices", "bars")
            if brain.placed
            else ()
        )
        for view in others:
            if view in brain.views[1:] and (view != "bars" or sites.names):
                blocks.append((Brain(sites, view).figure(paintings[:1]), ""))
    except InputError as error:  # the fit stands, though its pycortex subject may be elsewhere
        logger.warning("The report has no maps. %s", error)
        return [f"The maps could not be drawn. {error}"]
    return blocks


def findings_blocks(job: Job, findings: Findings) -> Iterator[Block]:
    """An analysis's maps, figures, tables and methods."""
    yield from map_blocks(job.sites, findings.paintings) if findings.paintings else ()
    yield from findings.figures.values()
    yield from ((table, caption) for table, caption in findings.tables.values() if caption)
    yield from (Heading("Left out"), findings.summary["notes"] or "Nothing.")
    yield from (Heading("Methods"), findings.methods)


def model_blocks(job: Job, model: Model, config: Config) -> Iterator[Block]:
    """Maps, scores, coverage, what was left out, and the methods."""
    summary = model.summary
    yield from map_blocks(model.sites, model_paintings(model))
    yield peak_regions(model), "The best predicted regions, and where each one peaks."
    if model.courses and model.courses.names:
        caption = "The best predicted regions. They were picked by their scores."
        yield course_chart(model.courses, model.tr), caption
    if len(model.timing.delays or ()) > 4:
        yield response_chart(model), "The response functions of the best predicted sites."
    yield Heading("Scores and penalties")
    edges = (
        f"{summary['smallest_alpha']:,} sites chose the smallest alpha and "
        f"{summary['largest_alpha']:,} the largest, as sites without signal do."
    )
    yield fit_chart(model), edges
    if summary["coverage"]:
        yield Heading("Vocabulary")
        rows = [
            (name, f"{each['share']:.1%}", [f"{word} ({n})" for word, n in each["missing"].items()])
            for name, each in summary["coverage"].items()
        ]
        yield pd.DataFrame(rows, columns=["features", "words known", "commonest unknown"]), ""
    yield Heading("Left out")
    counts = {
        "sites were constant or had missing values": np.isnan(model.maps["r"]).sum(),
        "samples were trimmed or censored": sum((~run.kept).sum() for run in job.runs),
        "words had no times": summary["unaligned_words"],
    }
    yield [f"{n:,} {what}." for what, n in counts.items() if n] + summary["notes"] or "Nothing."
    yield Heading("Methods")
    yield methods(job, model, config)
