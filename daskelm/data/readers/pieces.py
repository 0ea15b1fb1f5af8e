"""Text files, cut at line ends into pieces that tasks can read."""

import os
import shutil
from dataclasses import dataclass
from typing import IO

from daskelm.data.readers.files import File
from daskelm.data.scratch import TemporaryFile

PIECE_BYTES = 24 * 2**20
_LARGEST_WHOLE = 8 * 2**20  # a packed file up to this size is one piece
_LONGEST_RECORD = 2**21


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
    """A copy, which lasts as long as anything here refers to it."""
    copy = TemporaryFile()
    with open(copy.path, "wb") as target, file.open() as source:
        shutil.copyfileobj(source, target, 2**20)
    size = os.path.getsize(copy.path)
    return File(copy.path, copy.path, size, file.stamp, original=file, owner=copy)
