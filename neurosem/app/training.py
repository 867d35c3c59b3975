"""From a preset or a TOML file to a trained model and its learning curves."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from neurosem.core.batches import Progress, silent
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.grounding.recipe import PRESETS, Recipe
from neurosem.grounding.trainer import fit
from neurosem.io.files import read_text, reading
from neurosem.viz.training import plot_training

type RecipeSource = str | os.PathLike[str] | Mapping[str, Any]


def train(
    recipe: RecipeSource,
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    progress: Progress = silent,
    **settings: Any,
) -> dict[str, Any]:
    """Train one stage of the two-stream model, or resume it, and return its metrics.

    Parameters
    ----------
    recipe : name, path or dict
        A preset such as ``"small"``, or settings, whose key ``preset`` says what they change.
    data : the folder of ImageNet, COCO or Visual Genome, as the stage needs.
    out : gets ``export`` (the language model), the whole model, ``metrics.json`` and ``curves.png``.
    **settings : keys that replace the recipe's, such as ``epochs=5`` or ``start=FOLDER``.
    """
    folder = Path(out).expanduser()
    metrics = fit(load_recipe(recipe, **settings), Path(data).expanduser(), folder, progress)
    if metrics:
        plot_training([folder], folder / "curves.png")
    return metrics or {}


def load_recipe(source: RecipeSource, **settings: Any) -> Recipe:
    """A checked recipe, whose folders are absolute."""
    if isinstance(source, Mapping) or str(source) in PRESETS:
        given = _anchored(
            source if isinstance(source, Mapping) else {"preset": str(source)}, Path()
        )
    elif (path := Path(source).expanduser()).suffix or path.exists():
        with reading(path, "TOML"):
            given = _anchored(tomllib.loads(read_text(path)), path.parent)
    else:
        given = {"preset": str(source)}
    given |= _anchored(settings, Path())
    stage = given.get("stage", "captions")
    name = str(given.pop("preset", stage if stage in list(PRESETS) else "grounded-8"))
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. There are: {', '.join(PRESETS)}.")
    known = asdict(PRESETS[name])
    for key in given.keys() - known.keys():
        raise InputError(
            f"There is no setting {key!r}. The nearest is {get_close_matches(key, known, 1, 0)[0]!r}."
        )
    try:
        recipe = TypeAdapter(Recipe).validate_python(known | given)
        pick_device(recipe.device)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{first['loc'][0]} is {first['input']!r}: {cause}." if first["loc"] else cause
        ) from None
    except ValueError as error:
        raise InputError(str(error)) from None
    return recipe


def _anchored(settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
    folders = {
        key: base / Path(str(settings[key])).expanduser()
        for key in ("start", "language")
        if settings.get(key)
    }
    return {
        **settings,
        **{k: str(p.resolve()) for k, p in folders.items() if k == "start" or p.is_dir()},
    }
