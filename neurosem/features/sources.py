"""From the name of a feature source to its embedding or band."""

import os
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import ValidationError, validate_call

from neurosem.data.errors import InputError
from neurosem.data.events import Events
from neurosem.features.bands import Band, Pictures, Sounds, Words
from neurosem.features.baselines import BASELINES, Column
from neurosem.features.embedding import Embedding
from neurosem.features.rows import ARRAY_ENDINGS, Rows
from neurosem.features.saved import SAVED_ENDING, SavedBand
from neurosem.features.spelling import parse_source
from neurosem.features.static import StaticVectors, load_vectors

# Imported on first use, since their libraries take seconds to load.
_LOADERS = {
    "hf": ("transformer", "load_transformer"),
    "surprisal": ("transformer", "load_surprisal"),
    "gensim": ("gensim_vectors", "download_vectors"),
    "image": ("pictures", "load_timm"),
    "torchvision": ("pictures", "load_torchvision"),
    "sound": ("sound", "load_sound"),
    "speech": ("speech", "load_speech"),
}


def load_embedding(source: Any, **options: Any) -> Embedding:
    """Load an embedding.

    Parameters
    ----------
    source : path, str, KeyedVectors, DataFrame or dict
        A file of word vectors; ``hf:NAME``, ``surprisal:NAME``, ``gensim:NAME``, ``image:NAME``,
        ``torchvision:NAME``, ``sound:NAME`` or ``speech:NAME``; or vectors by word, in memory.
    **options
        Such as ``layer=6``, ``context=64`` or ``recipe="thesis"``. The manual's page on features
        lists each source's. They may also follow the source, as in ``"hf:gpt2,layer=6"``.
    """
    if not isinstance(source, str | os.PathLike):
        return StaticVectors.of(source, **options)
    options = parse_source(os.fspath(source)) | options
    name = options.pop("source")
    kind, _, rest = name.partition(":")
    if kind in _LOADERS:
        module, function = _LOADERS[kind]
        return _call(
            getattr(import_module(f"neurosem.features.{module}"), function), rest, name, options
        )
    if name.endswith(SAVED_ENDING):
        return load_embedding(**SavedBand(Path(name)).description)
    if not (Path(name).suffix or Path(name).expanduser().exists()):
        kinds = [*BASELINES, *(f"{each}:NAME" for each in ("column", *_LOADERS))]
        close = get_close_matches(Path(name).name, BASELINES, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(
            f"The features {name!r} are neither a file nor one of {', '.join(kinds)}.{hint}"
        )
    return _call(load_vectors, name, name, options)


def _call(
    loader: Callable[..., Embedding], first: str, source: str, options: Mapping[str, Any]
) -> Embedding:
    """Call a loader once the options fit its signature."""
    allowed = list(signature(loader).parameters)[1:]
    for key in options:
        if key not in allowed:
            raise InputError(
                f"{source} has no option {key!r}. It has: {', '.join(allowed) or 'none'}."
            )
    try:
        return validate_call(loader)(first, **options)
    except ValidationError as error:
        problem = error.errors()[-1]
        key = str(problem["loc"][0]) if problem["loc"][0] in options else "name"
        raise InputError(f"{source}: {key} is {problem['input']!r}. {problem['msg']}.") from None


def column_of(description: Mapping[str, Any]) -> str:
    """The events column that a source needs, without loading it."""
    source = description["source"]
    kind, _, rest = source.partition(":")
    if source in BASELINES:
        return BASELINES[source].column
    if kind == "column":
        return rest
    if source.endswith(SAVED_ENDING):
        return SavedBand(Path(source)).column
    of_files = kind in ("image", "torchvision", "sound", "speech") and "folder" not in description
    return "stim_file" if of_files else "word"


def load_band(description: Mapping[str, Any], events: Sequence[Events] = ()) -> Band:
    """The band that ``{"source": ..., **options}`` describes. ``events`` give a column its levels."""
    options = {key: value for key, value in description.items() if key != "pca"}
    source = options.pop("source")
    kind, _, rest = source.partition(":")
    if kind == "column" and set(options) == {"levels"}:
        return Column(rest, options["levels"])
    if source in BASELINES or kind == "column" or source.endswith(SAVED_ENDING):
        if options:
            raise InputError(f"{source} has no option {next(iter(options))!r}.")
        if kind == "column":
            return Column.of(rest, events)
        return BASELINES.get(source) or SavedBand(Path(source))
    if source.endswith(ARRAY_ENDINGS):
        if unknown := set(options) - {"key", "layer"}:
            raise InputError(f"{source} has no option {unknown.pop()!r}. It has: key, layer.")
        return Rows(source, **options)
    embedding: Any = load_embedding(source, **options)
    if kind in ("sound", "speech"):
        return Sounds(embedding)
    return Words(embedding) if column_of(description) == "word" else Pictures(embedding)
