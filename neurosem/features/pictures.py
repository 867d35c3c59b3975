"""Vectors of pictures from timm and torchvision models, and of words through their pictures."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from neurosem.core.inference import single_threaded_workers
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.cache import cached, digest
from neurosem.features.embedding import Embedding, Vectors, as_items, described
from neurosem.features.hub import Checkpoint, loading
from neurosem.features.static import MemoryTable, StaticVectors, spellings
from neurosem.io.files import fingerprint, reading
from neurosem.io.media import list_pictures, read_picture

type Pooling = Literal["mean", "none"]
type Network = tuple[Any, Callable[[Any], Tensor]]  # a model, and its own preprocessing

SHORT_NAMES = {
    "vgg16": "vgg16.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "densenet121": "densenet121.tv_in1k",
}
_MOST_WORKERS = 16
_CPU_BATCH, _GPU_BATCH = 2, 32  # on the CPU, larger batches leave the cache


def load_timm(
    name: str,
    layer: str | None = None,
    pooling: Pooling | None = None,
    folder: Path | None = None,
    weights: Path | None = None,
    revision: str | None = None,
    device: str = "auto",
) -> Embedding:
    """A timm model, with the hub's weights or those in a file."""
    full = SHORT_NAMES.get(name.lower(), name)
    checkpoint = None if weights else Checkpoint.find(_repository(full), revision)

    def network() -> Network:
        import timm
        from timm.data.config import resolve_model_data_config
        from timm.data.transforms_factory import create_transform

        with loading(name):
            place = f"hf-hub:{checkpoint.name}@{checkpoint.revision}" if checkpoint else full
            model = timm.create_model(place, pretrained=weights is None)
        return _with_weights(model, weights), create_transform(**resolve_model_data_config(model))

    version = checkpoint.fingerprint if checkpoint else fingerprint(weights or Path())
    description = described(
        f"image:{name}",
        layer=layer,
        pooling=pooling,
        weights=_text(weights),
        revision=checkpoint and checkpoint.revision,
    )
    return _with_folder(
        PictureModel(network, description, digest(full, version), pick_device(device)), folder
    )


def load_torchvision(
    name: str,
    layer: str | None = None,
    pooling: Pooling | None = None,
    folder: Path | None = None,
    weights: Path | None = None,
    device: str = "auto",
) -> Embedding:
    """A torchvision classifier, with its default weights or those in a file."""
    from torchvision import models

    if name not in models.list_models(models):
        raise InputError(
            f"torchvision has no classifier {name!r}. See torchvision.models.list_models()."
        )
    default = models.get_model_weights(name).DEFAULT

    def network() -> Network:
        with loading(f"torchvision:{name}"):
            model = models.get_model(name, weights=None if weights else default)
        return _with_weights(model, weights), default.transforms()

    version = fingerprint(weights) if weights else default.url
    description = described(
        f"torchvision:{name}", layer=layer, pooling=pooling, weights=_text(weights)
    )
    return _with_folder(
        PictureModel(
            network, description, digest("torchvision", name, version), pick_device(device)
        ),
        folder,
    )


def _repository(name: str) -> str:
    """The hub repository of a timm model, which has a default set of weights if none is named."""
    if "/" in name or "." in name:
        return name if "/" in name else f"timm/{name}"
    from timm.models import get_pretrained_cfg

    settings = get_pretrained_cfg(name)
    if settings is None or not settings.hf_hub_id:
        raise InputError(
            f"timm has no pretrained model {name!r}. See timm.list_pretrained(), or use one of "
            f"{', '.join(SHORT_NAMES)}."
        )
    return settings.hf_hub_id


def _text(path: Path | None) -> str | None:
    return str(path.expanduser().absolute()) if path else None


def _with_weights(model: nn.Module, path: Path | None) -> nn.Module:
    if path is not None:
        from safetensors.torch import load_file

        with reading(path, "this model's weights"):
            model.load_state_dict(
                load_file(path)
                if path.suffix == ".safetensors"
                else torch.load(path, "cpu", weights_only=True)
            )
    return model


class _Reached(Exception):
    """Ends a forward pass at the wanted layer, and carries that layer's output."""


def _reach(output: object) -> None:
    raise _Reached(output)


@dataclass
class PictureModel(Embedding):
    """Picture files to a layer's output, by default the last before the classifier, averaged over places."""

    load: Callable[[], Network]
    described_as: Mapping[str, Any]
    version: str
    device: torch.device

    @property
    def description(self) -> Mapping[str, Any]:
        return self.described_as

    @property
    def fingerprint(self) -> str:
        return self.version

    def embed(self, items: Sequence[str]) -> Vectors:
        hashes = [fingerprint(Path(item)) for item in as_items(items)]
        if not hashes:
            raise InputError("Give at least one picture.")
        files = dict(sorted(zip(hashes, map(Path, items), strict=True)))
        settings = [self.description.get(key) for key in ("layer", "pooling")]
        vectors = cached(
            lambda: self._run(list(files.values())), "pictures", self.version, settings, list(files)
        )
        return vectors[np.searchsorted(list(files), hashes)]

    @cached_property
    def _network(self) -> Network:
        model, preprocess = self.load()
        return model.eval().to(self.device, memory_format=torch.channels_last), preprocess

    def _run(self, paths: Sequence[Path]) -> Vectors:
        """Each thread decodes a batch and then runs it, so one decodes while another computes."""
        (model, preprocess), size = (
            self._network,
            _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH,
        )

        @torch.inference_mode()
        def vectors(start: int) -> Tensor:
            batch = torch.stack(
                [preprocess(read_picture(path)) for path in paths[start : start + size]]
            )
            return self._pool(
                self._output(batch.to(self.device, memory_format=torch.channels_last))
            ).cpu()

        with self._tap(model), single_threaded_workers(_MOST_WORKERS) as pool:
            return torch.cat(list(pool.map(vectors, range(0, len(paths), size)))).numpy()

    def _tap(self, model: nn.Module) -> AbstractContextManager[object]:
        """End forward passes at the wanted layer, before an in-place activation can change it."""
        layers, name = dict(model.named_modules()), self.description.get("layer")
        if name is None and hasattr(model, "forward_features"):
            return nullcontext()
        if name is None and "avgpool" not in layers:
            return list(model.children())[-1].register_forward_pre_hook(
                lambda _, inputs: _reach(inputs[0])
            )
        if name is not None and name not in layers:
            some = ", ".join(list(layers)[1:60])
            raise InputError(f"{self.description['source']} has no layer {name!r}. It has: {some}.")
        return layers[name or "avgpool"].register_forward_hook(lambda _, __, output: _reach(output))

    def _output(self, batch: Tensor) -> Tensor:
        model, name = self._network[0], self.description.get("layer")
        if name is None and hasattr(model, "forward_features"):
            return model.forward_features(batch)
        try:
            model(batch)
        except _Reached as reached:
            if isinstance(reached.args[0], Tensor):
                return reached.args[0]
        raise InputError(
            f"The layer {name!r} gives no array of its own. Name one inside or around it."
        )

    def _pool(self, output: Tensor) -> Tensor:
        if output.ndim == 2 or self.description.get("pooling") == "none":
            return output.flatten(1)
        channels_last = output.ndim == 3 or output.shape[1] == output.shape[2] != output.shape[3]
        return output.flatten(1, -2).mean(1) if channels_last else output.mean((2, 3))


def _with_folder(model: PictureModel, folder: Path | None) -> Embedding:
    return model if folder is None else PicturedWords(model, folder.expanduser().absolute())


class PicturedWords(Embedding):
    """A word's vector is the mean over its folder of pictures, as in Mei et al."""

    def __init__(self, model: PictureModel, root: Path) -> None:
        self._model, self._root = model, root
        self._pictures: dict[str, list[Path]] = {}
        for folder in sorted(root.glob("**/[!.]*/")):
            if pictures := list_pictures(folder):
                if folder.name.lower() in self._pictures:
                    raise InputError(f"{root} has two folders of pictures for {folder.name!r}.")
                self._pictures[folder.name.lower()] = pictures
        if not self._pictures:
            raise InputError(f"{root} needs a folder of pictures for each word, named after it.")

    @property
    def description(self) -> Mapping[str, Any]:
        return {**self._model.description, "folder": str(self._root)}

    @property
    def fingerprint(self) -> str:
        return digest(
            self._model.fingerprint,
            {word: sorted(map(fingerprint, paths)) for word, paths in self._pictures.items()},
        )

    def known(self, items: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([bool(spellings(item, self._pictures)) for item in as_items(items)], bool)

    def embed(self, items: Sequence[str]) -> Vectors:
        words = sorted(
            {word for item in as_items(items) for word in spellings(item, self._pictures)}
            or list(self._pictures)[:1]
        )
        vectors = self._model.embed([str(path) for word in words for path in self._pictures[word]])
        ends = np.cumsum([len(self._pictures[word]) for word in words])
        means = [each.mean(axis=0) for each in np.split(vectors, ends[:-1])]
        return StaticVectors(lambda: MemoryTable(words, means), self.description, str).embed(items)
