"""The trainer, on generated scenes and on the real pictures and annotations."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tomli_w
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import neurosem as ns
from neurosem.app.cli import main
from neurosem.grounding.corpora import read_coco, read_genome
from tests.scenes import scenes, tiny_bert


@pytest.fixture
def tiny(tmp_path):
    return tiny_bert(tmp_path / "bert")


@pytest.fixture
def data(tmp_path):
    return scenes(tmp_path / "data", 36)


def weights(out):
    return load_file(out / "two_stream.safetensors") | load_file(out / "export/model.safetensors")


def test_an_interrupted_run_resumes_to_the_same_weights_with_or_without_a_cache(
    tiny, data, tmp_path
):
    def interrupt(steps, label):
        for step in steps:
            yield step
            if label == "Epoch 2":
                raise KeyboardInterrupt

    (data / "images/3.png").write_text("cut")
    metrics = ns.train(tiny, data, tmp_path / "whole")
    assert (metrics["n_unreadable"], metrics["n_train"]) == (1, 27)
    with pytest.raises(KeyboardInterrupt):
        ns.train(tiny, data, tmp_path / "cut", progress=interrupt)
    with pytest.raises(ns.InputError, match="other rate"):
        ns.train(tiny, data, tmp_path / "cut", rate=0.1)
    assert ns.train(tiny, data, tmp_path / "cut") == metrics
    assert_close(weights(tmp_path / "cut"), weights(tmp_path / "whole"), rtol=0, atol=0)
    uncached = ns.train(tiny, data, tmp_path / "uncached", cache=0)
    assert uncached["nt_xent_loss"] == pytest.approx(metrics["nt_xent_loss"], rel=1e-3)

    base, export = load_file(tmp_path / "bert/model.safetensors"), weights(tmp_path / "whole")
    changed = [name for name in base if not torch.equal(base[name], export[name])]
    assert {name.split(".")[2] for name in changed} == {"1", "2"}
    assert not any("query" in name or "key" in name for name in changed)


@pytest.mark.parametrize("stage", ["captions", "relations"])
def test_two_processes_learn_what_one_does(stage, tiny, data, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(tomli_w.dumps(tiny | {"stage": stage, "dropout": 0, "device": "cpu"}))
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--local-addr=127.0.0.1",
    ]
    arguments = ["train", recipe, "--data", data, "--out", tmp_path / "two"]
    subprocess.run([*launch, "-m", "neurosem", *arguments], check=True)
    one, two = (
        ns.train(recipe, data, tmp_path / "one"),
        json.loads((tmp_path / "two/metrics.json").read_text()),
    )
    for name in [name for name in one if name.endswith("loss")]:
        assert two[name] == pytest.approx(one[name], rel=1e-3)


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(tiny, data, tmp_path, monkeypatch):
    ns.train(tiny, data, tmp_path / "out", epochs=1)
    good = (tmp_path / "out/checkpoint.safetensors").read_bytes()
    monkeypatch.setattr("neurosem.grounding.stages.nt_xent", lambda s, _: s.sum() * np.nan)
    with pytest.raises(ns.InputError, match="not finite in epoch 2"):
        ns.train(tiny, data, tmp_path / "out")
    assert (tmp_path / "out/checkpoint.safetensors").read_bytes() == good


def test_captions_then_relations_then_search(tiny, tmp_path):
    data, outs = scenes(tmp_path / "data", 240), [tmp_path / name for name in "abc"]
    tiny |= {
        "cnn": "resnet18.a1_in1k",
        "pretrained": True,
        "held_out": 40,
        "batch": 20,
        "dropout": 0,
    }
    ns.train(tiny, data, outs[0], loss="triplet")
    metrics = ns.train(tiny, data, outs[1], stage="relations", start=outs[0], epochs=30)
    assert metrics["commonest_relation"] == 0.5
    assert min(metrics["relation_top_1"], metrics["object_accuracy"]) > 0.8
    picture, model = data / "images/0.png", ns.load_grounded(outs[1])
    a, _, b = read_coco(data).train[0].texts[0].split()
    assert model.relations(picture, [a, b]).idxmax(axis=1).tolist() == ["above", "under"]
    ns.plot_scene_graph(model, picture, [(a, "above", b), (b, "on", a)], tmp_path / "graph.png")
    ns.plot_match_map(ns.load_grounded(outs[0]), picture, f"{a} above {b}", tmp_path / "match.png")

    ns.train(tiny, data, outs[2], stage="search", start=outs[1], epochs=10, rate=0.01)
    assert_close(*(load_file(each / "export/model.safetensors") for each in outs[1:]))
    model, examples = ns.load_grounded(outs[2]), read_coco(data).train[:30]
    scores = (
        model.embed_texts([e.texts[0] for e in examples])
        @ model.embed_pictures([e.path for e in examples]).T
    )
    same = [
        set(e.texts[0].split()) == set(examples[i].texts[0].split())
        for e, i in zip(examples, scores.argmax(1), strict=True)
    ]
    assert np.mean(same) > 0.8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "nearest is 'epochs'"),
        ({"batch": "many"}, "batch is 'many'"),
        ({"held_out": 99}, "too few"),
        ({"layers": 9}, "has 3"),
        ({"stage": "search"}, "start"),
        ({"stage": "relations", "min_count": 99}, "min_count"),
    ],
)
def test_mistakes_are_named(settings, message, tiny, data, tmp_path):
    with pytest.raises(ns.InputError, match=message):
        ns.train(tiny | settings, data, tmp_path / "out")


def test_the_real_visual_genome(shared):
    corpus = read_genome(shared / "visual-genome", 2, 5)
    classes, relations = corpus.labels.values()
    assert (len(classes), len(relations)) == (55, 114)
    first = corpus.train[0]
    assert ("man", "wear", "shoes") in {
        (first.texts[s], relations[r], first.texts[o]) for s, r, o in first.triplets
    }
    assert classes[first.classes[first.texts.index("man")]] == "man.n.01"


def test_stage_one_and_occlusion_on_the_real_imagenet_sample(shared, tmp_path):
    pictures = sorted((shared / "imagenet/images").iterdir())[::25]
    for path in pictures:  # one picture a class, so only its crops differ between the parts
        for part in ("train", "val"):
            (folder := tmp_path / part / path.name[:9]).mkdir(parents=True)
            shutil.copyfile(path, folder / path.name)
    small = {"cnn": "resnet18.a1_in1k", "pretrained": True, "size": 96, "width": 64, "heads": 4}
    assert ns.train("imagenet", tmp_path, tmp_path / "out", epochs=20, **small)["top_1"] > 0.7
    models = {"plain": "resnet18.a1_in1k", "attention": tmp_path / "out"}
    result = ns.occlusion(models, pictures[:2], [p.name[:9] for p in pictures[:2]], stride=32)
    assert result.probability["plain"].shape == (2, 6, 6)
    assert result.correct["plain"].mean() > 0.5
    ns.plot_occlusion(result, tmp_path / "occlusion.png")


@pytest.mark.parametrize(
    "preset", ["imagenet", "grounded-4", "grounded-8", "grounded-12", "relations"]
)
def test_each_thesis_preset_steps_at_its_full_architecture(preset, tmp_path):
    data = scenes(tmp_path / "data", 6)
    few = {"batch": 2, "held_out": 2, "epochs": 1, "min_count": 0, "min_triplets": 1}
    metrics = ns.train(preset, data, tmp_path / "out", **few)
    millions = {
        "imagenet": 22,
        "grounded-4": 32,
        "grounded-8": 56,
        "grounded-12": 80,
        "relations": 22,
    }
    assert round(metrics["n_trained_weights"] / 1e6) == millions[preset]
    assert load_file(tmp_path / "out/two_stream.safetensors")["visual.positions"].shape == (
        196,
        768,
    )
    shutil.rmtree(tmp_path / "out")


def test_real_captions_are_learned_and_the_export_is_an_ordinary_embedding(shared, tmp_path):
    quick = {"cnn": "resnet18.a1_in1k", "size": 96, "epochs": 3}
    metrics = ns.train("small", shared / "coco", tmp_path / "model", **quick)
    assert metrics["text_to_image_recall_at_10"] > 0.3
    control = ns.train(
        "small", shared / "coco", tmp_path / "control", shuffle_captions=True, **quick
    )
    assert control["text_to_image_recall_at_10"] < 0.07
    features = ["--features", "word-rate", "--features", f"hf:{tmp_path}/model/export"]
    out = str(tmp_path / "out")
    assert (
        main(
            [
                "run",
                str(shared / "alice/bids"),
                out,
                "group",
                "--delays",
                "2",
                "4",
                "6",
                "8",
                *features,
            ]
        )
        == 0
    )
    assert main(["maps", out, "--axes", "3", "--lexical", str(shared / "lexical")]) == 0
    assert list(tmp_path.glob("out/group/*rgb.png"))
