"""The hidden layers of speech models such as Whisper and wav2vec2."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from neurosem.core.inference import fast_layers
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.bands import SoundEmbedding
from neurosem.features.cache import cached
from neurosem.features.embedding import Embedding, Vectors, described
from neurosem.features.hub import Checkpoint, Layers, pick_layers
from neurosem.features.sound import resample
from neurosem.io.files import fingerprint
from neurosem.io.media import read_sound

type Length = Annotated[float, Field(ge=0.1, le=30)]

_RATE, _HOP = 16_000, 320  # frames of 20 ms


def load_speech(
    name: str,
    layer: Layers = -1,
    context: Length = 16.0,
    stride: Length = 1.0,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
) -> Embedding:
    """A speech model's encoder, shown ``context`` seconds that end every ``stride`` seconds."""
    if stride > context:
        raise InputError("stride must not be longer than context.")
    return Speech(
        Checkpoint.find(name, revision, trust_remote_code),
        pick_device(device),
        layer,
        context,
        stride,
    )


@dataclass(frozen=True)
class Speech(SoundEmbedding):
    """These models hear both ways, so only each window's last stride is kept.

    No frame then knows more than one stride of what follows it.
    """

    checkpoint: Checkpoint
    device: torch.device
    layer: Layers
    context: float
    stride: float

    @property
    def description(self) -> Mapping[str, Any]:
        checkpoint, settings = (
            self.checkpoint,
            {"layer": self.layer, "context": self.context, "stride": self.stride},
        )
        return described(
            f"speech:{checkpoint.name}",
            **settings,
            revision=checkpoint.revision,
            trust_remote_code=checkpoint.trusted,
        )

    @property
    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint

    def frames(self, path: str | Path) -> tuple[Vectors, float]:
        key = self.fingerprint, self.layer, self.context, self.stride, fingerprint(Path(path))
        return cached(lambda: self._run(Path(path)), "speech", key), _HOP / _RATE

    @torch.inference_mode()
    def _run(self, path: Path) -> Vectors:
        extractor, model = (
            self.checkpoint.load("AutoFeatureExtractor"),
            self.checkpoint.load("AutoModel", self.device),
        )
        hop = getattr(model.config, "inputs_to_logits_ratio", None) or 2 * getattr(
            extractor, "hop_length", 0
        )
        if (getattr(extractor, "sampling_rate", None), hop) != (_RATE, _HOP):
            raise InputError(
                f"{self.checkpoint.name} does not make 20 ms frames of 16 kHz sound, as Whisper "
                "and wav2vec2 do."
            )
        samples = resample(*read_sound(path), _RATE)
        samples = np.pad(samples, (0, max(0, 2 * _HOP - len(samples))))
        total = -(-len(samples) // _HOP)
        context, stride = (round(seconds * _RATE / _HOP) for seconds in (self.context, self.stride))
        frames = []
        for first in range(0, total, stride):
            last = min(first + stride, total)
            start = max(0, last - context)
            inputs = extractor(
                samples[start * _HOP : last * _HOP], sampling_rate=_RATE, return_tensors="pt"
            )
            with fast_layers():
                states = model(
                    inputs[extractor.model_input_names[0]].to(self.device),
                    output_hidden_states=True,
                ).hidden_states
            wanted = torch.arange(first - start, last - start).clamp(max=states[0].shape[1] - 1)
            frames.append(pick_layers([each[0, wanted] for each in states], self.layer).cpu())
        return torch.cat(frames).numpy()
