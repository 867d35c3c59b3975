"""The output of frozen layers, computed once for as many items as fit in memory."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from neurosem.core.batches import Progress


class Frozen[T]:
    """Items are kept in a fixed order and in fixed batches, so that a resumed run rounds alike."""

    def __init__(
        self, compute: Callable[[list[T]], Iterable[Tensor]], step: int, device: torch.device
    ) -> None:
        self._compute, self._step, self._device = compute, step, device
        self._kept: dict[T, Tensor] = {}

    def keep(self, items: Sequence[T], room: float, progress: Progress, label: str) -> float:
        """Compute items until ``room`` gigabytes are full, and return what is left."""
        distinct = list(dict.fromkeys(items))
        for first in progress(range(0, len(distinct), self._step), label):
            if room <= 0:
                break
            some = distinct[first : first + self._step]
            values = [each.cpu() for each in self(some)]
            self._kept.update(zip(some, values, strict=True))
            room -= sum(each.nbytes for each in values) / 1e9
        return room

    @torch.no_grad()
    def __call__(self, items: Sequence[T]) -> list[Tensor]:
        new, found = (
            [each for each in dict.fromkeys(items) if each not in self._kept],
            dict[T, Tensor](),
        )
        for first in range(0, len(new), self._step):
            some = new[first : first + self._step]
            found.update(zip(some, self._compute(some), strict=True))
        return [
            (found[each] if each in found else self._kept[each]).to(self._device) for each in items
        ]
