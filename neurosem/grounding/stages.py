"""Each stage's losses on a batch, and its scores on held-out pictures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from neurosem.core.batches import Progress
from neurosem.grounding.corpora import Example
from neurosem.grounding.frozen import Frozen
from neurosem.grounding.losses import nt_xent, object_loss, relation_loss, top, triplet
from neurosem.grounding.matchmap import similarity
from neurosem.grounding.model import TwoStream
from neurosem.grounding.processes import gather
from neurosem.grounding.visual import pixels

type Batch = Sequence[Example]


class Stage(nn.Module):
    """``forward`` takes the whole batch, this process's share, and chance that all processes share."""

    def __init__(self, model: TwoStream) -> None:
        super().__init__()
        self.model, self.recipe, device = model, model.recipe, model.device
        self.maps = Frozen[Path](
            lambda paths: model.visual.maps(pixels(paths, self.recipe.size)),
            8 if device.type == "cpu" else 128,
            device,
        )
        self.texts = Frozen[str](lambda texts: model.language.frozen(texts), 128, device)

    def prepare(self, examples: Batch, progress: Progress) -> None:
        """Run the frozen layers. Pictures go first, since they save the most for their size."""
        paths, texts = (
            [each.path for each in examples],
            [t for each in examples for t in each.texts],
        )
        room = self.maps.keep(paths, self.recipe.cache, progress, "Frozen CNN")
        self.texts.keep(texts, room, progress, "Frozen language layers")

    def score(self, examples: Batch) -> dict[str, float]:
        raise NotImplementedError

    def _batches[T](self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        return (items[i : i + self.recipe.batch] for i in range(0, len(items), self.recipe.batch))

    def _maps(self, batch: Batch) -> list[Tensor]:
        return self.maps([each.path for each in batch])

    def _classes(self, batch: Batch) -> Tensor:
        return torch.tensor(
            [kind for each in batch for kind in each.classes], device=self.model.device
        )


class Classes(Stage):
    """Stage 1: the visual stream alone, on random crops."""

    def prepare(self, examples: Batch, progress: Progress) -> None:
        """Nothing is frozen."""

    def forward(self, batch: Batch, own: slice, rng: np.random.Generator) -> dict[str, Tensor]:
        seeds = rng.integers(2**32, size=(len(batch), 1)).tolist()
        crops = pixels([each.path for each in batch[own]], self.recipe.size, seeds[own])
        return {
            "class_loss": cross_entropy(gather(self.model.classify(crops)), self._classes(batch))
        }

    def score(self, examples: Batch) -> dict[str, float]:
        paths = self._batches([each.path for each in examples])
        logits = torch.cat([self.model.classify(pixels(some, self.recipe.size)) for some in paths])
        return top("top", logits, one_hot(self._classes(examples), logits.shape[1]).bool())


class Captions(Stage):
    """Stage 2: pictures against captions, by the match-map."""

    def forward(self, batch: Batch, own: slice, rng: np.random.Generator) -> dict[str, Tensor]:
        recipe, count = self.recipe, len(batch)
        texts = [
            each.texts[0 if recipe.one_caption else int(rng.integers(len(each.texts)))]
            for each in batch
        ]
        words = [gather(each) for each in self._words(texts[own])]
        scores = gather(self._compare(self._places(batch[own]), *words))
        if recipe.loss == "nt-xent":
            return {"nt_xent_loss": nt_xent(scores, recipe.temperature)}
        others = (np.arange(count) + rng.integers(1, count, (2, count))) % count
        return {
            "triplet_loss": triplet(
                scores, recipe.margin, torch.as_tensor(others, device=scores.device)
            )
        }

    def score(self, examples: Batch) -> dict[str, float]:
        places = torch.cat([self._places(some).float() for some in self._batches(examples)])
        texts = self._batches([text for each in examples for text in each.texts])
        scores = torch.cat(
            [self._compare(places, *self._words(some)) for some in texts], dim=1
        ).cpu()
        owner = torch.repeat_interleave(torch.tensor([len(each.texts) for each in examples]))
        right = torch.arange(len(examples))[:, None] == owner
        return top("text_to_image_recall_at", scores.T, right.T) | top(
            "image_to_text_recall_at", scores, right
        )

    def _places(self, batch: Batch) -> Tensor:
        return self.model.places(self._maps(batch))

    def _words(self, texts: Sequence[str]) -> tuple[Tensor, ...]:
        words, counts = self.model.words(self.texts(texts))
        return words.float(), counts

    def _compare(self, places: Tensor, *words: Tensor) -> Tensor:
        return similarity(places, *words)


class Search(Captions):
    """The heads of section 5.2.6: the same contrast, by the cosine of two pooled vectors."""

    def _places(self, batch: Batch) -> Tensor:
        return self.model.picture_vectors(self._maps(batch))

    def _words(self, texts: Sequence[str]) -> tuple[Tensor, ...]:
        return (self.model.text_vectors(self.texts(texts)),)

    def _compare(self, places: Tensor, *words: Tensor) -> Tensor:
        with torch.autocast(places.device.type, enabled=False):
            return places @ words[0].T


class Scenes(Stage):
    """Stage 3: relations between the objects of a picture."""

    def forward(self, batch: Batch, own: slice, rng: np.random.Generator) -> dict[str, Tensor]:
        (scores, logits), recipe = map(gather, self._predict(batch[own])), self.recipe
        relations = self._relations(batch)
        losses = {
            "relation_loss": relation_loss(scores, relations, recipe.temperature),
            "object_loss": object_loss(scores, relations, recipe.temperature),
            "auxiliary_loss": cross_entropy(logits, self._classes(batch)),
        }
        return {
            name: loss if getattr(recipe, name) else loss.detach() for name, loss in losses.items()
        }

    def score(self, examples: Batch) -> dict[str, float]:
        scores, logits = map(
            torch.cat, zip(*map(self._predict, self._batches(examples)), strict=True)
        )
        relations = self._relations(examples)
        return top("relation_top", scores, one_hot(relations, scores.shape[1]).bool()) | {
            "object_accuracy": (logits.argmax(1) == self._classes(examples)).double().mean().item(),
            "commonest_relation": relations.bincount().max().item() / len(relations),
        }

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        counts, texts = (
            [len(each.texts) for each in batch],
            [t for each in batch for t in each.texts],
        )
        objects = self.model.objects(self._maps(batch), self.texts(texts), counts)
        firsts = np.cumsum([0, *counts]).tolist()
        pairs = [
            (first + s, first + o)
            for each, first in zip(batch, firsts, strict=False)
            for s, _, o in each.triplets
        ]
        head = self.model.relations
        return head(objects, torch.tensor(pairs, device=objects.device)), head.classifier(
            objects
        ).float()

    def _relations(self, batch: Batch) -> Tensor:
        return torch.tensor(
            [r for each in batch for _, r, _ in each.triplets], device=self.model.device
        )


STAGES = {"imagenet": Classes, "captions": Captions, "relations": Scenes, "search": Search}
