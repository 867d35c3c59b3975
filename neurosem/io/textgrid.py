"""Praat TextGrids in the long, short and chronological text forms.

They are parsed here because the libraries refuse real ones: in LeBel's dataset most have intervals
that overlap by a rounding error, and some are chronological.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from neurosem.data.errors import InputError
from neurosem.io.files import read_text, reading, require

type Intervals = list[tuple[float, float, str]]

# Only strings and free-standing numbers are data. The rest is comment, as is a line after "!".
_DATUM = re.compile(
    r'"((?:[^"]|"")*)"|![^\n]*|(?<![^\s=])([-+]?\.?\d[\d.]*(?:e[-+]?\d+)?)(?![^\s!])', re.IGNORECASE
)
_TIERS = {
    "word": re.compile("word|token|^ort", re.IGNORECASE),
    "phoneme": re.compile("phon|^mau", re.IGNORECASE),
}


def read_textgrid(path: Path, tier: str | None) -> pd.DataFrame:
    """The labelled intervals of the word tier, and of the phoneme tier if there is one."""
    with require(path).open("rb") as file:  # Praat writes UTF-16, with this mark, beyond ASCII
        wide = file.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    text = read_text(path, "utf-16" if wide else "utf-8-sig")
    with reading(path, "a TextGrid"):
        tiers = _interval_tiers(
            match[1].replace('""', '"') if match[2] is None else match[2]
            for match in _DATUM.finditer(text)
            if match.lastindex
        )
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
        {"onset": start, "duration": max(0, end - start), kind: " ".join(label.split())}
        for kind, names in found.items()
        for name in names[:1]
        for start, end, label in tiers[name]
        if label.strip()
    ]
    columns = ["onset", "duration", "word", *["phoneme"] * bool(found["phoneme"])]
    return pd.DataFrame(rows, columns=columns).astype({"word": object})


def _interval_tiers(data: Iterator[str]) -> dict[str, Intervals]:
    def take(count: int) -> list[str]:
        taken = [datum for _, datum in zip(range(count), data, strict=False)]
        if len(taken) < count:
            raise ValueError("it ends too soon")
        return taken

    def add_entry(kind: str, intervals: Intervals) -> None:
        *times, label = take(3 if kind == "IntervalTier" else 2)
        intervals.append((float(times[0]), float(times[-1]), label))

    chronological = "chronological" in (form := take(1)[0])
    if not chronological and not (form.startswith("ooTextFile") and take(1) == ["TextGrid"]):
        raise ValueError("it is not in one of Praat's text forms")
    tiers: list[tuple[str, str, Intervals]] = []
    for _ in range(int(take(3)[-1])):
        kind, name = take(4)[:2]
        tiers.append((kind, name, []))
        for _ in range(0 if chronological else int(take(1)[0])):
            add_entry(kind, tiers[-1][2])
    for number in data:
        if not chronological:
            raise ValueError("it has more intervals than it says")
        add_entry(*tiers[int(number) - 1][::2])
    names = [name for _, name, _ in tiers]
    return {
        name if names.count(name) == 1 else f"{name} {place}": intervals
        for place, (kind, name, intervals) in enumerate(tiers, 1)
        if kind == "IntervalTier"
    }
