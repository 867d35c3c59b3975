"""Vectors from Hugging Face language models."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.embedding import Vectors, as_items

_BATCH_TOKENS = 4096


class Transformer:
    """Each item alone: the last layer, averaged over the item's own tokens."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        self._name = str(Path(name).absolute()) if Path(name).is_dir() else name
        logging.disable_progress_bar()
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model: Any = AutoModel.from_pretrained(
                name, trust_remote_code=False, dtype=torch.float32
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the model {name!r}. Check its name on huggingface.co, or give the "
                f"folder of a copy. ({str(error).splitlines()[0]})"
            ) from error
        self._model = model.eval().to(pick_device("auto"))

    @property
    def description(self) -> Mapping[str, Any]:
        return {"source": f"hf:{self._name}"}

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for parameter in self._model.parameters():
            digest.update(parameter.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([bool(item.strip()) for item in as_items(items)], bool)

    def embed(self, items: Sequence[str]) -> Vectors:
        items = as_items(items)
        by_length = defaultdict(list)  # so that nothing is padded, and no batch changes a vector
        for item in dict.fromkeys(filter(str.strip, items)):
            tokens, own = self._tokens(item)
            by_length[len(tokens)].append((item, tokens, own))
        found: dict[str, Vectors] = {}
        for length, group in by_length.items():
            for start in range(0, len(group), step := max(1, _BATCH_TOKENS // length)):
                names, ids, owned = zip(*group[start : start + step], strict=True)
                with torch.inference_mode():
                    states = self._model(
                        torch.tensor(ids, device=self._model.device)
                    ).last_hidden_state
                weights = torch.tensor(owned, dtype=states.dtype, device=states.device)[..., None]
                found.update(
                    zip(
                        names,
                        ((states * weights).sum(1) / weights.sum(1)).cpu().numpy(),
                        strict=True,
                    )
                )
        nothing = np.zeros(self._model.config.hidden_size, np.float32)
        return np.array([found.get(item, nothing) for item in items]).reshape(
            len(items), len(nothing)
        )

    def _tokens(self, item: str) -> tuple[list[int], list[bool]]:
        """An item's token ids, and which of them are its own."""
        encoded = self._tokenizer(
            " " + item.strip(), return_special_tokens_mask=True, truncation=True
        )
        tokens, own = (
            encoded["input_ids"],
            [not special for special in encoded["special_tokens_mask"]],
        )
        if own[0] and self._tokenizer.bos_token_id is not None:  # a first position is an outlier
            return [self._tokenizer.bos_token_id, *tokens], [False, *own]
        return tokens, own
