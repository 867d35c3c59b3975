"""Search pictures by a picture, a text or a mix of the two (thesis 5.2.6)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurosem.core.batches import Progress, silent
from neurosem.data.errors import InputError
from neurosem.features.cache import cached
from neurosem.features.embedding import Vectors
from neurosem.grounding.grounded import Grounded, load_grounded
from neurosem.grounding.saving import MODEL
from neurosem.io.files import File, fingerprint
from neurosem.io.media import list_pictures


@dataclass(frozen=True, eq=False)
class PictureIndex:
    """Pictures and their unit vectors."""

    model: Grounded
    paths: list[Path]
    vectors: Vectors

    def search(
        self,
        text: str | None = None,
        picture: File | None = None,
        mix: float = 0.5,
        count: int = 10,
    ) -> pd.DataFrame:
        """The nearest pictures' ``path`` and ``cosine``. With both queries, ``mix`` is the text's share."""
        if not (text or picture) or not 0 <= mix <= 1:
            raise InputError("Give a text, a picture or both, and a mix from 0 to 1.")
        share = mix if text and picture else float(bool(text))
        query = share * self.model.embed_texts([text])[0] if text else 0
        query = query + ((1 - share) * self.model.embed_pictures([picture])[0] if picture else 0)
        table = pd.DataFrame(
            {"path": self.paths, "cosine": self.vectors @ (query / np.linalg.norm(query))}
        )
        return table.nlargest(count, "cosine").reset_index(drop=True)


def index_pictures(
    model: File | Grounded, folder: File, progress: Progress = silent
) -> PictureIndex:
    """Embed the pictures in and below a folder, with a model of the search or the captions stage."""
    own, root = (
        model if isinstance(model, Grounded) else load_grounded(model),
        Path(folder).expanduser(),
    )
    paths = [path for each in sorted(root.glob("**/")) for path in list_pictures(each)]
    if not paths:
        raise InputError(f"{root} has no pictures.")
    key = fingerprint(own.folder / MODEL), [fingerprint(path) for path in paths]
    return PictureIndex(
        own, paths, cached(lambda: own.embed_pictures(paths, progress), "index", key)
    )
