"""Sparse logistic read-outs of feature norms (thesis 5.2.2)."""

from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn.functional import softplus

from neurosem.core.linalg import pick_device
from neurosem.core.logistic import l1_path
from neurosem.semantics.spaces import Spaces, Tables, TooFewWords, greater, improved, paired

type Protocol = Literal["held-out", "thesis"]

FOLDS = 5
SHARES = (0.6, 0.35, 0.2, 0.12, 0.07)


def norms(
    spaces: Spaces, held: pd.DataFrame, vocabulary: list[str], protocol: Protocol, seed: int
) -> Tables:
    """Each norm's F1 from the words' principal components, and the comparisons of Figure 5.7."""
    held = held[held.index.isin(spaces.shared(held.index))]
    held = held.loc[:, (held.sum() >= FOLDS) & ((~held).sum() >= FOLDS)]
    if held.empty:
        raise TooFewWords("No norm keeps five of the words that the models share.")

    def scored(name: str) -> NDArray[np.float64]:
        directions = spaces.axes(name, vocabulary, 10_000).directions
        return read_out(
            spaces.models[name].embed(list(held.index)) @ directions.T,
            held.to_numpy().T,
            protocol,
            seed,
        )

    f1 = pd.DataFrame({name: scored(name) for name in spaces.models}, held.columns)
    kinds = {str(kind): own for kind, own in f1.groupby("type")}
    tests = pd.concat({kind: paired(own, greater) for kind, own in kinds.items()}, names=["type"])
    return {
        "norms": f1.groupby("type").mean().assign(n_norms=f1.groupby("type").size()).reset_index(),
        "norms_f1": f1.reset_index(),
        "norms_tests": tests.reset_index("type").reset_index(drop=True),
        "norms_improved": pd.concat(
            [improved(own, 5) for own in kinds.values()], ignore_index=True
        ),
    }


def folds_of(held: NDArray[np.bool_], seed: int) -> NDArray[np.intp]:
    """Each word's fold for each norm (norms, words), with the words that have it spread evenly."""
    keys = held + np.random.default_rng(seed).random(held.shape)
    return keys.argsort(axis=1).argsort(axis=1) % FOLDS


def read_out(
    x: NDArray[np.floating], held: NDArray[np.bool_], protocol: Protocol, seed: int
) -> NDArray[np.float64]:
    """F1 (norms,), with each penalty chosen by equation 5.6's balanced log loss on held-out words.

    Leaving out folds a and b serves as an inner fold of both, so ten such sets do for five outer folds.
    """
    device, single = pick_device("auto"), [(k,) for k in range(FOLDS)]
    outer = [()] if protocol == "thesis" else single
    sets: list[tuple[int, ...]] = [
        *single,
        *([()] if protocol == "thesis" else combinations(range(FOLDS), 2)),
    ]
    y, fold = torch.tensor(held, device=device), torch.tensor(folds_of(held, seed), device=device)
    rows = torch.cat([~torch.isin(fold, fold.new_tensor(each)) for each in sets]).float()
    path = l1_path(
        torch.tensor(x, device=device).float(), y.float().repeat(len(sets), 1), rows, SHARES
    )
    logits = dict(zip(sets, torch.stack([each for each, _ in path]).split(len(y), 1), strict=True))
    weight = torch.where(y, 1 / y.sum(1, keepdim=True), 1 / (~y).sum(1, keepdim=True))
    said = torch.zeros_like(y)
    for out in outer:
        losses = [
            (
                softplus(logits[tuple(sorted((*out, k)))] * (1 - 2 * y.float()))
                * weight
                * (fold == k)
            ).sum(2)
            for k in range(FOLDS)
            if k not in out
        ]
        chosen = logits[out][torch.stack(losses).sum(0).argmin(0), torch.arange(len(y))] > 0
        said = torch.where(fold == out[0], chosen, said) if out else chosen
    return (2 * (said & y).sum(1) / (said.sum(1) + y.sum(1))).double().cpu().numpy()
