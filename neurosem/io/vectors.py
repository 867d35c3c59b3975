"""word2vec, GloVe and fastText tables, indexed once and then read a row at a time."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from neurosem.data.errors import InputError
from neurosem.io.files import reading

MAX_DIMS = 2**16
_KIND = "word2vec, GloVe or fastText vectors"
_BUFFER = 2**20
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")


def is_fasttext_model(path: Path) -> bool:
    """Whether a file starts as fastText's models do: with its mark or, in the oldest, small numbers."""
    with reading(path, _KIND), _open(path) as file:
        head = file.read(8)
    return head.startswith(_FASTTEXT_MODEL) or head[2:4] == head[6:8] == bytes(2)


def _open(path: Path, buffering: int = _BUFFER) -> IO[bytes]:
    return (
        cast("IO[bytes]", igzip.open(path))
        if path.suffix == ".gz"
        else path.open("rb", buffering=buffering)
    )


class VectorFile:
    """A table of word vectors, as text or in word2vec's binary form, perhaps gzipped.

    Attributes
    ----------
    words : where each word's numbers start. A word that comes twice keeps its first row.
    dims : the length of a vector.
    """

    subwords = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.words: dict[str, int] = {}
        with reading(path, _KIND), _open(path) as file:
            count = self._read_header(file)
            rows = self._index_binary(file) if self._binary else self._index_text(file)
        if count is not None and rows < count:
            raise InputError(
                f"{path} ends after {rows:,} of its {count:,} words. Download it again."
            )

    def read(self, words: Sequence[str]) -> NDArray[np.float32]:
        """The vectors (words, dims) of words that are all in `words`."""
        vectors = np.empty((len(words), self.dims), np.float32)
        with reading(self.path, _KIND), _open(self.path, buffering=2**13) as file:
            for row in sorted(range(len(words)), key=lambda row: self.words[words[row]]):
                file.seek(self.words[words[row]])
                if self._binary:
                    vectors[row] = np.frombuffer(file.read(4 * self.dims), "<f4")
                else:
                    vectors[row] = np.array(file.readline().split(), np.float32)
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise InputError(
                f"{self.path}: the vector of {words[int(finite.argmin())]!r} is not finite."
            )
        return vectors

    def _read_header(self, file: IO[bytes]) -> int | None:
        """Find the form and the length of a vector, and leave ``file`` at the first word."""
        head = file.read(_BUFFER)
        if head.startswith(b"\x80"):
            raise InputError(
                f"{self.path} is a pickle, which can run code. If gensim saved it and you trust "
                "it, give the option format=gensim."
            )
        body = head.removeprefix(codecs.BOM_UTF8).lstrip()
        first, _, rest = body.partition(b"\n")
        fields = first.split()
        if len(fields) == 2 and all(field.isdigit() for field in fields):
            count, self.dims = map(int, fields)
            self._binary = _trailing_numbers(rest.lstrip().partition(b"\n")[0]) < min(self.dims, 3)
        else:
            lines = [line for line in body.split(b"\n", 20)[:20] if line.strip()]
            sizes = [_trailing_numbers(line) for line in lines]
            count, self.dims, self._binary, rest = (
                None,
                max(sizes, key=sizes.count, default=0),
                False,
                body,
            )
        if not 0 < self.dims <= MAX_DIMS:
            raise InputError(
                f"{self.path} does not hold {_KIND}: each row needs a word and up to {MAX_DIMS:,} "
                "numbers."
            )
        file.seek(len(head) - len(rest))
        return count

    def _index_text(self, file: IO[bytes]) -> int:
        offset, rows = file.tell(), 0
        for line in file:
            word, separator = line[:256].split(None, 1)[:1], b" "
            if word:
                end = line.index(word[0]) + len(word[0])
                separator = line[end : end + 1] or separator
                if (
                    line.count(separator, end) - line.endswith((b" \n", b" \r\n", b" "))
                    != self.dims
                ):
                    head, *numbers = line.rsplit(None, self.dims)  # a token that holds spaces
                    if len(numbers) != self.dims:
                        raise InputError(
                            f"{self.path}: row {rows + 1} has {len(numbers)} numbers, not "
                            f"{self.dims}."
                        )
                    word, end = [head.strip()], len(head)
                self.words.setdefault(word[0].decode(errors="replace"), offset + end)
                rows += 1
            offset += len(line)
        return rows

    def _index_binary(self, file: IO[bytes]) -> int:
        offset, rows, size, data = file.tell(), 0, 4 * self.dims, b""
        while more := file.read(_BUFFER):
            data, start = data + more, 0
            while 0 <= (space := data.find(b" ", start)) < len(data) - size:
                self.words.setdefault(
                    data[start:space].lstrip(b"\n").decode(errors="replace"), offset + space + 1
                )
                start, rows = space + 1 + size, rows + 1
            offset, data = offset + start, data[start:]
            if len(data) > _BUFFER:
                break
        return rows


def _trailing_numbers(line: bytes) -> int:
    """How many of a line's last fields, after the first, are numbers."""
    count = 0
    for field in reversed(line.split()[1:]):
        try:
            float(field)
        except ValueError:
            break
        count += 1
    return count
