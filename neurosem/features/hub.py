"""Pretrained models on huggingface.co or in a folder, fixed at one version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from neurosem.data.errors import InputError
from neurosem.features.cache import digest
from neurosem.io.files import fingerprint

type Layers = int | list[int] | Literal["all"]


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever a library raises for a missing or damaged model into one message."""
    from huggingface_hub import constants

    # A timeout that is set to mean "never" overflows when the hub's client opens a connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 10**6)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model {name!r} needs code from its repository. If you have read and trust "
                "that code, give the option trust_remote_code=true."
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Cannot load the model {name!r}. Check its name on huggingface.co and your connection, "
            f"or give the path of a whole copy. ({cause})"
        ) from error


@dataclass(frozen=True)
class Checkpoint:
    """A model's name or folder. ``revision`` is its commit on the hub, or ``None`` in a folder."""

    name: str
    revision: str | None
    fingerprint: str
    trusted: bool = False

    @classmethod
    def find(cls, name: str, revision: str | None = None, trusted: bool = False) -> "Checkpoint":
        """Fix the version, without loading the weights."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            commit = _commit(name, revision)
            return cls(name, commit, commit, trusted)
        files = sorted(
            path for path in folder.glob("[!.]*") if path.is_file() and path.stat().st_size
        )
        with loading(name):
            (folder / "config.json").stat()
        return cls(
            str(folder.absolute()),
            None,
            digest([fingerprint(p) for p in files if p.suffix != ".md"]),
            trusted,
        )

    def load(self, loader: str, device: torch.device | None = None) -> Any:
        """A part of the model by a transformers class, such as ``"AutoModel"``, for inference."""
        return _load(self, loader, device)


@cache
def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    with loading(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@lru_cache(maxsize=3)
def _load(checkpoint: Checkpoint, loader: str, device: torch.device | None) -> Any:
    import transformers

    options = {"revision": checkpoint.revision, "trust_remote_code": checkpoint.trusted}
    with loading(checkpoint.name), quiet():
        if device is None:
            return getattr(transformers, loader).from_pretrained(checkpoint.name, **options)
        model, report = getattr(transformers, loader).from_pretrained(
            checkpoint.name, dtype=torch.float32, output_loading_info=True, **options
        )
    unused = ("pooler", "masked_spec_embed")
    if missing := sorted(
        key for key in report["missing_keys"] if not any(part in key for part in unused)
    ):
        raise InputError(
            f"The model {checkpoint.name!r} has no weights for {missing[0]}, which would be random."
        )
    return (model.get_encoder() if model.config.is_encoder_decoder else model).eval().to(device)


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' reports of unused heads, and its progress bars."""
    from transformers.utils import logging as log

    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()


def pick_layers(states: Sequence[Tensor], layer: Layers) -> Tensor:
    """The chosen hidden states side by side. Layer 0 is the input to the first block."""
    wanted = range(len(states)) if layer == "all" else [layer] if isinstance(layer, int) else layer
    if not wanted or not all(-len(states) <= index < len(states) for index in wanted):
        raise InputError(f"layer is {layer}, but the model has the layers 0 to {len(states) - 1}.")
    return torch.cat([states[index] for index in wanted], dim=-1)
