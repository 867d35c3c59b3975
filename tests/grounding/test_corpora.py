"""The datasets' official layouts, on generated files."""

import json

import pytest

from neurosem.data.errors import InputError
from neurosem.grounding.corpora import read_coco, read_genome, read_imagenet
from tests.datasets import write
from tests.scenes import scenes


def test_coco_keeps_its_own_validation_part(tmp_path):
    for part in ("train2017", "val2017"):
        captions = [{"image_id": 7, "caption": text} for text in (f" A {part}\n dog ", "")]
        table = {"images": [{"id": 7, "file_name": "7.jpg"}], "annotations": captions}
        write(tmp_path / f"annotations/captions_{part}.json", "\ufeff" + json.dumps(table))
    corpus = read_coco(tmp_path)
    assert [(each.path, each.texts) for each in (*corpus.train, *corpus.test)] == [
        (tmp_path / part / "7.jpg", [f"A {part} dog"]) for part in ("train2017", "val2017")
    ]


def test_kaggles_imagenet_needs_its_solution(tmp_path):
    names = ["train/n02/a.JPEG", "train/n01/b.JPEG", "val/ILSVRC2012_val_1.JPEG"]
    for name in names:
        write(tmp_path / "ILSVRC/Data/CLS-LOC" / name, "")
    with pytest.raises(InputError, match="LOC_val_solution"):
        read_imagenet(tmp_path)
    write(
        tmp_path / "LOC_val_solution.csv",
        "ImageId,PredictionString\nILSVRC2012_val_1,n02 1 2 3 4\n",
    )
    corpus = read_imagenet(tmp_path)
    assert [each.classes for each in (*corpus.train, *corpus.test)] == [[0], [1], [1]]


def test_visual_genome_merges_predicates_and_describes_objects(tmp_path):
    [record] = json.loads((scenes(tmp_path, 1) / "relationships.json").read_text())
    first = record["relationships"][0]
    record["relationships"] = [first | {"predicate": p} for p in ("Sitting on", "beside", "zzz")]
    shiny = [
        {"attributes": [{"object_id": first["subject"]["object_id"], "attributes": ["Shiny"]}]}
    ]
    write(tmp_path / "relationships.json", json.dumps([record]))
    write(tmp_path / "attributes.json", json.dumps(shiny))
    write(tmp_path / "relationship_alias.txt", "near,beside\n")
    corpus = read_genome(tmp_path, 0, 1)
    [example] = corpus.train
    assert [corpus.labels["relations"][r] for _, r, _ in example.triplets] == ["sit", "near"]
    assert example.texts[0] == f"shiny {first['subject']['name']}"
