"""The two streams, and the heads that each stage puts on them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from neurosem.grounding.language import LanguageStream, filled, mean_by_text
from neurosem.grounding.recipe import Recipe
from neurosem.grounding.visual import VisualStream, attend

CROSS_HEADS, SUBSPACE = 8, 32


def _two_layers(width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))


class Relations(nn.Module):
    """Cross-modal attention's values, the bilinear operators and the object classifier."""

    def __init__(self, width: int, classes: int, relations: int) -> None:
        super().__init__()
        self.value, self.subspace = nn.Linear(width, width), nn.Linear(width, SUBSPACE)
        self.operators = nn.Parameter(torch.randn(relations, SUBSPACE, SUBSPACE) / SUBSPACE)
        self.classifier = _two_layers(width, classes)

    def forward(self, objects: Tensor, pairs: Tensor) -> Tensor:
        """Equation 4.21 for (pairs, 2) rows of ``objects``, with operators of unit norm."""
        subject, other = self.subspace(objects)[pairs].unbind(1)
        outer = (subject[:, :, None] * other[:, None]).flatten(1)
        return (outer @ normalize(self.operators.flatten(1)).T).float()


class TwoStream(nn.Module):
    """One stage's model.

    ``key`` and ``query`` project the streams into their shared space: they are the linear heads of
    Figure 4.1, and then the cross-modal attention's keys and queries.

    Attributes
    ----------
    labels : the ``classes`` and ``relations`` that the stage tells apart, if it does.
    base : the name of the language model before any grounding.
    """

    def __init__(
        self, recipe: Recipe, labels: dict[str, list[str]], language: str, base: str, fresh: bool
    ) -> None:
        super().__init__()
        self.recipe, self.labels, self.base, width = recipe, labels, base, recipe.width
        self.visual = VisualStream(recipe, fresh and recipe.pretrained)
        if recipe.stage == "imagenet":
            self.classifier = nn.Linear(width, len(labels["classes"]))
            return
        self.visual.cnn.requires_grad_(False)
        self.language = LanguageStream(language, recipe)
        self.key, self.query = nn.Linear(width, width), nn.Linear(self.language.width, width)
        if recipe.stage == "captions":  # unnormalised products would start with saturated logits
            for each in (*self.key.parameters(), *self.query.parameters()):
                each.data *= min(1, recipe.temperature) ** 0.5 / 4
        elif recipe.stage == "relations":
            self.relations = Relations(width, len(labels["classes"]), len(labels["relations"]))
        else:
            self.requires_grad_(False)
            self.search = nn.ModuleList([_two_layers(width, width) for _ in range(2)])

    @property
    def device(self) -> torch.device:
        return self.visual.positions.device

    def train(self, mode: bool = True) -> "TwoStream":
        """Frozen parts keep their batch statistics, and have no dropout."""
        super().train(mode and self.recipe.stage != "search")
        self.visual.cnn.train(mode and self.recipe.stage == "imagenet")
        return self

    def classify(self, pictures: Tensor) -> Tensor:
        """Logits (pictures, classes) for `pixels`."""
        return self.classifier(self.visual(self.visual.maps(pictures)).mean(1)).float()

    def places(self, maps: Sequence[Tensor]) -> Tensor:
        """V (pictures, places, width) in the shared space."""
        return self.key(self.visual(torch.stack(list(maps))))

    def words(self, frozen: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """L (words, width) in the shared space, and each text's count."""
        states, counts = self.language(frozen)
        return self.query(states), counts

    def objects(
        self, maps: Sequence[Tensor], frozen: Sequence[Tensor], counts: list[int]
    ) -> Tensor:
        """Equations 4.18 to 4.20, for the ``counts`` descriptions of each picture."""
        seen = self.visual(torch.stack(list(maps)))
        queries = pad_sequence(list(mean_by_text(*self.words(frozen)).split(counts)), True)
        found = attend(queries, self.key(seen), self.relations.value(seen), CROSS_HEADS)
        return found[filled(counts, self.device)]

    def picture_vectors(self, maps: Sequence[Tensor]) -> Tensor:
        """Equations 5.13 and 5.15. Without search heads, the mean of V."""
        places = self.places(maps)
        return normalize(
            (self.search[0](places) if hasattr(self, "search") else places).float().mean(1)
        )

    def text_vectors(self, frozen: Sequence[Tensor]) -> Tensor:
        """Equations 5.14 and 5.15. Without search heads, the mean of L."""
        words, counts = self.words(frozen)
        return normalize(
            mean_by_text(self.search[1](words) if hasattr(self, "search") else words, counts)
        )
