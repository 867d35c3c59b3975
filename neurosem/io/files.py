"""Reading with errors that name the file, fingerprints, and writing that is all or nothing."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from neurosem.data.errors import InputError

type File = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**28


def cache_folder() -> Path:
    """Where features, fetched lists and pycortex subjects are kept."""
    from platformdirs import user_cache_path  # the trainer also runs where this is absent

    return Path(os.environ.get("NEUROSEM_CACHE") or user_cache_path("neurosem")).absolute()


def require(path: Path) -> Path:
    """``path``, if it is a file with its content."""
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link whose content is absent. Get the file, "
            "for example with `datalad get` or `git annex get`."
        )
    if not path.is_file():
        raise InputError(
            f"{path} is a folder, not a file." if path.exists() else f"{path} does not exist."
        )
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty.")
    if size < 1024 and path.read_bytes().startswith(
        (b"/annex/objects/", b"version https://git-lfs")
    ):
        raise InputError(
            f"{path} is only a pointer. Get the file with `datalad get` or `git lfs pull`."
        )
    return path


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one message that names it."""
    require(path)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind}: {cause}") from error


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    """A file's text."""
    with reading(path, "text"):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MB for a text file."
            )
        return path.read_text(encoding)


def fingerprint(path: Path) -> str:
    """The SHA-256 of a file's content."""
    state = require(path).stat()
    return _sha256(path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@cache
def _sha256(path: Path, *unchanged: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same ending, which takes the place of ``path`` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A hidden scratch folder inside ``folder``, from which files can be moved into place."""
    draft = folder / f".draft-{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def move(draft: Path, path: Path) -> None:
    """Rename a file once its content is on the disk."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
