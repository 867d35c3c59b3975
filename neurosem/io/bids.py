"""BIDS names, and the inheritance of sidecars and events.

bids2table parses the names. Its index and its inheritance are not used, because they pass over
folders with a dot in their name and sidecars that do not parse, and tell run-1 from run-01.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids2table import parse_bids_entities

from neurosem.data.errors import InputError
from neurosem.io.files import read_text, reading

_ORDER = (
    "sub",
    "ses",
    "task",
    "acq",
    "hemi",
    "space",
    "res",
    "den",
    "desc",
    "set",
    "contrast",
    "stat",
)
_FIELD = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class BidsFile:
    """A file and the entities of its name, with ``suffix`` and ``ext``."""

    path: Path
    entities: Mapping[str, str]

    @classmethod
    def of(cls, path: Path) -> "BidsFile":
        return cls(path, parse_bids_entities(Path(path.name)))


def same_label(a: str, b: str) -> bool:
    """Whether two entity values are the same; 1 and 01 are."""
    return a == b or (a.isdecimal() and b.isdecimal() and int(a) == int(b))


def natural(text: str) -> list[int | str]:
    """The sorting key that puts run-2 before run-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def file_name(entities: Mapping[str, str], suffix: str, extension: str) -> str:
    """The BIDS name with these entities."""
    return (
        "_".join([*(f"{key}-{entities[key]}" for key in _ORDER if key in entities), suffix])
        + extension
    )


def fill(pattern: str, entities: Mapping[str, str], keep: Sequence[str] = ()) -> str:
    """A path with each ``{entity}`` replaced by its value, apart from those to ``keep``."""

    def value(match: re.Match[str]) -> str:
        if match[1] in keep:
            return match[0]
        if match[1] not in entities:
            raise InputError(
                f"The path {pattern} asks for {match[0]}, but the recording has only "
                f"{dict(entities)}."
            )
        return entities[match[1]]

    return _FIELD.sub(value, pattern)


def matching(root: Path, pattern: str) -> Iterator[BidsFile]:
    """The files that fit a pattern such as ``data/{sub}/{task}.hf5``, with those entities."""
    whole = (root / pattern).as_posix()
    fixed = whole.rindex("/", 0, len(re.split(r"[{*]", whole)[0]))
    if whole.startswith(f"{root.as_posix()}/"):  # its own name is no pattern
        fixed = max(fixed, len(root.as_posix()))
    base, rest = Path(whole[: fixed + 1]), whole[fixed + 1 :]
    parts, expression = _FIELD.split(rest), ""
    for index, part in enumerate(parts):
        if index % 2 == 0:
            expression += re.escape(part).replace(r"\*", "[^/]*")
        else:
            expression += f"(?P={part})" if part in parts[1:index:2] else f"(?P<{part}>[^/.][^/]*?)"
    for path in base.glob(re.sub(r"\*+", "*", _FIELD.sub("*", rest))):
        if match := re.fullmatch(expression, path.relative_to(base).as_posix()):
            yield BidsFile(path, match.groupdict() | {"ext": "".join(path.suffixes[-2:])})


class Inheritance:
    """Finds the files that apply to a recording, in its dataset and in the raw one behind it."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._listed: dict[Path, list[BidsFile]] = {}

    def applying(self, file: BidsFile, suffix: str, extension: str) -> list[Path]:
        """Files whose entities are all the recording's too, from the most general to the nearest."""
        return [each.path for level in self._levels(file, suffix, extension) for each in level]

    def nearest(self, file: BidsFile, suffix: str, extension: str) -> Path | None:
        """The one file that applies most closely."""
        levels = [level for level in self._levels(file, suffix, extension) if level]
        if not levels:
            return None
        *others, best = levels[-1]
        if others and len(others[-1].entities) == len(best.entities):
            raise InputError(
                f"Both {others[-1].path} and {best.path.name} apply to {file.path.name}. Remove "
                "one."
            )
        return best.path

    def beside(self, file: BidsFile, suffix: str, desc: str) -> list[BidsFile]:
        """Files with this suffix and ``desc`` next to a recording, and of that recording."""
        wanted = {**file.entities, "suffix": suffix, "desc": desc}
        return [
            f for f in self._list(file.path.parent) if "desc" in f.entities and _applies(f, wanted)
        ]

    def metadata(self, file: BidsFile) -> tuple[dict[str, Any], list[Path]]:
        """A recording's merged sidecars, and their paths."""
        paths = self.applying(file, file.entities.get("suffix", "bold"), ".json")
        merged: dict[str, Any] = {}
        for path in paths:
            merged |= read_json(path)
        return merged, paths

    def _levels(self, file: BidsFile, suffix: str, extension: str) -> Iterator[list[BidsFile]]:
        wanted = {**file.entities, "suffix": suffix}
        steps = [
            f"{key}-{file.entities[key]}" for key in ("sub", "ses") if key in file.entities
        ] + ["ieeg" if file.entities.get("suffix") == "ieeg" else "func"]
        folders = [
            root.joinpath(*steps[:depth]) for root in self._roots for depth in range(len(steps) + 1)
        ]
        for folder in dict.fromkeys([*folders, file.path.parent]):
            found = [
                f
                for f in self._list(folder)
                if f.entities.get("ext") == extension and _applies(f, wanted)
            ]
            yield sorted(found, key=lambda each: len(each.entities))

    def _list(self, folder: Path) -> list[BidsFile]:
        if folder not in self._listed:
            self._listed[folder] = [BidsFile.of(path) for path in sorted(folder.glob("[!.]*.*"))]
        return self._listed[folder]


def _applies(file: BidsFile, wanted: Mapping[str, str]) -> bool:
    own = file.entities
    return "suffix" in own and all(
        key == "ext"
        or (key, own["suffix"]) == ("space", "electrodes")
        or same_label(own[key], wanted.get(key, ""))
        for key in own
    )


def read_json(path: Path) -> dict[str, Any]:
    """A JSON file that holds one object."""
    text = read_text(path)
    with reading(path, "a JSON object"):
        return {**json.loads(text)}
