"""The language stream: BERT, cut where its trained layers begin, and run without padding."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from neurosem.data.errors import InputError
from neurosem.features.hub import Checkpoint
from neurosem.grounding.recipe import Recipe
from neurosem.grounding.visual import attend

_FAMILY = ("bert", "roberta", "xlm-roberta")


class LanguageStream(nn.Module):
    """``forward`` takes what `frozen` gives. Frozen layers have no dropout, so they can run once."""

    def __init__(self, source: str, recipe: Recipe) -> None:
        super().__init__()
        checkpoint = Checkpoint.find(source)
        if (kind := checkpoint.load("AutoConfig").model_type) not in _FAMILY:
            raise InputError(f"{source} is a {kind} model, and language must be one of {_FAMILY}.")
        self.tokenizer = checkpoint.load("AutoTokenizer")
        self.bert: Any = deepcopy(checkpoint.load("AutoModel", torch.device("cpu")))
        self.width: int = self.bert.config.hidden_size
        layers = list(self.bert.encoder.layer)
        if recipe.layers > len(layers):
            raise InputError(f"layers is {recipe.layers}, and {source} has {len(layers)}.")
        cut, self._tokens = len(layers) - recipe.layers, recipe.tokens
        self._lower, self._upper = layers[:cut], layers[cut:]
        self.bert.requires_grad_(False)
        for layer in self._upper:
            layer.requires_grad_(True)
            layer.attention.self.query.requires_grad_(not recipe.freeze_qk)
            layer.attention.self.key.requires_grad_(not recipe.freeze_qk)
        for part in (self.bert.embeddings, *layers):
            for each in part.modules():
                if isinstance(each, nn.Dropout):
                    each.p = recipe.dropout * (part in self._upper)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's tokens, between the two special ones."""
        return self.tokenizer(list(texts), truncation=True, max_length=self._tokens)["input_ids"]

    def frozen(self, texts: Sequence[str]) -> list[Tensor]:
        """Each text's states (tokens, channels) after the frozen layers."""
        ids = [torch.tensor(each) for each in self.ids(texts)]
        padded = pad_sequence(ids, True, self.tokenizer.pad_token_id).to(self.bert.device)
        mask = filled([len(each) for each in ids], padded.device)
        states = _through(self._lower, self.bert.embeddings(padded)[mask], mask)
        return list(states.split([len(each) for each in ids]))

    def forward(self, frozen: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """All texts' own tokens (tokens, channels), without the special ones, and how many each has."""
        mask = filled([len(each) for each in frozen], frozen[0].device)
        states = _through(self._upper, torch.cat(list(frozen)), mask)
        own = mask & mask.roll(-1, 1)
        own[:, 0] = own[:, -1] = False
        return states[own[mask]], own.sum(1)


def filled(lengths: Sequence[int], device: torch.device) -> Tensor:
    """Which places of a padded batch hold something."""
    return (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(device)


def mean_by_text(values: Tensor, counts: Tensor) -> Tensor:
    """The mean of each text's rows of (tokens, anything)."""
    owner = torch.repeat_interleave(counts)
    sums = values.new_zeros(len(counts), values.shape[1], dtype=torch.float32)
    return sums.index_add(0, owner, values.float()) / counts.clamp(min=1)[:, None]


def _through(layers: Sequence[Any], states: Tensor, mask: Tensor) -> Tensor:
    """Equations 4.10 to 4.13. Only attention sees the padding."""
    places = mask.flatten().nonzero()[:, 0]

    def padded(values: Tensor) -> Tensor:
        spread = values.new_zeros(mask.numel(), values.shape[1]).index_copy(0, places, values)
        return spread.unflatten(0, mask.shape)

    for layer in layers:
        own = layer.attention.self
        q, k, v = (padded(each(states)) for each in (own.query, own.key, own.value))
        mixed = attend(q, k, v, own.num_attention_heads, mask, own.dropout.p * own.training)
        states = layer.attention.output(mixed.flatten(0, 1).index_select(0, places), states)
        states = layer.output(layer.intermediate(states), states)
    return states
