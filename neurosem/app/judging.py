"""All of the thesis's chapter 5 for some embeddings, as tables, figures and a report."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from neurosem.core.batches import Progress, silent
from neurosem.data.errors import InputError
from neurosem.features.sources import load_embedding
from neurosem.io.files import write_text
from neurosem.io.lexical import Folder
from neurosem.io.norms import RATINGS, read_norms, read_similarity
from neurosem.io.tables import write_table
from neurosem.io.word_lists import read_categories, read_concreteness
from neurosem.semantics import axes, clusters, composition, similarity
from neurosem.semantics import norms as read_outs
from neurosem.semantics.glue import glue as score_glue
from neurosem.semantics.spaces import Spaces, Tables, TooFewWords, members
from neurosem.viz import semantics as charts
from neurosem.viz.figures import save
from neurosem.viz.report import Block, Heading, page, section

_CAPTIONS = {
    "coverage": "The share of each list that each model knows. All are judged on the words that they share.",
    "axes": "Pearson's r of the first principal axis with concreteness.",
    "norms": "Mean F1 of L1 logistic read-outs, on {words}.",
    "norms_tests": "One-sided Wilcoxon tests over the norms, uncorrected.",
    "norms_improved": "The norms on which the last model gains most over the first.",
    **dict.fromkeys(RATINGS, "Cosines against people's ratings."),
    **{f"{name}_top": "The most similar pairs." for name in RATINGS},
    **{
        f"{name}_tests": "Paired t-tests of the cosines after Fisher's z, uncorrected."
        for name in RATINGS
    },
    "clusters": "The modified silhouette, over categories.",
    "clusters_tests": "One-sided Wilcoxon tests over the categories, uncorrected.",
    "clusters_improved": "The categories on which the last model gains most over the first.",
    "frequency": "Pearson's r of the silhouette with how often the training captions have a word.",
    "composition": "The cosine and the rank of each phrase's target in the vocabulary.",
    "glue": "Scores on GLUE's development sets, with the encoder frozen.",
}


def evaluate_semantics(
    sources: Any,
    out: Folder = None,
    *,
    lexical: Folder = None,
    categories: str | os.PathLike[str] = "semcat",
    norms: str = "cslb",
    protocol: read_outs.Protocol = "held-out",
    phrases: Mapping[str, str] = composition.PHRASES,
    captions: Folder = None,
    glue: Folder = None,
    only: Sequence[str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Tables:
    """Judge one word space, or compare several on the words that they share, and return the tables.

    Parameters
    ----------
    sources : an `Embedding` or what `load_embedding` takes, a list of them, or a dict by name.
    out : path, optional
        A folder for the tables, the figures and ``report.html``.
    lexical, categories : as for `read_categories`. The categories' words are the vocabulary.
    norms : {"cslb", "mcrae"}
    protocol : {"held-out", "thesis"}
        The thesis scores its read-outs on the words that they were fitted to.
    phrases : each phrase, and the word that it describes.
    captions, glue : the folders of the COCO captions that a model was trained on, and of GLUE.
    only : some of axes, norms, wordsim353, simlex999, baseline, clusters, prototypes, composition, glue.
    """
    if protocol not in ("held-out", "thesis"):
        raise InputError(f"protocol must be 'held-out' or 'thesis', not {protocol!r}.")
    spaces, lists = Spaces(_named(sources)), read_categories(categories, lexical)
    held, ratings = (
        read_norms(norms, lexical),
        {name: read_similarity(name, lexical) for name in RATINGS},
    )
    rows, counts = members(spaces, lists), _counts(Path(captions)) if captions else None
    words = list(rows["word"].unique())
    parts: dict[str, Callable[[], Tables]] = {
        "axes": lambda: axes.axes(spaces, rows, read_concreteness(lexical)),
        "norms": partial(read_outs.norms, spaces, held, list(rows["word"]), protocol, seed),
        **{
            name: partial(similarity.similarity, spaces, each, name)
            for name, each in ratings.items()
        },
        "baseline": partial(similarity.baseline, spaces, words),
        "clusters": partial(clusters.clusters, spaces, rows, counts),
        "prototypes": partial(clusters.prototypes, spaces, words, clusters.PROTOTYPES),
        "composition": partial(composition.composition, spaces, words, phrases),
        **({"glue": partial(score_glue, spaces, Path(glue), seed, progress)} if glue else {}),
    }
    if unknown := set(only or ()) - set(parts):
        raise InputError(f"only names {unknown.pop()!r}, and the parts are: {', '.join(parts)}.")
    listed = {"categories": {w for each in lists.values() for w in each}, norms: set(held.index)}
    listed |= {name: {*each["first"], *each["second"]} for name, each in ratings.items()}
    tables, notes = {"coverage": _coverage(spaces, listed)}, []
    for name in progress(list(only or parts), "Judging"):
        try:
            tables |= parts[name]()
        except TooFewWords as error:
            notes.append(f"{name} is left out. {error}")
    tables = {name: table for name, table in tables.items() if len(table)}
    if out is not None:
        fitted = "the fitted words, as in the thesis" if protocol == "thesis" else "held-out words"
        _write(Path(out).expanduser(), tables, notes, fitted)
    return tables


def _named(sources: Any) -> dict[str, Any]:
    named = isinstance(sources, Mapping)
    given = (
        list(sources.values())
        if named
        else sources
        if isinstance(sources, list | tuple)
        else [sources]
    )
    models = [each if hasattr(each, "embed") else load_embedding(each) for each in given]
    if not models:
        raise InputError("Give at least one embedding.")
    paths = [Path(each.description["source"].rpartition(":")[2]) for each in models]
    names = (
        list(sources) if named else [p.parent.name if p.name == "export" else p.name for p in paths]
    )
    names = [name if names.count(name) == 1 else f"{name} {k}" for k, name in enumerate(names, 1)]
    return dict(zip(names, models, strict=True))


def _counts(folder: Path) -> Counter[str]:
    from neurosem.grounding.corpora import read_coco

    texts = (text.lower() for each in read_coco(folder).train for text in each.texts)
    return Counter(word for text in texts for word in re.findall(r"\w+", text))


def _coverage(spaces: Spaces, lists: Mapping[str, set[str]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"list": title, "n_words": len(words), "shared": spaces.known(words).mean()}
        | {name: model.known(list(words)).mean() for name, model in spaces.models.items()}
        for title, words in lists.items()
    )


def _figures(name: str, tables: Tables) -> Iterator[tuple[str, Figure]]:
    table = tables[name]
    match name:
        case "axes_categories":
            yield "concreteness", charts.scatter(table, "axis1", "concreteness")
            yield "distributions", charts.distributions(tables["axes_words"])
            yield "planes", charts.planes(table)
        case "norms_f1":
            groups = {str(kind): own.iloc[:, 2:] for kind, own in table.groupby("type")}
            yield "norms", charts.boxes(groups, "F1")
        case "wordsim353_pairs" | "simlex999_pairs":
            yield name.removesuffix("_pairs"), charts.scatter(table, "cosine", "rating")
        case "baseline":
            yield name, charts.cosine_chart(table, tables.get("wordsim353_pairs"))
        case "clusters_categories":
            yield "clusters", charts.boxes({"": table.iloc[:, 1:]}, "silhouette")
        case "frequency_words":
            yield "frequency", charts.scatter(table, "count", "silhouette")
        case "prototypes":
            for group, own in table.groupby("group", sort=False):
                yield f"prototypes_{group}", charts.prototype_chart(own)
        case "composition_nearest":
            yield "composition", charts.slope_chart(table)


def _write(folder: Path, tables: Tables, notes: list[str], words: str) -> None:
    blocks: list[Block] = [notes] if notes else []
    for name, table in tables.items():
        write_table(folder / f"{name}.tsv", table)
        if "_" not in name:
            blocks.append(Heading(name.capitalize(), 2))
        if name in _CAPTIONS:
            blocks.append((table, _CAPTIONS[name].format(words=words)))
        for title, figure in _figures(name, tables):
            save(figure, folder / f"{title}.png")
            blocks.append(
                (
                    figure,
                    "Ranks and cosines under the first and the last model."
                    * (title == "composition"),
                )
            )
    write_text(folder / "report.html", page("neurosem: word spaces", [section(blocks)]))
