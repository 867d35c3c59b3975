"""The thesis's chapter 5 in full, and the read-outs beside a loop over scikit-learn.

python benchmarks/semantics.py LEXICAL_DIR OUT_DIR [SOURCE ...], where BERT is always judged first.
"""

import sys
import warnings

from timing import header, row, timed  # isort: skip

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import neurosem as ns
from neurosem.core.logistic import l1_path
from neurosem.io.norms import read_norms
from neurosem.semantics.norms import SHARES, folds_of, read_out

BERT = "hf:google-bert/bert-base-uncased,recipe=thesis"


def judge(source, lexical, out):
    model = ns.load_embedding(source)
    ns.evaluate_semantics(model, lexical=lexical, only=["axes"])  # the vocabulary's vectors
    seconds, tables = timed(lambda: ns.evaluate_semantics(model, out, lexical=lexical), 1)
    print(f"\n{source}: {seconds:.0f} s")
    for name in (
        "axes",
        "norms",
        "wordsim353",
        "wordsim353_top",
        "simlex999",
        "clusters",
        "composition",
    ):
        print(tables[name].drop(columns="model", errors="ignore").round(4).to_string(index=False))


def read_outs(lexical):
    """The peer fits one of the 15 training sets for every tenth norm, on the same path of penalties."""
    model, norms = ns.load_embedding(BERT), read_norms("cslb", lexical)
    words = [word for each in ns.read_categories("semcat", lexical).values() for word in each]
    x = model.embed(list(norms.index)) @ ns.principal_axes(model, words, 768, False).directions.T
    x, held = x - x.mean(axis=0), norms.to_numpy().T
    y, rows = held[::10], folds_of(held, 0)[::10] > 1

    def objectives(own, train):
        largest = np.abs((own[train] - own[train].mean()) @ x[train]).max()
        for penalty in largest * np.array(SHARES):
            fit = LogisticRegression(
                alpha=penalty, l1_ratio=1, solver="liblinear", intercept_scaling=100
            )
            chances = fit.fit(x[train], own[train]).predict_proba(x[train])
            yield log_loss(own[train], chances, normalize=False) + penalty * np.abs(fit.coef_).sum()

    ours = timed(lambda: read_out(x, held, "held-out", 0), 1)[0]
    theirs, values = timed(
        lambda: [list(objectives(*each)) for each in zip(y, rows, strict=True)], 1
    )
    own = [v.numpy() for _, v in l1_path(*(torch.tensor(a).float() for a in (x, y, rows)), SHARES)]
    theirs *= 15 * len(held) / len(y)
    header("neurosem", "liblinear, extrapolated", "Ratio", "Our largest excess in the objective")
    row(
        [
            f"{ours:.1f} s",
            f"{theirs:.0f} s",
            f"{theirs / ours:.1f}",
            f"{(np.transpose(own) / values - 1).max():.0e}",
        ]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lexical, out, *others = sys.argv[1:]
    for number, source in enumerate([BERT, *others]):
        judge(source, lexical, f"{out}/{number}")
    read_outs(lexical)
