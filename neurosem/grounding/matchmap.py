"""The match-map's similarity (equation 4.14), without keeping the map.

Only each word's best place carries a gradient, so the backward pass is two weighted sums of rows.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from neurosem.core.linalg import matmul
from neurosem.grounding.language import mean_by_text

_VALUES = {"cpu": 2**21, "cuda": 2**26}  # of the map at a time


def similarity(places: Tensor, words: Tensor, counts: Tensor) -> Tensor:
    """S (pictures, captions), from (pictures, places, channels) and all captions' (words, channels)."""
    with torch.autocast(places.device.type, enabled=False):
        return mean_by_text(_BestMatch.apply(places.float().contiguous(), words.float()), counts).T


class _BestMatch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, places: Tensor, words: Tensor) -> Tensor:
        count, each = places.shape[:2]
        best = words.new_empty(len(words), count)
        where = torch.empty_like(best, dtype=torch.int32)
        step = max(1, _VALUES[places.device.type] // (each * len(words)))
        for first in range(0, count, step):
            some = slice(first, first + step)
            match = matmul(words, places[some].flatten(0, 1).T).unflatten(1, (-1, each))
            best[:, some], where[:, some] = match.max(2)
        ctx.save_for_backward(places, words, where)
        return best

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        places, words, where = ctx.saved_tensors
        count, each = places.shape[:2]
        rows, slope = where + each * torch.arange(count, device=where.device), slope.contiguous()
        to_words = embedding_bag(rows, places.flatten(0, 1), mode="sum", per_sample_weights=slope)
        ordered, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(count * each, device=rows.device))
        to_places = embedding_bag(
            order // count, words, starts, mode="sum", per_sample_weights=slope.flatten()[order]
        )
        return to_places.view_as(places), to_words
