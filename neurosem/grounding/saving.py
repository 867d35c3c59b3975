"""Checkpoints, the finished model and its Hugging Face export. Nothing is a pickle."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from neurosem.data.errors import InputError
from neurosem.features.hub import quiet
from neurosem.grounding.model import TwoStream
from neurosem.grounding.recipe import ARCHITECTURE, Recipe
from neurosem.io.files import drafting, reading, replacing

FORMAT_VERSION = 1
CHECKPOINT, MODEL, EXPORT = "checkpoint.safetensors", "two_stream.safetensors", "export"

_CARD = """---
base_model: {base}
library_name: transformers
pipeline_tag: feature-extraction
---

# A visually grounded language model

`{base}`, grounded in pictures by neurosem, by the method of chapter 4 of Zhang's thesis. It is the
language stream alone, and needs no picture. It keeps its base model's licence and biases, and takes on
those of its training pictures. Use it with transformers, or in neurosem as `hf:THIS_FOLDER`.

## Scores on held-out pictures

```json
{metrics}
```

## Settings of the last stage

```json
{recipe}
```
"""


def write(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    """Tensors with plain data about them, all or nothing."""
    with replacing(path) as draft:
        header = {"neurosem": json.dumps({"version": FORMAT_VERSION, **about})}
        save_file(
            {name: each.detach().cpu().contiguous() for name, each in tensors.items()},
            draft,
            header,
        )


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `write` stored."""
    with reading(path, "a model that neurosem trained"), safe_open(path, "pt") as file:
        about, names = json.loads(file.metadata()["neurosem"]), file.keys()
        if about["version"] > FORMAT_VERSION:
            raise InputError(f"{path} is from a later neurosem. Upgrade to read it.")
        return {name: file.get_tensor(name) for name in names}, about


def save_model(model: TwoStream, folder: Path, metrics: Mapping[str, Any]) -> None:
    """Write the language stream as an ordinary Hugging Face folder, and the rest beside it."""
    recipe = asdict(model.recipe)
    if hasattr(model, "language"):
        with drafting(folder) as draft, quiet():
            model.language.bert.save_pretrained(draft / EXPORT)
            model.language.tokenizer.save_pretrained(draft / EXPORT)
            shown = {"metrics": metrics, "recipe": recipe | {"start": bool(recipe["start"])}}
            card = _CARD.format(
                base=model.base, **{k: json.dumps(v, indent=1) for k, v in shown.items()}
            )
            (draft / EXPORT / "README.md").write_text(card, "utf-8")
            if (folder / EXPORT).exists():
                shutil.move(folder / EXPORT, draft / "earlier")
            (draft / EXPORT).rename(folder / EXPORT)
    rest = {
        name: each for name, each in model.state_dict().items() if not name.startswith("language.")
    }
    write(folder / MODEL, rest, {"recipe": recipe, "labels": model.labels, "base": model.base})


def open_model(folder: Path, device: torch.device) -> TwoStream:
    """The whole model of a finished run."""
    weights, about = read(folder / MODEL)
    model = TwoStream(
        Recipe(**about["recipe"]), about["labels"], str(folder / EXPORT), about["base"], False
    )
    model.load_state_dict(model.state_dict() | weights)
    return model.to(device).eval()


def new_model(recipe: Recipe, labels: dict[str, list[str]]) -> TwoStream:
    """A stage's model, with the architecture and the weights of the one that it starts from."""
    if not recipe.start:
        return TwoStream(recipe, labels, recipe.language, recipe.language, True)
    weights, about = read(Path(recipe.start) / MODEL)
    recipe, before = (
        replace(recipe, **{key: about["recipe"][key] for key in ARCHITECTURE}),
        about["recipe"]["stage"],
    )
    language, base = f"{recipe.start}/{EXPORT}", about["base"]
    if before == "imagenet":
        language = base = recipe.language
    model = TwoStream(recipe, labels, language, base, False)
    kept = ["visual"]
    if recipe.stage == "search" or (before, about["labels"]) == (recipe.stage, labels):
        kept += ["key", "query", "relations", "search", "classifier"]
    model.load_state_dict(
        {n: w for n, w in weights.items() if n.partition(".")[0] in kept}, strict=False
    )
    return model
