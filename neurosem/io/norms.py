"""Published feature norms and similarity ratings."""

import re
import warnings

import pandas as pd

from neurosem.data.errors import InputError
from neurosem.io.files import reading
from neurosem.io.lexical import Folder, locate

RATINGS, NORMS = ("wordsim353", "simlex999"), ("cslb", "mcrae")
_FEWEST = 5  # people who name a feature, and concepts that have it


def read_similarity(name: str, lexical: Folder = None) -> pd.DataFrame:
    """The pairs of WordSim-353 or SimLex-999, as ``first``, ``second`` and ``rating``."""
    (path,) = locate(name, lexical)
    with reading(path, "similarity ratings"):
        columns = ["first", "second", "rating"]
        table = pd.read_csv(path, sep="\t", comment="#", names=columns, keep_default_na=False)
        return table.astype({"rating": float})


def read_norms(name: str, lexical: Folder = None) -> pd.DataFrame:
    """Whether each concept (rows) has each (type, feature) of five concepts or more (columns)."""
    if name not in NORMS:
        raise InputError(f"norms must be one of {NORMS}, not {name!r}.")
    (path,) = locate(name, lexical)
    with reading(path, "feature norms"), warnings.catch_warnings(action="ignore"):
        if name == "cslb":
            table = pd.read_csv(path, sep="\t")[["concept", "feature", "feature type", "pf"]]
        else:
            table = pd.read_excel(path)[["Concept", "Feature", "BR_Label", "Prod_Freq"]]
    table = table.set_axis(["concept", "feature", "type", "people"], axis=1)
    rows = table[table["people"] >= _FEWEST]
    kinds = rows.groupby("feature")["type"].transform("first")
    held = pd.crosstab(rows["concept"], [kinds, rows["feature"]]) > 0
    held = held.rename(index=lambda word: re.sub(r"_?\(.*", "", word).replace("_", " "))
    return held.loc[:, held.sum() >= _FEWEST]
