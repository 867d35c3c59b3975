"""The largest recordings that are read, checked from headers before anything is allocated."""

from pathlib import Path

from neurosem.data.errors import InputError

MAX_SAMPLES = 10**6
MAX_ELEMENTS = 10**8
MAX_VALUES = 10**11
_BEST_COMPRESSION = 1100  # deflate cannot do better


def check_size(path: Path, samples: int, elements: int, stored_bytes: int = 0) -> None:
    """Refuse a header that claims more than the limits, or more than its file can hold."""
    if not (
        0 < samples <= MAX_SAMPLES
        and 0 < elements <= MAX_ELEMENTS
        and samples * elements <= MAX_VALUES
    ):
        raise InputError(
            f"{path} claims {samples:,} samples of {elements:,} values. The limits are "
            f"{MAX_SAMPLES:,} samples, {MAX_ELEMENTS:,} values a sample and {MAX_VALUES:,} in all."
        )
    packing = _BEST_COMPRESSION if path.suffix == ".gz" else 1
    if stored_bytes and stored_bytes > path.stat().st_size * packing:
        raise InputError(
            f"{path} is too small for the {stored_bytes:,} bytes that its header claims. "
            "It is cut short or damaged: copy or download it again."
        )
