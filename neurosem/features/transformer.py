"""Vectors and surprisal from Hugging Face language models."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from neurosem.core.inference import fast_layers
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.cache import cached
from neurosem.features.embedding import Embedding, Vectors, as_items, described
from neurosem.features.hub import Checkpoint, Layers, pick_layers
from neurosem.features.windows import Frame, Window

type Pooling = Literal["mean", "first", "last", "sum"]

_BATCH_TOKENS = 1024
_ATTACHED = re.compile(r"(n't|['\u2019](s|d|m|t|ll|re|ve)|[.,;:!?]+)\W*", re.IGNORECASE)


def load_transformer(
    name: str,
    layer: Layers | None = None,
    context: PositiveInt | None = None,
    stride: PositiveInt | None = None,
    pooling: Pooling | None = None,
    recipe: Literal["thesis"] | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
) -> Embedding:
    """The hidden states of an encoder or a causal model."""
    if recipe and (context or pooling):
        raise InputError("The thesis's recipe embeds each item alone and has its own pooling.")
    checkpoint = Checkpoint.find(name, revision, trust_remote_code)
    kind = ThesisTransformer if recipe else Transformer
    return kind(checkpoint, pick_device(device), layer, context, stride, pooling)


def load_surprisal(
    name: str,
    context: PositiveInt = 256,
    stride: PositiveInt | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
) -> Embedding:
    """The surprisal of each word under a causal model."""
    checkpoint = Checkpoint.find(name, revision, trust_remote_code)
    return Surprisal(checkpoint, pick_device(device), None, context, stride, None)


@dataclass
class Transformer(Embedding):
    """By default the last layer, averaged over an item's own tokens.

    The model is loaded only when the cache lacks something.
    """

    checkpoint: Checkpoint
    device: torch.device
    layer: Layers | None
    context: int | None
    stride: int | None
    pooling: Pooling | None
    _seen: dict[str, Vectors] = field(default_factory=dict, init=False, repr=False)

    _KIND, _LOADER = "hf", "AutoModel"

    def __post_init__(self) -> None:
        if self.stride and self.stride > (self.context or 0):
            raise InputError("stride needs a context, and must not be longer than it.")

    @property
    def description(self) -> Mapping[str, Any]:
        source, checkpoint = f"{self._KIND}:{self.checkpoint.name}", self.checkpoint
        return described(
            source,
            **self._settings,
            revision=checkpoint.revision,
            trust_remote_code=checkpoint.trusted,
        )

    @property
    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint

    def embed(self, items: Sequence[str]) -> Vectors:
        return self._alone(
            [item.lower() if item.isupper() and len(item) > 1 else item for item in as_items(items)]
        )

    def embed_story(self, words: Sequence[str]) -> Vectors:
        words = as_items(words)
        if sum(word.isupper() for word in words) > sum(word.islower() for word in words):
            words = [word.lower() for word in words]  # a transcript in capitals
        if self.context is None:
            return self._alone(words)
        return cached(
            lambda: self._in_context(words),
            "story",
            self._KIND,
            self.fingerprint,
            self._settings,
            words,
        )

    @property
    def _settings(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "context": self.context,
            "stride": self.stride,
            "pooling": self.pooling,
        }

    @property
    def _model(self) -> Any:
        return self.checkpoint.load(self._LOADER, self.device)

    @cached_property
    def _frame(self) -> Frame:
        tokenizer = self.checkpoint.load("AutoTokenizer")
        encoded = tokenizer("a", return_special_tokens_mask=True)
        ids, own = encoded["input_ids"], np.flatnonzero(np.equal(encoded["special_tokens_mask"], 0))
        before, after = ids[: own[0]], ids[own[-1] + 1 :]
        if self._is_causal:  # its first position is an outlier, so a start token takes that place
            start = (tokenizer.bos_token_id, tokenizer.eos_token_id)
            before, after = before or [token for token in start if token is not None][:1], []
        positions = getattr(self._model.config, "max_position_embeddings", None) or 10**6
        return Frame(
            before, after, min(positions, tokenizer.model_max_length) - len(before) - len(after)
        )

    @cached_property
    def _is_causal(self) -> bool:
        """Whether a later token leaves an earlier one's state as it is. No setting says so for all."""
        with torch.inference_mode():
            first, second = self._model(torch.tensor([[5, 6, 7], [5, 6, 8]], device=self.device))[
                0
            ][:, 1]
        return bool((first - second).abs().max() <= 1e-5 * first.abs().max())

    def _tokenise(self, items: Sequence[str]) -> list[list[int]]:
        """Each item's ids as it would stand in running text."""
        spaced = [
            item if _ATTACHED.fullmatch(item) else " " + item.strip() if item.strip() else ""
            for item in items
        ]
        tokens = (
            self.checkpoint.load("AutoTokenizer")(spaced, add_special_tokens=False, verbose=False)[
                "input_ids"
            ]
            if items
            else []
        )
        for item, own in zip(items, tokens, strict=True):
            if len(own) > self._frame.room:
                raise InputError(
                    f"{item[:40]!r}... has {len(own)} tokens, and {self.checkpoint.name} takes "
                    f"{self._frame.room}."
                )
        return tokens

    def _alone(self, items: list[str]) -> Vectors:
        distinct = sorted({*items, ""})

        def compute() -> Vectors:
            new = [item for item in distinct if item not in self._seen]
            windows = [self._frame.alone(*each) for each in enumerate(self._tokenise(new))]
            self._seen.update(zip(new, self._run(windows, len(new)), strict=True))
            return np.array([self._seen[item] for item in distinct])

        vectors = cached(compute, "alone", self._KIND, self.fingerprint, self._settings, distinct)
        place = {item: index for index, item in enumerate(distinct)}
        return vectors[[place[item] for item in items]]

    def _in_context(self, words: list[str]) -> Vectors:
        assert self.context is not None
        if self.context > self._frame.room + 2:
            raise InputError(
                f"context is {self.context} tokens, and {self.checkpoint.name} takes {self._frame.room}."
            )
        stride = (self.stride or max(1, self.context // 2)) if self._is_causal else None
        return self._run(self._frame.story(self._tokenise(words), self.context, stride), len(words))

    @torch.inference_mode()
    def _run(self, windows: Sequence[Window], n_words: int) -> Vectors:
        """Each word's vector. Only windows of one length share a batch, so nothing is padded."""
        by_length = defaultdict(list)
        for window in windows:
            by_length[len(window.tokens)].append(window)
        dims = self._states(torch.tensor([[5, 6]], device=self.device)).shape[-1]
        vectors = torch.zeros(n_words, dims, device=self.device)
        for length, group in by_length.items():
            for start in range(
                0, len(group) if length else 0, step := max(1, _BATCH_TOKENS // max(1, length))
            ):
                batch = group[start : start + step]
                with fast_layers():
                    states = self._states(
                        torch.tensor([window.tokens for window in batch], device=self.device)
                    )
                for window, own in zip(batch, states, strict=True):
                    for word, span in zip(window.words, window.spans, strict=True):
                        if span.stop > span.start:
                            vectors[word] = self._pool(own, span)
        return vectors.cpu().numpy()

    def _states(self, tokens: Tensor, **inputs: Tensor) -> Tensor:
        states = self._model(tokens, output_hidden_states=True, **inputs).hidden_states
        return pick_layers(states, -1 if self.layer is None else self.layer)

    def _pool(self, states: Tensor, span: slice) -> Tensor:
        if self.pooling in ("first", "last"):
            return states[span][0 if self.pooling == "first" else -1]
        return states[span].sum(0) if self.pooling == "sum" else states[span].mean(0)


class ThesisTransformer(Transformer):
    """The recipe of the thesis's chapter 5.

    Segment 1 throughout; the mean over all positions, special tokens included; and each channel
    standardised over the model's whole vocabulary of tokens.
    """

    @property
    def _settings(self) -> dict[str, Any]:
        return {"layer": self.layer, "recipe": "thesis"}

    def _alone(self, items: list[str]) -> Vectors:
        mean, deviation = cached(
            self._vocabulary_statistics, "vocabulary", self.fingerprint, self._settings
        )
        return (super()._alone(items) - mean) / deviation * self.known(items)[:, None]

    def _vocabulary_statistics(self) -> Vectors:
        size = len(self.checkpoint.load("AutoTokenizer"))
        vectors = self._run([self._frame.alone(token, [token]) for token in range(size)], size)
        return np.array([vectors.mean(0, np.float64), vectors.std(0, np.float64)], np.float32)

    def _states(self, tokens: Tensor, **inputs: Tensor) -> Tensor:
        if getattr(self._model.config, "type_vocab_size", 0) < 2:
            raise InputError(
                "The thesis's recipe needs a model with two segments, as BERT has and "
                f"{self.checkpoint.name} has not."
            )
        return super()._states(tokens, token_type_ids=torch.ones_like(tokens))

    def _pool(self, states: Tensor, span: slice) -> Tensor:
        return states.mean(0)


class Surprisal(Transformer):
    """Minus the log probability of a word's tokens, in bits."""

    _KIND, _LOADER = "surprisal", "AutoModelForCausalLM"

    def _states(self, tokens: Tensor, **inputs: Tensor) -> Tensor:
        if not self._is_causal:
            raise InputError(
                f"Surprisal needs a causal model such as gpt2, and {self.checkpoint.name} is not one."
            )
        logits = self._model(tokens).logits[:, :-1]
        nats = logits.logsumexp(-1, keepdim=True) - logits.gather(-1, tokens[:, 1:, None])
        return torch.nn.functional.pad(nats / np.log(2), (0, 0, 1, 0))

    def _pool(self, states: Tensor, span: slice) -> Tensor:
        return states[span].sum(0)
