"""Features that were computed elsewhere: an array with a row for each row of a transcript."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurosem.data.errors import InputError
from neurosem.data.events import Events, bare
from neurosem.features.bands import Band
from neurosem.features.cache import digest
from neurosem.features.embedding import described
from neurosem.features.timing import Signal
from neurosem.io.arrays import matrix_in
from neurosem.io.events import read_tokens
from neurosem.io.files import fingerprint

ARRAY_ENDINGS = (".npy", ".h5", ".hdf5")


@dataclass(frozen=True)
class Rows(Band):
    """``source`` may hold a ``*`` for several stories, which are then told apart by their words.

    The transcript has the array's name and ends in .tsv, or is the ``transcript.tsv`` beside it.
    A word's tokens are averaged.
    """

    source: str
    key: str | None = None
    layer: int | None = None
    column = "word"

    @property
    def description(self) -> Mapping[str, Any]:
        return described(self.source, key=self.key, layer=self.layer)

    @property
    def name(self) -> str:
        path = Path(self.source)
        stem = path.stem.replace("*", "").strip("-_")
        name = path.parent.name if stem in ("", "features") else stem
        return name if self.layer is None else f"{name}-{self.layer}"

    @property
    def fingerprint(self) -> str:
        return digest([[*map(fingerprint, pair)] for pair in self._files])

    def signal(self, events: Events) -> Signal:
        rows = events.having("word")
        if (story := self._stories.get(_spelled(rows["word"]))) is None:
            raise InputError(
                f"No transcript beside {self.source} has the {len(rows):,} words of {events.name}."
            )
        path, tokens = story
        with matrix_in(path, self.key if self.layer is None else f"layer-{self.layer}") as array:
            if len(array) != tokens.attrs["rows"]:
                raise InputError(
                    f"{path} has {len(array):,} rows, and its transcript {tokens.attrs['rows']:,}."
                )
            values = np.asarray(array, np.float32).reshape(len(array), -1)[tokens["row"]]
        if not np.isfinite(values).all():
            raise InputError(f"{path} has values that are not finite.")
        return Signal.of(
            rows, pd.DataFrame(values).groupby(tokens["place"].to_numpy()).mean().to_numpy(), "word"
        )

    @cached_property
    def _files(self) -> list[tuple[Path, Path]]:
        pattern = glob.escape(self.source).replace("[*]", "*")
        paths = [Path(each) for each in sorted(glob.glob(pattern)) or [self.source]]
        tables = [path.with_suffix(".tsv") for path in paths]
        return [
            (p, t if t.exists() else t.with_stem("transcript"))
            for p, t in zip(paths, tables, strict=True)
        ]

    @cached_property
    def _stories(self) -> dict[tuple[str, ...], tuple[Path, pd.DataFrame]]:
        tokens = {path: read_tokens(table) for path, table in self._files}
        return {
            _spelled(each.drop_duplicates("place")["word"]): (path, each)
            for path, each in tokens.items()
        }


def _spelled(words: pd.Series) -> tuple[str, ...]:
    return tuple(bare(word).casefold() for word in words)
