"""What to train, and the thesis's settings for it."""

from dataclasses import dataclass, replace
from typing import Literal

from neurosem.data.errors import InputError

type Stage = Literal["imagenet", "captions", "relations", "search"]

ARCHITECTURE = ("cnn", "size", "width", "heads", "attention", "positions")
RESOURCES = ("epochs", "device", "cache")  # these may change when a run resumes


@dataclass(frozen=True)
class Recipe:
    """The defaults are the thesis's Grounded-8. The manual's page on grounding describes each field."""

    stage: Stage = "captions"
    start: str | None = None
    language: str = "google-bert/bert-base-uncased"
    cnn: str = "vgg16.tv_in1k"
    pretrained: bool = True
    size: int = 224
    width: int = 768
    heads: int = 12
    attention: bool = True
    positions: Literal["learned", "fixed", "none"] = "learned"
    layers: int = 8
    freeze_qk: bool = True
    tokens: int = 32
    loss: Literal["nt-xent", "triplet"] = "nt-xent"
    temperature: float = 0.1
    margin: float = 1.0
    one_caption: bool = False
    shuffle_captions: bool = False
    relation_loss: bool = True
    object_loss: bool = True
    auxiliary_loss: bool = True
    min_count: int = 250
    min_triplets: int = 5
    held_out: int = 5000
    batch: int = 180
    epochs: int = 100
    rate: float = 5e-5
    new_rate: float | None = None
    halve_every: int = 15
    weight_decay: float = 5e-7
    dropout: float = 0.3
    seed: int = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: str = "auto"
    cache: float = 4.0

    def __post_init__(self) -> None:
        least = {
            "batch": 2,
            "held_out": 2,
            "size": 32,
            "tokens": 3,
            "temperature": 1e-6,
            "rate": 1e-12,
        }
        least |= dict.fromkeys(("epochs", "halve_every", "heads", "width", "min_triplets"), 1)
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not value >= least.get(name, 0):
                raise InputError(f"{name} must be at least {least.get(name, 0)}, not {value}.")
        if self.width % self.heads or self.width % 8 or self.dropout >= 1:
            raise InputError("width must be a multiple of heads and of 8, and dropout below 1.")
        if not (self.relation_loss or self.object_loss or self.auxiliary_loss):
            raise InputError("All three losses are switched off.")


_SMALL = Recipe(
    language="sentence-transformers/all-MiniLM-L6-v2", cnn="resnet50.a1_in1k", width=256, heads=4,
    layers=2, temperature=1.0, held_out=300, batch=96, epochs=12, new_rate=5e-4, halve_every=4,
    dropout=0.1,
)  # fmt: skip

PRESETS = {
    "small": _SMALL,
    "small-search": replace(_SMALL, stage="search", temperature=0.1, epochs=8),
    "imagenet": Recipe(
        stage="imagenet", pretrained=False, batch=200, epochs=90, rate=0.01, halve_every=20,
        weight_decay=1e-4, dropout=0.1,
    ),
    "grounded-4": Recipe(layers=4),
    "grounded-8": Recipe(),
    "grounded-12": Recipe(layers=12),
    "relations": Recipe(
        stage="relations", layers=2, temperature=1.0, epochs=150, rate=1e-5, dropout=0.1
    ),
    "search": Recipe(stage="search"),
}  # fmt: skip
