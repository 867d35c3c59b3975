"""The visual stream: a CNN, an embedder and spatial self-attention (thesis 4.2.1)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from neurosem.core.inference import single_threaded_workers
from neurosem.features.hub import loading
from neurosem.grounding.recipe import Recipe
from neurosem.io.media import read_picture


def fixed_positions(side: int, width: int) -> Tensor:
    """Equations 4.4, 4.5 and 4.7, as (side x side, width)."""
    angles = torch.arange(side)[:, None] * 10_000 ** (
        -torch.arange(0, width // 2, 2) / (width // 2)
    )
    line = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return torch.cat([line.repeat_interleave(side, 0), line.repeat(side, 1)], dim=1)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    mask: Tensor | None = None,
    dropout: float = 0,
) -> Tensor:
    """Equations 4.11 and 4.12 on (batch, places, channels), with the heads side by side."""
    q, k, v = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    allowed = None if mask is None else mask[:, None, None]
    return scaled_dot_product_attention(q, k, v, allowed, dropout).transpose(1, 2).flatten(2)


def pixels(paths: Sequence[Path], size: int, seeds: Sequence[Sequence[int]] = ()) -> Tensor:
    """Whole pictures as bytes (pictures, 3, size, size), or with ``seeds`` random crops and flips."""

    def read(index: int) -> Image.Image:
        picture, box, flip = read_picture(paths[index]), None, False
        if seeds:
            rng, whole = np.random.default_rng(seeds[index]), np.array(picture.size)
            shape = (3 / 4) ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
            sides = np.minimum(whole, np.sqrt(whole.prod() * rng.uniform(0.08, 1)) * shape)
            corner = rng.random(2) * (whole - sides)
            box, flip = (*corner, *(corner + sides).clip(max=whole)), rng.random() < 0.5
        picture = picture.resize((size, size), Image.Resampling.BILINEAR, box)
        return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else picture

    with single_threaded_workers(32) as pool:
        return torch.from_numpy(np.stack(list(pool.map(read, range(len(paths)))))).permute(
            0, 3, 1, 2
        )


def standardised(pictures: Tensor, network: nn.Module) -> Tensor:
    """Bytes on the scale that a timm network was trained on."""
    settings = timm.data.resolve_model_data_config(network)  # type: ignore[attr-defined]
    device = next(network.parameters()).device
    mean, std = (
        torch.tensor(settings[key], device=device)[:, None, None] for key in ("mean", "std")
    )
    return (pictures.to(device) / 255 - mean) / std


class VisualStream(nn.Module):
    """``forward`` takes what `maps` gives, so that a frozen CNN need run only once."""

    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__()
        last = -2 if "vgg" in recipe.cnn else -1  # VGG's last stage is only a pooling layer
        with loading(recipe.cnn):
            cnn = timm.create_model(recipe.cnn, pretrained, features_only=True, out_indices=[last])
            self.cnn = cnn.eval().to(memory_format=torch.channels_last)
            with torch.no_grad():
                _, places, channels = self.maps(torch.zeros(1, 3, recipe.size, recipe.size)).shape
        self.side, width = round(places**0.5), recipe.width
        self.embedder = nn.Linear(channels, width)
        learned = recipe.positions == "learned" and recipe.attention
        table = fixed_positions(self.side, width) * (
            recipe.positions == "fixed" and recipe.attention
        )
        self.positions = (
            nn.Parameter(0.02 * torch.randn_like(table)) if learned else nn.Buffer(table)
        )
        self.block: nn.Module = nn.Identity()
        if recipe.attention:
            self.block = nn.TransformerEncoderLayer(
                width, recipe.heads, 4 * width, recipe.dropout, batch_first=True
            )

    def maps(self, pictures: Tensor) -> Tensor:
        """The CNN's output (pictures, places, channels) for `pixels`."""
        [maps] = self.cnn(standardised(pictures, self.cnn))
        channels_last = getattr(self.cnn, "output_fmt", None) == "NHWC"
        return (maps if channels_last else maps.permute(0, 2, 3, 1)).flatten(1, 2)

    def forward(self, maps: Tensor) -> Tensor:
        return self.block(self.embedder(maps) + self.positions)
