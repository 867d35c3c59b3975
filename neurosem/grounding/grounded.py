"""A trained two-stream model, on picture files and plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from neurosem.core.batches import Progress, silent
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.grounding.model import TwoStream
from neurosem.grounding.saving import open_model
from neurosem.grounding.visual import pixels
from neurosem.io.files import File

_BATCH = 16


@dataclass(frozen=True)
class Grounded:
    """What `load_grounded` gives. ``network`` is the torch module."""

    network: TwoStream
    folder: Path

    @torch.inference_mode()
    def match_map(self, picture: File, caption: str) -> tuple[list[str], NDArray[np.float32]]:
        """The caption's tokens, and equation 4.14's map for each: (tokens, rows, columns)."""
        model = self.of_stage("captions")
        [ids], side = model.language.ids([caption]), model.visual.side
        maps = (
            model.words(model.language.frozen([caption]))[0]
            @ model.places(self._maps([picture]))[0].T
        )
        tokens = model.language.tokenizer.convert_ids_to_tokens(ids[1:-1])
        return tokens, maps.reshape(-1, side, side).cpu().numpy()

    @torch.inference_mode()
    def relations(self, picture: File, objects: Sequence[str]) -> pd.DataFrame:
        """Each relation's score (columns) for each ordered pair of object descriptions (rows)."""
        model = self.of_stage("relations")
        if isinstance(objects, str) or len(set(objects)) < max(2, len(objects)):
            raise InputError("Give a list of two or more different descriptions of objects.")
        found = model.objects(self._maps([picture]), model.language.frozen(objects), [len(objects)])
        pairs = torch.tensor(list(permutations(range(len(objects)), 2)), device=model.device)
        index = pd.MultiIndex.from_tuples(
            list(permutations(objects, 2)), names=["subject", "object"]
        )
        return pd.DataFrame(
            model.relations(found, pairs).cpu().numpy(), index, model.labels["relations"]
        )

    @torch.inference_mode()
    def embed_pictures(
        self, pictures: Sequence[File], progress: Progress = silent
    ) -> NDArray[np.float32]:
        """Unit vectors (pictures, width) in the space of `embed_texts`."""
        model = self.of_stage("search", "captions")
        starts = progress(range(0, len(pictures), _BATCH), "Pictures")
        return torch.cat(
            [model.picture_vectors(self._maps(pictures[i : i + _BATCH])).cpu() for i in starts]
        ).numpy()

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors (texts, width) in the space of `embed_pictures`."""
        model = self.of_stage("search", "captions")
        return model.text_vectors(model.language.frozen(texts)).cpu().numpy()

    def of_stage(self, *stages: str) -> TwoStream:
        """The network, if it has the heads of one of these stages."""
        if (stage := self.network.recipe.stage) not in stages:
            raise InputError(
                f"{self.folder} is of the stage {stage}, and this needs {' or '.join(stages)}."
            )
        return self.network

    def _maps(self, pictures: Sequence[File]) -> list[Tensor]:
        paths = [Path(each).expanduser() for each in pictures]
        return list(self.network.visual.maps(pixels(paths, self.network.recipe.size)))


def load_grounded(folder: File, device: str = "auto") -> Grounded:
    """The whole model that `train` left in a folder."""
    path = Path(folder).expanduser().absolute()
    return Grounded(open_model(path, pick_device(device)), path)
