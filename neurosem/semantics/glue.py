"""GLUE with a frozen encoder, under a trained pooling layer and a linear head (thesis Table 5.10)."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import metrics
from torch import Tensor, nn

from neurosem.core.batches import Progress
from neurosem.core.inference import fast_layers
from neurosem.data.errors import InputError
from neurosem.features.transformer import Transformer
from neurosem.io.files import reading
from neurosem.semantics.spaces import Spaces, Tables

# Each task's columns of text and of the label, and its measure. CoLA alone has no header.
_TASKS: dict[str, tuple[list[int], int, str]] = {
    "CoLA": ([3], 1, "matthews"), "SST-2": ([0], 1, "accuracy"), "MRPC": ([3, 4], 0, "f1"),
    "STS-B": ([7, 8], -1, "spearman"), "QQP": ([3, 4], 5, "f1"), "MNLI": ([8, 9], -1, "accuracy"),
    "QNLI": ([1, 2], -1, "accuracy"), "RTE": ([1, 2], -1, "accuracy"), "WNLI": ([1, 2], -1, "accuracy"),
}  # fmt: skip
_MEASURES = {
    "matthews": metrics.matthews_corrcoef,
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "spearman": lambda a, b: pd.Series(a).corr(pd.Series(b), "spearman"),
}
_TOKENS, _BATCH, _EPOCHS, _FEWEST_STEPS = 128, 64, 5, 500


def glue(spaces: Spaces, folder: Path, seed: int, progress: Progress) -> Tables:
    """The score on each development set that the folder has."""
    tasks = {task: sorted(folder.glob(f"{task}/dev*.tsv")) for task in _TASKS}
    if not any(tasks.values()):
        raise InputError(f"{folder} has no GLUE task, such as SST-2/train.tsv with SST-2/dev.tsv.")
    rows = []
    for task in [task for task, files in tasks.items() if files]:
        train, *tests = (_read(path, task) for path in (folder / task / "train.tsv", *tasks[task]))
        measure, kinds = (
            _TASKS[task][2],
            pd.Index(sorted({label for _, own in (train, *tests) for label in own})),
        )
        y, *truths = (
            np.array(own, np.float32) if measure == "spearman" else kinds.get_indexer(pd.Index(own))
            for _, own in (train, *tests)
        )
        for name, model in spaces.models.items():
            if not isinstance(model, Transformer):
                raise InputError(f"GLUE needs hf: models, and {name} is none.")
            x, *others = (_first_states(model, texts, progress) for texts, _ in (train, *tests))
            head = _fit(
                x,
                torch.as_tensor(y, device=x.device),
                1 if measure == "spearman" else len(kinds),
                seed,
            )
            for path, own, truth in zip(tasks[task], others, truths, strict=True):
                out = head(own).detach().cpu().numpy()
                score = _MEASURES[measure](
                    truth, out[:, 0] if measure == "spearman" else out.argmax(1)
                )
                rows.append((name, task + path.stem[3:], measure, score))
    return {"glue": pd.DataFrame(rows, columns=["model", "task", "measure", "score"])}


def _read(path: Path, task: str) -> tuple[list[list[str]], list[str]]:
    texts, label, _ = _TASKS[task]
    with reading(path, f"GLUE's {task}"), path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row]
        whole = [
            row for row in rows[task != "CoLA" :] if len(row) > max(*texts, label)
        ]  # QQP has broken rows
        return [[row[k] for k in texts] for row in whole], [row[label] for row in whole]


@torch.no_grad()
def _first_states(model: Transformer, texts: list[list[str]], progress: Progress) -> Tensor:
    tokenizer, network = (
        model.checkpoint.load("AutoTokenizer"),
        model.checkpoint.load("AutoModel", model.device),
    )
    order = np.argsort([sum(map(len, each)) for each in texts])
    states = torch.empty(len(texts), network.config.hidden_size, device=model.device)
    for first in progress(range(0, len(texts), _BATCH), "Encoding GLUE"):
        some = order[first : first + _BATCH].tolist()
        sides = map(list, zip(*(texts[i] for i in some), strict=True))
        tokens = tokenizer(
            *sides, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt"
        )
        with fast_layers():
            states[some] = network(**tokens.to(model.device))[0][:, 0]
    return states


def _fit(x: Tensor, y: Tensor, outputs: int, seed: int) -> Any:
    mean, scale, width = x.mean(0), x.std(0).clamp(min=1e-6), x.shape[1]
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, outputs)).to(
            x.device
        )
        optimiser = torch.optim.AdamW(head.parameters(), 2e-4)
        for _ in range(max(_EPOCHS, _FEWEST_STEPS * _BATCH // max(len(x), _BATCH))):
            for batch in torch.randperm(len(x)).split(_BATCH):
                out = head((x[batch] - mean) / scale)
                loss = (
                    (out[:, 0] - y[batch]).square().mean()
                    if outputs == 1
                    else nn.functional.cross_entropy(out, y[batch])
                )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
    return lambda states: head((states - mean) / scale)
