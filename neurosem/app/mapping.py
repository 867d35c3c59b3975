"""Semantic maps of saved models, as BIDS derivatives and figures."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import pandas as pd
from matplotlib.figure import Figure

from neurosem.app.derivatives import find_files, write_maps
from neurosem.app.naming import bids_label, bids_labels
from neurosem.core.batches import Progress, silent
from neurosem.data.errors import InputError
from neurosem.encoding.model import load_model
from neurosem.features.cache import digest
from neurosem.io.bids import file_name, read_json
from neurosem.io.files import drafting, move
from neurosem.io.lexical import Folder
from neurosem.io.tables import write_table
from neurosem.io.word_lists import TABLE_6_1, TABLE_6_2, read_categories, read_relations
from neurosem.maps.axes import AxisMaps, axis_maps
from neurosem.maps.categories import CategoryMaps, category_maps
from neurosem.maps.relations import RelationMaps, relation_maps
from neurosem.maps.tuning import Scope, TestedMaps, preferred_words, word_maps
from neurosem.viz.brains import Brain
from neurosem.viz.charts import category_chart
from neurosem.viz.figures import FORMATS, save
from neurosem.viz.painting import save_paintings
from neurosem.viz.results import SIGNIFICANT, paintings_of, summary_painting

logger = logging.getLogger(__name__)

type Lists = str | os.PathLike[str] | Mapping[str, Sequence[Any]] | None

_A_PAGE = 12
_THESIS = {"wordnet": TABLE_6_1, "semeval": TABLE_6_2}
_STATS = {
    "effect": "The predicted response, from weights of one length that are scaled by r.",
    "p": "Two-sided p-value of the effect.",
    "q": "False discovery rate of the effect, over the mapped sites.",
    "winner": "The place in Names, from 0, of the strongest response above zero at q <= 0.01.",
}


def make_maps(
    out_dir: str | os.PathLike[str],
    *,
    categories: Lists = None,
    relations: Lists = None,
    words: Sequence[str] = (),
    axes: int | None = None,
    lexical: Folder = None,
    test: Literal["weights", "thesis"] = "weights",
    formats: Sequence[str] = ("png",),
    view: str = "auto",
    progress: Progress = silent,
    **scope: Unpack[Scope],
) -> pd.DataFrame:
    """Write the semantic maps of saved models beside them, with their tables and figures.

    Parameters
    ----------
    out_dir : path
        An output folder of `run`, any folder in it, or one model's file.
    categories, relations : name, path or dict, optional
        As for `read_categories` and `read_relations`.
    words : list of str, optional
    axes : int, optional
        How many. They are those of the categories' words, or else of the stories'. With none of
        these four, the maps are WordNet's categories, SemEval's relations and three axes.
    lexical, test, **scope
        As for `read_categories` and `category_maps`.
    formats : list of {"png", "svg", "pdf"}
    view : str
        As for `plot_map`.

    Returns
    -------
    A row for each map, with its items, those that are known, and its sites at q ≤ 0.05.
    """
    if set(formats) - set(FORMATS):
        raise InputError(f"formats must be a list out of {FORMATS}, not {formats!r}.")
    paths = _embedding_models(Path(out_dir).expanduser())
    if not (categories or relations or words or axes):
        categories, relations, axes = "wordnet", "semeval", 3
    lists = (
        categories
        if isinstance(categories, Mapping | None)
        else read_categories(categories, lexical)
    )
    pairs = (
        relations if isinstance(relations, Mapping | None) else read_relations(relations, lexical)
    )
    rows, thesis = [], "Thesis" * (test == "thesis")
    for path in progress(paths, "Maps"):
        model = load_model(path)
        made: dict[tuple[str, str], TestedMaps] = {}
        if lists:
            made["category", _name(categories) + thesis] = category_maps(
                model, lists, test=test, **scope
            )
        if pairs:
            made["relation", _name(relations) + thesis] = relation_maps(
                model, pairs, test=test, **scope
            )
        if words:
            made["word", _name(list(words))] = word_maps(model, words, **scope)
        if axes:
            listed = [word for each in lists.values() for word in each] if lists else None
            made["axis", _name(categories) if lists else "story"] = axis_maps(
                model, listed, axes, **scope
            )
        brain, band = Brain(model.sites, view), scope.get("band")
        for (kind, name), maps in made.items():
            label = kind + bids_label(name, True) + bids_label(band or "", True)
            tables = dict(_tables(maps, _THESIS.get(name), lists))
            if kind == "axis":
                tables["words"] = preferred_words(model, **scope)
            ratings = None
            if isinstance(maps, CategoryMaps) and (
                lexical or (isinstance(categories, str) and categories == "wordnet")
            ):
                ratings = maps.concreteness(lexical)
                tables["summary"]["concreteness"] = pd.Series(
                    {k: r.median() for k, r in ratings.items()}
                )
            figures = _figures(maps, brain, ratings) if formats else iter(())
            _write(path, label, maps, tables, figures, formats)
            rows.append(
                tables["summary"].assign(model=path.name.removesuffix("_model.h5"), set=label)
            )
    columns = ["model", "set", "map", "items", "known", "thesis", "n_significant"]
    table = pd.concat(rows).reset_index().reindex(columns=columns)
    return table.astype(dict.fromkeys(columns[3:], "Int64"))


def _embedding_models(root: Path) -> list[Path]:
    paths = find_files(root, "model")
    records = [path.with_name(path.name.replace("_model.h5", "_provenance.json")) for path in paths]
    usable = [
        path
        for path, record in zip(paths, records, strict=True)
        if root.is_file() or not record.is_file() or read_json(record)["Summary"]["coverage"]
    ]
    if not usable:
        raise InputError(f"{root} has no model with a word embedding. Fit one with `neurosem run`.")
    return usable


def _name(source: Lists | list[str]) -> str:
    """A list's file name, or a code of its content."""
    return Path(source).stem if isinstance(source, str | os.PathLike) else digest(repr(source))[:6]


def _tables(
    maps: TestedMaps, thesis: Mapping[str, int] | None, lists: Mapping[str, Sequence[str]] | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    table = pd.DataFrame(
        {"n_significant": {name: (q <= SIGNIFICANT).sum() for name, q in maps.q.items()}}
    )
    if isinstance(maps, CategoryMaps | RelationMaps):
        counts = maps.counts.set_axis(["items", "known"], axis=1)
        table = (counts.assign(thesis=pd.Series(thesis)) if thesis else counts).join(table)
    if isinstance(maps, CategoryMaps):
        table = table.join(maps.lateralisation().rename(columns={"index": "lateralisation"}))
    if isinstance(maps, AxisMaps):
        table = table.join(maps.axes.poles().map(", ".join).add_suffix("_words"))
        if lists:
            ends = maps.axes.poles(min(8, max(1, len(lists) // 3)), lists)
            table = table.join(ends.map(", ".join).add_suffix("_categories"))
    yield "summary", table.rename_axis("map")


def _figures(
    maps: TestedMaps, brain: Brain, ratings: Mapping[str, pd.Series] | None
) -> Iterator[tuple[str, Figure]]:
    paintings = paintings_of(maps)
    for start in range(0, len(paintings), _A_PAGE):
        yield f"page{start // _A_PAGE + 1}", brain.figure(paintings[start : start + _A_PAGE])
    if summary := summary_painting(maps):
        yield "winner" if summary.values.ndim == 1 else "rgb", brain.figure([summary])
    if isinstance(maps, CategoryMaps):
        yield "lateralisation", category_chart(maps.lateralisation(), ratings)


def _write(
    model: Path,
    label: str,
    maps: TestedMaps,
    tables: Mapping[str, pd.DataFrame],
    figures: Iterator[tuple[str, Figure]],
    formats: Sequence[str],
) -> None:
    """Write one set of maps aside, and then put it in the place of its earlier version."""
    sites, names = maps.value.sites, list(maps.value)
    entities = dict(re.findall(r"\b(sub|desc)-([A-Za-z0-9+]+)", model.stem.replace("_", " ")))
    entities = {"desc": bids_label(model.stem)} | entities | {"set": label}
    space = {"space": sites.space} if sites.space.isalnum() else {}
    summary = summary_painting(maps)
    with drafting(model.parent) as draft:
        for name, contrast in zip(names, bids_labels(names), strict=True):
            stats = {"effect": maps.value[name], "p": maps.p[name], "q": maps.q[name]}
            about = {"Name": name, "Test": maps.test}
            write_maps(
                draft, entities | space | {"contrast": contrast}, sites, stats, _STATS, about
            )
        if summary and isinstance(maps, CategoryMaps):
            write_maps(
                draft, entities | space, sites, {"winner": summary.values}, _STATS, {"Names": names}
            )
        paintings = paintings_of(maps) + ([summary] if summary else [])
        save_paintings(draft / file_name(entities, "maps", ".h5"), sites, paintings)
        for suffix, table in tables.items():
            write_table(draft / file_name(entities, suffix, ".tsv"), table.reset_index())
        for suffix, figure in figures:
            for ending in formats:
                save(figure, draft / file_name(entities, suffix, f".{ending}"))
        for earlier in model.parent.glob(f"*desc-{entities['desc']}_set-{label}_*"):
            if earlier.suffix[1:] not in set(FORMATS) - set(formats):
                earlier.unlink(missing_ok=True)
        for path in draft.iterdir():
            move(path, model.with_name(path.name))
