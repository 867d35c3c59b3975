"""How a source and its options are written as one string."""

import json
import re
from typing import Any


def parse_source(text: str) -> dict[str, Any]:
    """``"hf:gpt2,layer=[4,8],pooling=last"`` as ``{"source": "hf:gpt2", "layer": [4, 8], ...}``."""
    source, *options = re.split(r",(?=[a-z_]+=)", text)
    parsed: dict[str, Any] = {"source": source}
    for key, _, value in (option.partition("=") for option in options):
        try:
            parsed[key] = json.loads(value)
        except ValueError:
            parsed[key] = value
    return parsed
