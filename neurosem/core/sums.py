"""Sufficient statistics: any training set's is the total minus what it leaves out."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from neurosem.core.linalg import Rows


class Cover:
    """Expresses sets of rows through a few ``parts``, the test sets that are worth keeping."""

    def __init__(self, n_rows: int, parts: Sequence[Rows]) -> None:
        self.n_rows = n_rows
        self.parts = parts
        self._known: dict[int, tuple[Rows, list[int], Rows]] = {}

    def outside(self, rows: Rows) -> tuple[list[int], Rows]:
        """The parts, and then the single rows, that make up everything but ``rows``."""
        if id(rows) not in self._known:  # holding `rows` keeps its id from being reused
            left = np.ones(self.n_rows, bool)
            left[rows] = False
            whole = []
            for index, part in enumerate(self.parts):
                if left[part].all():
                    left[part] = False
                    whole.append(index)
            self._known[id(rows)] = rows, whole, np.flatnonzero(left)
        return self._known[id(rows)][1:]


_NO_ROWS = np.empty(0, np.intp)


class Sums:
    """A statistic that adds over rows, such as ``X'Y``, from one pass over them."""

    def __init__(self, statistic: Callable[[Rows], Tensor], cover: Cover) -> None:
        self._statistic = statistic
        self._cover = cover
        self._parts = [statistic(part) for part in cover.parts]
        first, *others = self._outside(_NO_ROWS)
        self._total = first.clone() if others else first
        for term in others:
            self._total += term

    def of_test(self, rows: Rows) -> Tensor:
        """The statistic of a test set that is one of the parts."""
        return next(
            s for s, part in zip(self._parts, self._cover.parts, strict=True) if part is rows
        )

    def of_training(self, rows: Rows) -> Tensor:
        """The statistic of a training set."""
        terms = self._outside(rows)
        if not terms:
            return self._total
        remainder = self._total - terms[0]
        for term in terms[1:]:
            remainder -= term
        return remainder

    def _outside(self, rows: Rows) -> list[Tensor]:
        whole, rest = self._cover.outside(rows)
        return [self._parts[i] for i in whole] + ([self._statistic(rest)] if len(rest) else [])
