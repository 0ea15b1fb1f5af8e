"""Files on any file system, and text files cut at line ends into pieces that tasks can read."""

import io
import lzma
import os
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tempfile import mkstemp
from typing import IO, Any, Self

import dask
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from daskelm.errors import InputError

PIECE_BYTES = 24 * 2**20
_LARGEST_WHOLE = 8 * 2**20  # a packed file up to this size is one piece
_LONGEST_RECORD = 2**21


@dataclass(frozen=True)
class File:
    system: Any
    path: str
    size: int
    stamp: str  # changes when the content does
    is_folder: bool = False
    encoding: str | None = None  # of text that is not UTF-8
    original: "File | None" = None  # if this is an unpacked copy

    @classmethod
    def of(cls, system: Any, path: str, info: dict[str, Any]) -> Self:
        stamp = info.get("ETag") or info.get("mtime") or system.ukey(path)
        return cls(system, path, info["size"], str(stamp), info["type"] == "directory")

    def __repr__(self) -> str:
        """What identifies the content."""
        file = self.original or self
        return f"File{file.path, file.size, file.stamp, file.encoding}"

    def __dask_tokenize__(self) -> str:
        return f"{self!r}{self.path}"

    @property
    def name(self) -> str:
        return (self.original or self).path.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def is_packed(self) -> bool:
        """Then it can only be read from its start."""
        return bool(self.encoding or infer_compression(self.path))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Unpacked, and as UTF-8."""
        try:
            with self.system.open(self.path, compression=infer_compression(self.path)) as file:
                yield _Utf8(file, self.encoding) if self.encoding else file
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.name} is cut short or damaged: {error}.") from None
        except (UnicodeError, LookupError) as error:
            raise InputError(f"--encoding does not suit {self.name}: {error}.") from None

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)


class _Utf8(io.BufferedReader):
    def __init__(self, file: IO[bytes], encoding: str) -> None:
        super().__init__(io.BytesIO())
        self._text = io.TextIOWrapper(file, encoding, newline="")

    def read(self, size: int | None = -1) -> bytes:
        return self._text.read(size).encode()


@dataclass(frozen=True)
class Piece:
    file: File
    start: int = 0
    stop: int | None = None

    def read(self) -> bytes:
        with self.file.open() as file:
            if self.stop is None:
                return file.read()
            file.seek(self.start)
            return file.read(self.stop - self.start)


def cut(file: File, *, has_quotes: bool = False) -> list[Piece]:
    """With quotes, the file is read once here, since a line can end within a quoted cell."""
    if file.size <= (_LARGEST_WHOLE if file.is_packed else PIECE_BYTES // 2):
        return [Piece(file)]
    file = _unpacked(file) if file.is_packed else file
    step = file.size // (2 * -(-file.size // (2 * PIECE_BYTES))) + 1
    pieces: list[Piece] = []
    with file.open() as stream:
        while (start := stream.tell()) < file.size:
            if has_quotes:
                finish_record(stream, stream.read(step))
            else:
                stream.seek(min(start + step, file.size))
                stream.readline()
            pieces.append(Piece(file, start, stream.tell()))
    return pieces


def finish_record(stream: IO[bytes], begun: bytes) -> None:
    """Read on to a line end outside quotes. A stray quote leaves none, so any line end will do."""
    n_quotes = begun.count(b'"') + stream.readline().count(b'"')
    first_end = stream.tell()
    while n_quotes % 2:
        line = stream.readline()
        n_quotes += line.count(b'"')
        if not line or stream.tell() > first_end + _LONGEST_RECORD:
            stream.seek(first_end)
            return


def _unpacked(file: File) -> File:
    """A copy in Dask's temporary directory, which lasts as long as anything here refers to it."""
    handle, path = mkstemp(prefix="daskelm-", dir=dask.config.get("temporary-directory", None))
    copy = File(LocalFileSystem(), path, 0, file.stamp, original=file)
    try:
        with os.fdopen(handle, "wb") as target, file.open() as source:
            shutil.copyfileobj(source, target, 2**20)
    except BaseException:
        os.remove(path)
        raise
    copy = replace(copy, size=os.path.getsize(path))
    weakref.finalize(copy, os.remove, path)
    return copy
