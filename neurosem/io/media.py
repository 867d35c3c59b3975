"""Pictures and sounds."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from neurosem.data.errors import InputError
from neurosem.io.files import reading

MAX_PIXELS = 150_000_000
MAX_SOUND_SAMPLES = 10**9


def list_pictures(folder: Path) -> list[Path]:
    """The picture files in a folder itself."""
    endings = {ending for ending, kind in Image.registered_extensions().items() if kind in _KINDS}
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in endings)


_KINDS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")


def read_picture(path: Path) -> Image.Image:
    """A picture as a viewer shows it: upright, in RGB, and on white where it is transparent."""
    with reading(path, "a picture"), Image.open(path, formats=_KINDS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels.")
        picture: Image.Image = stored
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16"):
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.has_transparency_data:
            picture = Image.alpha_composite(
                Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
            )
        return picture if picture.mode == "RGB" else picture.convert("RGB")


def read_sound(path: Path) -> tuple[NDArray[np.float32], int]:
    """A WAV, FLAC, Ogg or MP3 file's samples, averaged over its channels, and their rate in Hz."""
    import soundfile

    with reading(path, "a WAV, FLAC, Ogg or MP3 sound"), soundfile.SoundFile(path) as file:
        if not 0 < file.frames <= MAX_SOUND_SAMPLES:
            raise InputError(
                f"{path} has {file.frames:,} samples. It needs from 1 to {MAX_SOUND_SAMPLES:,}."
            )
        blocks = []
        while len(block := file.read(2**20, "float32", always_2d=True)):
            blocks.append(block.mean(axis=1))
        return np.concatenate(blocks), file.samplerate
