"""ImageNet, COCO and Visual Genome, in their official layouts."""

import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from neurosem.data.errors import InputError
from neurosem.io.files import read_text, reading
from neurosem.io.media import list_pictures


@dataclass(frozen=True)
class Example:
    """A picture with its class, its captions, or its objects' descriptions and classes.

    ``triplets`` are (subject, relation, object), as places in ``texts`` and among the relations.
    """

    path: Path
    texts: Sequence[str] = ()
    classes: Sequence[int] = ()
    triplets: Sequence[tuple[int, int, int]] = ()


@dataclass(frozen=True)
class Corpus:
    """``test`` is empty unless the layout has a part for it."""

    train: Sequence[Example]
    test: Sequence[Example] = ()
    labels: dict[str, list[str]] = field(default_factory=dict)


def read_imagenet(root: Path) -> Corpus:
    """A folder for each class under ``train`` and ``val``, or pictures named ``CLASS_anything``."""
    solution = root / "LOC_val_solution.csv"
    rows = read_text(solution).splitlines() if solution.exists() else []
    answers = dict(row.partition(" ")[0].split(",") for row in rows if row)
    root = _first(root, "ILSVRC/Data/CLS-LOC", ".")

    def labelled(folder: Path) -> dict[Path, str]:
        nested = {
            path: each.name
            for each in sorted(folder.glob("[!.]*/"))
            for path in list_pictures(each)
        }
        flat = list_pictures(folder)
        return nested or {
            path: answers.get(path.stem, path.stem.partition("_")[0]) for path in flat
        }

    train, test = labelled(_first(root, "train", "images", ".")), labelled(root / "val")
    classes = {name: index for index, name in enumerate(sorted(set(train.values())))}
    if len(classes) < 2:
        raise InputError(f"{root} needs pictures of two classes or more, as train/CLASS/*.JPEG.")
    if unknown := [path for path, name in test.items() if name not in classes]:
        raise InputError(
            f"{unknown[0]} is of no training class. Sort val into a folder for each class, or add {solution}."
        )
    parts = (
        [Example(path, (), [classes[name]]) for path, name in each.items()]
        for each in (train, test)
    )
    return Corpus(next(parts), next(parts), {"classes": list(classes)})


def read_coco(root: Path) -> Corpus:
    """``annotations/captions_{train,val}YEAR.json``, or one ``captions.json`` with ``images``."""
    if (single := root / "captions.json").exists():
        return Corpus(_captions(single, _first(root, "images", ".")))
    found = sorted(root.glob("annotations/captions_train*.json")) or sorted(
        root.glob("annotations/captions_val*.json")
    )
    if not found:
        raise InputError(
            f"{root} has neither captions.json nor annotations/captions_train2017.json."
        )
    tables = dict.fromkeys([found[-1], found[-1].with_name(found[-1].name.replace("train", "val"))])
    parts = [(table, table.stem.removeprefix("captions_")) for table in tables if table.exists()]
    train, *test = (_captions(table, _first(root, f"images/{name}", name)) for table, name in parts)
    return Corpus(train, test[0] if test else ())


def _captions(table: Path, folder: Path) -> list[Example]:
    with reading(table, "COCO captions"):
        content, texts = json.loads(table.read_bytes()), defaultdict(list)
        for each in content["annotations"]:
            if caption := " ".join(each["caption"].split()):
                texts[each["image_id"]].append(caption)
        names = sorted((each["file_name"], each["id"]) for each in content["images"])
        return [Example(folder / name, texts[key]) for name, key in names if key in texts]


def read_genome(root: Path, min_count: int, min_triplets: int) -> Corpus:
    """``relationships.json``, cleaned as in the thesis's 4.2.5.3, with any ``attributes.json``.

    A predicate needs more than ``min_count`` instances, and must be one of Table 4.2, be one without
    its last word ("sitting on"), or share a line of the alias file with one.
    """
    table = json.loads(
        gzip.decompress(files("neurosem").joinpath("stimuli/genome.json.gz").read_bytes())
    )
    class_of = {
        name: index for index, names in enumerate(table["classes"].values()) for name in names
    }
    path, attributes = root / "relationships.json", _attributes(root / "attributes.json")
    alias = _first(root, "relationship_alias.txt", "predicate_alias.txt")
    lines = read_text(alias).splitlines() if alias.exists() else []
    with reading(path, "Visual Genome's relationships"):
        records = json.loads(path.read_bytes())
        counts = Counter(
            _tidy(each["predicate"]) for record in records for each in record["relationships"]
        )
        relation_of = _merged(
            (name for name, n in counts.items() if n > min_count), table["relations"], lines
        )
        pictures = {
            each.stem: each
            for name in ("VG_100K", "VG_100K_2", "images", "images/VG_100K", "images2/VG_100K_2")
            for each in list_pictures(root / name)
        }
        examples = []
        for record in records:
            objects, triplets = (
                dict[int, tuple[int, str, int]](),
                dict[tuple[int, int, int], None](),
            )
            for each in record["relationships"]:
                ends, relation = (
                    (each["subject"], each["object"]),
                    relation_of.get(_tidy(each["predicate"])),
                )
                kinds = [class_of.get((end["synsets"] or [""])[0], -1) for end in ends]
                if relation is not None and min(kinds) >= 0:
                    subject, other = (
                        objects.setdefault(
                            end["object_id"], (len(objects), _described(end, attributes), kind)
                        )[0]
                        for end, kind in zip(ends, kinds, strict=True)
                    )
                    triplets[subject, relation, other] = None
            if len(triplets) >= min_triplets:
                _, texts, classes = zip(*objects.values(), strict=True)
                picture = pictures.get(
                    name := str(record["image_id"]), root / f"VG_100K/{name}.jpg"
                )
                examples.append(Example(picture, texts, classes, list(triplets)))
    if not examples:
        raise InputError(
            f"No picture of {path} keeps {min_triplets} triplets. Lower min_count or min_triplets."
        )
    return Corpus(
        examples, (), {"classes": list(table["classes"]), "relations": table["relations"]}
    )


def _merged(
    predicates: Iterable[str], relations: list[str], lines: Sequence[str]
) -> dict[str, int]:
    """Each predicate's relation. Alias lines overlap, so they are followed for one step only."""
    aliases = defaultdict[str, list[str]](list)
    for line in lines:
        for name in (names := [_tidy(each) for each in line.split(",")]):
            aliases[name] += names

    def forms(name: str) -> list[str]:
        first = name.partition(" ")[0]
        stem = re.sub("(ing|s)$", "", first)
        return (
            [first, stem, f"{stem}e", stem[:-1]]
            if stem != first
            else [first] * first.endswith("ed")
        )

    known = {name: index for index, name in enumerate(relations)}
    choices = {name: [name, *forms(name), *aliases[name]] for name in predicates}
    found = {name: [known[each] for each in own if each in known] for name, own in choices.items()}
    return {name: own[0] for name, own in found.items() if own}


def _attributes(path: Path) -> dict[int, list[str]]:
    if not path.exists():
        return {}
    with reading(path, "Visual Genome's attributes"):
        things = (each for record in json.loads(path.read_bytes()) for each in record["attributes"])
        return {each["object_id"]: each.get("attributes", []) for each in things}


def _described(thing: dict[str, Any], attributes: dict[int, list[str]]) -> str:
    name = thing["name"] if "name" in thing else thing["names"][0]
    return _tidy(" ".join([*attributes.get(thing["object_id"], []), name]))


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _first(root: Path, *names: str) -> Path:
    return next((root / name for name in names if (root / name).exists()), root / names[-1])
