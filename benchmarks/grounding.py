"""The match-map and a whole stage 2 step at the thesis's size, beside plain torch.

python benchmarks/grounding.py [--device cuda]. Pictures and captions are simulated.
"""

import argparse
import tempfile
from pathlib import Path

from timing import alone, header, peak_memory, row, timed  # isort: skip

import numpy as np
import torch
from PIL import Image

from neurosem.core.batches import silent
from neurosem.grounding.corpora import Example
from neurosem.grounding.losses import nt_xent
from neurosem.grounding.matchmap import similarity
from neurosem.grounding.recipe import Recipe
from neurosem.grounding.saving import new_model
from neurosem.grounding.stages import Captions
from neurosem.grounding.trainer import mixed_precision, optimiser_of, step
from neurosem.grounding.visual import pixels

BATCH = 180
LENGTHS = np.random.default_rng(0).integers(9, 19, BATCH)


def dense(places, words, mask):
    best = torch.einsum("ipc,jkc->ijkp", places, words).amax(3)
    return (best * mask).sum(2) / mask.sum(1)


def sparse(places, words, mask):
    return similarity(places, words[mask], mask.sum(1))


def match_map(form, device):
    torch.manual_seed(0)
    inputs = [torch.randn(BATCH, n, 768, device=device, requires_grad=True) for n in (196, 32)]
    mask = torch.as_tensor(np.arange(32) < LENGTHS[:, None], device=device)
    peak = peak_memory if device == "cpu" else lambda: torch.cuda.max_memory_allocated() / 1e9

    def work():
        slopes = torch.autograd.grad(nt_xent(form(*inputs, mask), 10), inputs)
        return torch.cat([each[:2].flatten() for each in slopes]).cpu().numpy()

    before = peak()
    seconds, slopes = timed(work, patience=12)
    return seconds, peak() - before, slopes


def whole_step(device, folder):
    rng, recipe = np.random.default_rng(0), Recipe()
    batch = [
        Example(folder / f"{i}.jpg", [" ".join(rng.choice(["a", "red", "dog"], n))])
        for i, n in enumerate(LENGTHS)
    ]
    for each in batch:
        Image.fromarray(rng.integers(256, size=(224, 224, 3), dtype=np.uint8)).save(each.path)
    model = new_model(recipe, {}).to(device)
    stage, optimiser, language = Captions(model).train(), optimiser_of(model), model.language

    def plain():
        texts = [each.texts[0] for each in batch]
        tokens = language.tokenizer(
            texts, padding="max_length", max_length=32, return_tensors="pt"
        ).to(device)
        with mixed_precision(recipe, model.device):
            places = model.places(model.visual.maps(pixels([each.path for each in batch], 224)))
            words = model.query(language.bert(**tokens)[0])
            loss = nt_xent(dense(places, words, tokens["attention_mask"]), 0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    def ours():
        return step(stage, optimiser, model, batch, rng)

    theirs, uncached = timed(plain)[0], timed(ours)[0]
    with mixed_precision(recipe, model.device):
        stage.prepare(batch, silent)
    for name, seconds in (("frozen layers kept", timed(ours)[0]), ("nothing kept", uncached)):
        row([f"A step, {name}", f"{seconds:.3f} s", f"{theirs:.3f} s", f"{theirs / seconds:.1f}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    header("Job", "neurosem", "Plain torch", "Ratio")
    (a, a_gb, a_slopes), (b, b_gb, b_slopes) = (
        alone(match_map, form, device) for form in (sparse, dense)
    )
    job = f"Match-map; gradients differ by {np.abs(a_slopes - b_slopes).max() / np.abs(b_slopes).max():.0e}"
    row([job, f"{a:.3f} s, {a_gb:.2f} GB", f"{b:.3f} s, {b_gb:.2f} GB", f"{b / a:.1f}"])
    with tempfile.TemporaryDirectory() as folder:
        whole_step(device, Path(folder))
