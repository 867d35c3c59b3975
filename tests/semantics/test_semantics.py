"""Chapter 5's measures against plain forms, the real norms and the thesis's printed figures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import neurosem as ns
from neurosem.app.cli import main
from neurosem.core.logistic import l1_path
from neurosem.features.transformer import ThesisTransformer
from neurosem.grounding.corpora import read_coco
from neurosem.io.norms import read_norms
from neurosem.semantics.clusters import silhouette
from neurosem.semantics.glue import glue
from neurosem.semantics.norms import read_out
from neurosem.semantics.spaces import Spaces
from tests.datasets import write
from tests.scenes import scenes, tiny_bert


def test_the_silhouette_is_that_of_all_distances(rng):
    x, category = rng.standard_normal((30, 5)), np.arange(30) % 4
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    for i, (d, ours) in enumerate(zip(cdist(x, x, "cosine"), silhouette(x, category), strict=True)):
        a = d[(category == category[i]) & (np.arange(30) != i)].mean()
        b = np.mean([d[category == k].mean() for k in range(4) if k != category[i]])
        assert ours == pytest.approx((b - a) / max(a, b))


def test_the_read_outs_reach_scikit_learns_objective(rng):
    x = rng.standard_normal((150, 40)) * np.linspace(0.3, 2, 40)
    y, rows = x[:, -3:].T + rng.standard_normal((3, 150)) > 2, rng.random((3, 150)) < 0.8
    *_, (_, values) = l1_path(*(torch.tensor(each).float() for each in (x, y, rows)), (0.5, 0.1))
    for own, train, value in zip(y, rows, values, strict=True):
        penalty = 0.1 * np.abs((own[train] - own[train].mean()) @ x[train]).max()
        fit = LogisticRegression(alpha=penalty, l1_ratio=1, solver="saga", tol=1e-8, max_iter=10**4)
        loss = log_loss(
            own[train], fit.fit(x[train], own[train]).predict_proba(x[train]), normalize=False
        )
        assert value == pytest.approx(loss + penalty * np.abs(fit.coef_).sum(), rel=1e-3)


def test_planted_norms_are_read_out_and_the_thesis_protocol_flatters_them(rng):
    x = rng.standard_normal((200, 150))
    held = np.vstack([x[:, :5].T > 1, (rng.random((30, 200)) < 0.05) | (np.arange(200) < 5)])
    ours, theirs = (read_out(x, held, protocol, 0) for protocol in ("held-out", "thesis"))
    assert theirs[:5].mean() > ours[:5].mean() > 0.7
    assert ours[5:].mean() < 0.1


def test_the_real_norms_have_the_thesis_counts(shared):
    held = read_norms("cslb", shared / "lexical")
    assert held.shape == (638, 390)
    assert sorted(held.columns.get_level_values(0).value_counts()) == [29, 46, 65, 94, 156]
    assert read_norms("mcrae", shared / "lexical").loc["zebra"].xs("has_4_legs", level=1).item()


def test_two_real_tables_are_compared_on_the_words_that_they_share(shared, tmp_path):
    files = [
        shared / "vectors" / name for name in ("glove50_4k.txt", "word2vec-googlenews-subset.bin")
    ]
    options = ["--lexical", shared / "lexical", "--out", tmp_path, "--captions", shared / "coco"]
    assert main(["semantics", *map(str, files + options)]) == 0
    models = [ns.load_embedding(each) for each in files]
    pairs = pd.read_csv(shared / "lexical/wordsim353/combined.csv").set_axis(list("abr"), axis=1)
    pairs = pairs[np.all([m.known(list(pairs[side])) for m in models for side in "ab"], axis=0)]
    cosine = 1 - cdist(*(models[1].embed(list(pairs[side])) for side in "ab"), "cosine").diagonal()
    table = pd.read_csv(tmp_path / "wordsim353.tsv", sep="\t")
    assert table["n_pairs"].tolist() == [len(pairs)] * 2
    assert table["pearson"][1] == pytest.approx(
        stats.pearsonr(cosine, pairs["r"]).statistic, abs=1e-4
    )
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") >= 9


def test_search_moves_from_the_picture_to_the_text(tmp_path):
    data, tiny = scenes(tmp_path / "data", 120), tiny_bert(tmp_path / "bert")
    tiny |= {"cnn": "resnet18.a1_in1k", "pretrained": True, "batch": 16, "dropout": 0, "epochs": 8}
    ns.train(tiny, data, tmp_path / "a")
    ns.train(tiny, data, tmp_path / "b", stage="search", start=tmp_path / "a", rate=0.01)
    index, words = (
        ns.index_pictures(tmp_path / "b", data),
        {e.path: set(e.texts[0].split()) for e in read_coco(data).train},
    )
    query = next(path for path, own in words.items() if "green" not in own)
    assert index.search("green above blue", query, mix=0)["path"][0] == query
    assert words[index.search("green above blue", query, mix=1)["path"][0]] == {
        "green",
        "above",
        "blue",
    }
    ns.plot_search(index, "green above blue", query, tmp_path / "sheet.png")


def test_glue_on_generated_files(tmp_path, rng):
    tiny_bert(tmp_path / "bert")
    for part in ("train", "dev"):
        colours = rng.choice(["red", "blue", "green"], 90)
        lines = {
            "CoLA": [f'x\t{int(c == "red")}\t\t"a {c}' for c in colours],
            "RTE": ["index\ta\tb\tlabel", *(f"0\ta square\t{c}\t{c == 'blue'}" for c in colours)],
            "STS-B": ["header", *("\t" * 7 + f"a\t{c}\t{len(c)}" for c in colours)],
        }
        for task, rows in lines.items():
            write(tmp_path / f"glue/{task}/{part}.tsv", "\n".join(rows))
    spaces = Spaces({"tiny": ns.load_embedding(f"hf:{tmp_path}/bert")})
    table = glue(spaces, tmp_path / "glue", 0, lambda steps, _: steps)["glue"]
    assert table["task"].tolist() == ["CoLA", "STS-B", "RTE"]
    assert table["score"].min() > 0.9


def test_bert_gives_the_thesis_tables_on_similarity(shared, monkeypatch):
    """The file is what `_vocabulary_statistics` gave for this model, which takes minutes."""
    statistics = np.load(Path(__file__).with_name("bert_vocabulary.npy"))
    monkeypatch.setattr(ThesisTransformer, "_vocabulary_statistics", lambda _: statistics)
    bert = "hf:google-bert/bert-base-uncased,recipe=thesis"
    tables = ns.evaluate_semantics(bert, lexical=shared / "lexical", only=["wordsim353"])
    assert tables["wordsim353"][["mean", "sd"]].round(4).to_numpy().tolist() == [[0.2177, 0.1818]]
    top = tables["wordsim353_top"]
    assert top["first"].tolist()[:3] == ["Harvard", "football", "physics"]
    assert top["cosine"].round(2).tolist() == [
        0.78,
        0.78,
        0.74,
        0.72,
        0.71,
        0.71,
        0.66,
        0.65,
        0.62,
        0.61,
    ]
