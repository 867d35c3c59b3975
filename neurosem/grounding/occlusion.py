"""How a classifier's confidence falls when a grey square hides part of a picture (thesis 4.3.1)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from neurosem.core.batches import Progress, silent
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.hub import loading
from neurosem.grounding.grounded import load_grounded
from neurosem.grounding.visual import pixels, standardised
from neurosem.io.files import File

type Classifier = tuple[Callable[[Tensor], Tensor], list[str], int]  # with its classes and its size


@dataclass(frozen=True, eq=False)
class Occlusion:
    """By model, as (pictures, rows, columns) of the square's place.

    Attributes
    ----------
    probability : of the right class.
    correct : whether that class comes first.
    """

    pictures: Sequence[Path]
    classes: Sequence[str]
    probability: Mapping[str, NDArray[np.float32]]
    correct: Mapping[str, NDArray[np.bool_]]


@torch.inference_mode()
def occlusion(
    models: Mapping[str, File],
    pictures: Sequence[File],
    classes: Sequence[str],
    *,
    window: int = 32,
    stride: int = 8,
    device: str = "auto",
    progress: Progress = silent,
) -> Occlusion:
    """Slide a grey square over each picture. The defaults give the thesis's 24 x 24 trials.

    Parameters
    ----------
    models : by name, each the folder of an ImageNet stage or a timm classifier such as ``"vgg16"``.
    pictures, classes : files, and the right class of each, such as ``"n02391049"``.
    """
    paths, probability, correct = [Path(each) for each in pictures], {}, {}
    size = 224  # of the pictures while they are covered
    for name, source in models.items():
        classify, known, own_size = _classifier(source, device)
        if len(classes) != len(paths) or not set(classes) <= set(known):
            raise InputError(f"Give each picture one of {name}'s classes, such as {known[0]!r}.")
        if not (0 < window < size and stride > 0):
            raise InputError(
                f"window must be below the picture's {size} pixels, and stride above 0."
            )
        corners = torch.arange(0, size - window, stride)[:, None]
        covers = (torch.arange(size) >= corners) & (torch.arange(size) < corners + window)
        chances, firsts = np.empty((2, len(paths), len(corners), len(corners)), np.float32)
        for index in progress(range(len(paths)), f"Occluding for {name}"):
            picture, right = pixels([paths[index]], size), known.index(classes[index])
            for row, band in enumerate(covers):
                hidden = torch.where((band[:, None] & covers[:, None])[:, None], 128, picture)
                logits = classify(interpolate(hidden.float(), own_size, mode="area")).cpu()
                chances[index, row], firsts[index, row] = (
                    logits.softmax(1)[:, right],
                    logits.argmax(1) == right,
                )
        probability[name], correct[name] = chances, firsts > 0
    return Occlusion(paths, list(classes), probability, correct)


def _classifier(source: File, device: str) -> Classifier:
    if Path(source).expanduser().is_dir():
        model = load_grounded(source, device).of_stage("imagenet")
        return model.classify, model.labels["classes"], model.recipe.size
    with loading(str(source)):
        network = timm.create_model(str(source), pretrained=True).eval().to(pick_device(device))
    synsets = timm.data.ImageNetInfo().label_names()  # type: ignore[attr-defined]
    return lambda pictures: network(standardised(pictures, network)), synsets, 224
