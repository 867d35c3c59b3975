"""Encoding models and semantic maps for fMRI and ECoG."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, since torch takes seconds.
_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: home for home, name in re.findall(r"from (\S+) import (\w+)", _STUB)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neurosem' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
