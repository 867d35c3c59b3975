"""Names of analyses, and users' text as BIDS labels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from neurosem.app.config import Config
from neurosem.features.cache import digest


def settings_of(config: Config) -> dict[str, Any]:
    """The settings that can change a result."""
    return {
        key: value
        for key, value in config.plain().items()
        if key not in ("name", "resources", "report")
    }


def changed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that differ from the defaults, so that a release can add a key and keep the names."""
    return Config.model_validate(settings).model_dump(mode="json", exclude_defaults=True)


def default_name(config: Config, band_names: list[str], dataset: Path) -> str:
    """The bands' names, and a code that differs with any setting and with the dataset."""
    words = [
        word[0].upper() + word[1:]
        for name in band_names
        for word in re.findall("[A-Za-z0-9]+", name)
    ]
    return ("".join(words)[:40] or config.analysis.title()) + digest(
        changed(settings_of(config)), str(dataset.resolve())
    )[:6]


def bids_label(name: str, capital: bool = False) -> str:
    """A name as a BIDS label. One that would lose letters gets a code, to keep it apart."""
    words = re.findall("[A-Za-z0-9]+", name)
    label = "".join(
        word[0].upper() + word[1:] if capital or i else word for i, word in enumerate(words)
    )
    return label[:40] + digest(name)[:6] * (
        len(label) > 40 or not name.isascii() or bool(name) > bool(label)
    )


def bids_labels(names: Sequence[str]) -> list[str]:
    """Labels that stay apart."""
    labels = [bids_label(name) for name in names]
    folded = [label.lower() for label in labels]  # some file systems ignore case
    return [
        label + digest(name)[:6] * (folded.count(label.lower()) > 1)
        for name, label in zip(names, labels, strict=True)
    ]


def subject_label(subject: str) -> str:
    """A BIDS label. One that loses characters gets a code, so that a_1 and a1 stay apart."""
    given = subject.removeprefix("sub-")
    label = re.sub("[^A-Za-z0-9+]", "", given)
    return label if label == given else f"{label}+{digest(given)[:4]}"
