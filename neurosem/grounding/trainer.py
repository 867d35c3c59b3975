"""The training loop of all stages. An epoch depends only on the seed and the last checkpoint."""

import json
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor, nn
from torch.optim import SGD, Adam, Optimizer

from neurosem.core.batches import Progress, silent
from neurosem.core.inference import single_threaded_workers
from neurosem.core.linalg import pick_device
from neurosem.data.errors import InputError
from neurosem.features.cache import digest
from neurosem.grounding import saving
from neurosem.grounding.corpora import Corpus, Example, read_coco, read_genome, read_imagenet
from neurosem.grounding.model import TwoStream
from neurosem.grounding.processes import joined, place
from neurosem.grounding.recipe import RESOURCES, Recipe
from neurosem.grounding.stages import STAGES
from neurosem.io.files import write_text
from neurosem.io.media import read_picture

logger = logging.getLogger(__name__)


def fit(
    recipe: Recipe, data: Path, out: Path, progress: Progress = silent
) -> dict[str, Any] | None:
    """Train or resume one stage, save it in ``out``, and return its metrics from the first process."""
    if recipe.stage == "search" and not (
        recipe.start and Path(recipe.start, saving.EXPORT).is_dir()
    ):
        raise InputError("The search heads need a grounded model. Give its folder as start.")
    corpus = _read(recipe, data)
    with joined(pick_device(recipe.device)) as device:
        first = place()[0] == 0
        try:
            with FileLock(out / ".lock", timeout=0) if first else nullcontext():
                return _fit(recipe, corpus, out, device, progress if first else silent)
        except Timeout:
            raise InputError(f"Another run is training in {out}.") from None


def mixed_precision(recipe: Recipe, device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 for products, by default where the hardware has it."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    wanted = native if recipe.precision == "auto" else recipe.precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, wanted)


def optimiser_of(model: TwoStream) -> Optimizer:
    """The thesis's optimiser. ``full`` is each group's rate before any halving."""
    recipe, groups = model.recipe, list[dict[str, Any]]()
    for pretrained, rate in ((True, recipe.rate), (False, recipe.new_rate or recipe.rate)):
        own = [
            each
            for name, each in model.named_parameters()
            if each.requires_grad and name.startswith(("language.", "visual.cnn.")) == pretrained
        ]
        groups.append({"params": own, "lr": rate, "full": rate})
    if recipe.stage == "imagenet":
        return SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay)
    return Adam(groups, betas=(0.95, 0.999), weight_decay=recipe.weight_decay, fused=True)


def step(
    stage: nn.Module,
    optimiser: Optimizer,
    model: TwoStream,
    batch: Sequence[Example],
    rng: np.random.Generator,
) -> dict[str, float]:
    """One update, and the losses before it."""
    rank, count = place()
    own = slice(rank * len(batch) // count, (rank + 1) * len(batch) // count)
    with mixed_precision(model.recipe, model.device):
        losses: dict[str, Tensor] = stage(batch, own, rng)
    optimiser.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    optimiser.step()
    return {name: loss.item() for name, loss in losses.items()}


def _fit(
    recipe: Recipe, corpus: Corpus, out: Path, device: torch.device, progress: Progress
) -> dict[str, Any] | None:
    rank, count = place()
    torch.manual_seed(recipe.seed)
    model = saving.new_model(recipe, corpus.labels).to(device)
    train, test, skipped = _split(corpus, recipe, progress)
    if (size := min(recipe.batch, len(train))) < max(2, count):
        raise InputError(f"A batch of {size} pictures is too small for {count} process(es).")
    stage, optimiser = STAGES[recipe.stage](model), optimiser_of(model)
    identity = {key: value for key, value in asdict(model.recipe).items() if key not in RESOURCES}
    identity["data"] = digest(
        [(e.path.name, e.texts, e.classes, e.triplets) for e in (*train, *test)]
    )
    history = _resume(out / saving.CHECKPOINT, identity, model, optimiser)
    shared = (
        nn.parallel.DistributedDataParallel(stage, find_unused_parameters=True)
        if count > 1
        else stage
    )
    if len(history) < recipe.epochs:
        with mixed_precision(recipe, device):
            stage.eval().prepare([*test, *train], progress)
    for epoch in progress(range(len(history), recipe.epochs), "Epochs"):
        rng, losses = np.random.default_rng([recipe.seed, epoch]), []
        torch.manual_seed(int(rng.integers(2**62)) + rank)
        for group in optimiser.param_groups:
            group["lr"] = group["full"] / 2 ** (epoch // recipe.halve_every)
        shared.train()
        batches = rng.permutation(len(train))[: len(train) // size * size].reshape(-1, size)
        for batch in progress(batches.tolist(), f"Epoch {epoch + 1}"):
            losses.append(step(shared, optimiser, model, [train[i] for i in batch], rng))
            _check(bool(np.isfinite(list(losses[-1].values())).all()), epoch)
        _check(all(each.isfinite().all() for each in _state(model, optimiser).values()), epoch)
        if rank == 0:
            with torch.no_grad(), mixed_precision(recipe, device):
                scores = stage.eval().score(test)
            means = {name: float(np.mean([each[name] for each in losses])) for name in losses[0]}
            history.append({"epoch": epoch + 1, **means, **scores})
            logger.info(", ".join(f"{name} {value:.4g}" for name, value in history[-1].items()))
            saving.write(
                out / saving.CHECKPOINT,
                _state(model, optimiser),
                {"identity": identity, "history": history},
            )
            write_text(out / "history.json", json.dumps(history, indent=1))
    if rank:
        return None
    metrics = {
        "stage": recipe.stage,
        "base_model": recipe.cnn if recipe.stage == "imagenet" else model.base,
        **history[-1],
        "n_train": len(train),
        "n_test": len(test),
        "n_unreadable": skipped,
        "n_trained_weights": sum(each.numel() for each in model.parameters() if each.requires_grad),
    }
    saving.save_model(model, out, metrics)
    write_text(out / "history.json", json.dumps(history, indent=1))
    write_text(out / "metrics.json", json.dumps(metrics, indent=1))
    return metrics


def _check(finite: bool, epoch: int) -> None:
    if not finite:
        kept = f"The checkpoint of epoch {epoch} is kept. " * (epoch > 0)
        raise InputError(f"The loss is not finite in epoch {epoch + 1}. {kept}Try a lower rate.")


def _read(recipe: Recipe, data: Path) -> Corpus:
    if not data.is_dir():
        raise InputError(f"{data} is not a folder.")
    if recipe.stage == "relations":
        return read_genome(data, recipe.min_count, recipe.min_triplets)
    return read_imagenet(data) if recipe.stage == "imagenet" else read_coco(data)


def _split(
    corpus: Corpus, recipe: Recipe, progress: Progress
) -> tuple[list[Example], list[Example], int]:
    """The readable pictures to train and to test on, and how many are not."""

    def fault(example: Example) -> str:
        try:
            read_picture(example.path)
        except InputError as error:
            return str(error)
        return ""

    everything, faults = [*corpus.train, *corpus.test], list[str]()
    with single_threaded_workers(32) as pool:
        for first in progress(range(0, len(everything), 512), "Checking pictures"):
            faults += pool.map(fault, everything[first : first + 512])
    bad = {each.path: why for each, why in zip(everything, faults, strict=True) if why}
    train, test = (
        [each for each in part if each.path not in bad] for part in (corpus.train, corpus.test)
    )
    skipped = (
        f"{len(bad):,} unreadable picture(s) are skipped, such as: {next(iter(bad.values()), '')}"
    )
    rng = np.random.default_rng(recipe.seed)
    if not test:
        train = [train[i] for i in rng.permutation(len(train))]
        train, test = train[recipe.held_out :], train[: recipe.held_out]
    if len(train) < 2:
        raise InputError(
            f"{len(train) + len(test):,} pictures are too few to hold out {recipe.held_out:,}. "
            + (skipped if bad else "Lower held_out.")
        )
    if bad:
        logger.warning(skipped)
    if recipe.shuffle_captions and recipe.stage in ("captions", "search"):
        train = [
            replace(each, texts=train[i].texts)
            for each, i in zip(train, rng.permutation(len(train)), strict=True)
        ]
    return train, test, len(bad)


def _state(model: TwoStream, optimiser: Optimizer) -> dict[str, Tensor]:
    """Whatever training changes."""
    frozen = {name for name, each in model.named_parameters() if not each.requires_grad}
    state = {name: each for name, each in model.state_dict().items() if name not in frozen}
    for index, own in optimiser.state_dict()["state"].items():
        state |= {f"optimiser.{index}.{name}": each for name, each in own.items()}
    return state


def _resume(
    path: Path, identity: dict[str, Any], model: TwoStream, optimiser: Optimizer
) -> list[dict[str, float]]:
    if not path.exists():
        if path.with_name(saving.MODEL).exists() or path.with_name(saving.EXPORT).exists():
            raise InputError(f"{path.parent} holds a finished model. Choose another folder.")
        return []
    state, about = saving.read(path)
    if changed := [key for key, value in about["identity"].items() if identity.get(key) != value]:
        raise InputError(
            f"{path.parent} holds a run with other {', '.join(changed)}. Choose another folder."
        )
    model.load_state_dict(state, strict=False)
    saved = optimiser.state_dict()
    for name, each in state.items():
        if name.startswith("optimiser."):
            _, index, key = name.split(".")
            saved["state"].setdefault(int(index), {})[key] = each.clone()
    optimiser.load_state_dict(saved)
    logger.info("Resuming after epoch %d.", len(about["history"]))
    return about["history"]
