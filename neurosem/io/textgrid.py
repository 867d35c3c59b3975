"""Praat TextGrids."""

import re
from pathlib import Path

import pandas as pd
from praatio import textgrid

from neurosem.data.errors import InputError
from neurosem.io.files import reading

_TIERS = {
    "word": re.compile("word|token|^ort", re.IGNORECASE),
    "phoneme": re.compile("phon|^mau", re.IGNORECASE),
}


def read_textgrid(path: Path, tier: str | None) -> pd.DataFrame:
    """The labelled intervals of the word tier, and of the phoneme tier if there is one."""
    with reading(path, "a TextGrid"):
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
    tiers = {each.name: each for each in grid.tiers if isinstance(each, textgrid.IntervalTier)}
    found = {
        kind: [name for name in tiers if pattern.search(name)] for kind, pattern in _TIERS.items()
    }
    if tier is not None:
        found["word"] = [tier] if tier in tiers else []
    elif len(tiers) == 1 and not found["phoneme"]:
        found["word"] = list(tiers)
    elif exact := [name for name in tiers if name.lower() in ("word", "words")]:
        found["word"] = exact
    if len(found["word"]) != 1:
        raise InputError(
            f"{path} has the tiers {list(tiers)}. Say which holds the words with `tier`."
        )
    rows = [
        {"onset": start, "duration": end - start, kind: " ".join(label.split())}
        for kind, names in found.items()
        for name in names[:1]
        for start, end, label in tiers[name].entries
    ]
    table = pd.DataFrame(
        rows, columns=["onset", "duration", "word", *["phoneme"] * bool(found["phoneme"])]
    )
    return table.astype({"word": object})
