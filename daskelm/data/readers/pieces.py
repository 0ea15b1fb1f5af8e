"""Text files, cut at line ends into pieces that tasks can read."""

import os
import re
import shutil
from dataclasses import dataclass

from daskelm.data.readers.files import File
from daskelm.data.temporary import TemporaryFile

PIECE_BYTES = 24 * 2**20
_LARGEST_WHOLE = 8 * 2**20  # a packed file up to this size is one piece
_LONGEST_RECORD = 2**21  # DuckDB's limit too
_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class Piece:
    file: File
    start: int = 0
    stop: int | None = None

    @property
    def is_last(self) -> bool:
        return self.stop in (None, self.file.size)

    def read(self) -> bytes:
        with self.file.open() as file:
            if self.stop is None:
                return file.read()
            file.seek(self.start)
            return file.read(self.stop - self.start)


def cut(file: File, *, escape: str | None = None) -> list[Piece]:
    """With an `escape` for quotes, no cut falls within a quoted cell."""
    if file.size <= (_LARGEST_WHOLE if file.is_packed else PIECE_BYTES // 2):
        return [Piece(file)]
    file = _unpacked(file) if file.is_packed else file
    step = file.size // (2 * -(-file.size // (2 * PIECE_BYTES))) + 1
    pieces, start = [], 0
    with file.open() as stream:
        while start + step < file.size:
            stream.seek(start + step)
            ahead = stream.read(_LONGEST_RECORD)
            while not _LINE_END.search(ahead) and (more := stream.read(_LONGEST_RECORD)):
                ahead += more
            if escape and b'"' in ahead:  # which may close a cell that began in this piece
                stream.seek(start)
                length = record_end(stream.read(step + len(ahead)), step, escape)
            else:
                length = step + record_end(ahead, 0, None)
            pieces.append(Piece(file, start, start := start + length))
    return pieces if start == file.size else [*pieces, Piece(file, start, file.size)]


def record_end(content: bytes, after: int, escape: str | None) -> int:
    """The next line end outside quotes. A stray quote leaves none, and then any will do."""
    n_quotes, counted, first = 0, 0, None
    for line_end in _LINE_END.finditer(content, after):
        line = counted, (counted := line_end.end())
        n_quotes += content.count(b'"', *line) if escape else 0
        if escape == "\\":
            n_quotes -= content[slice(*line)].replace(b"\\\\", b"").count(b'\\"')
        if n_quotes % 2 == 0:
            return counted
        first = first or counted
    return first or len(content)


def _unpacked(file: File) -> File:
    """A copy, which lasts as long as anything here refers to it."""
    copy = TemporaryFile()
    with open(copy.path, "wb") as target, file.open() as source:
        shutil.copyfileobj(source, target, 2**20)
    size = os.path.getsize(copy.path)
    return File(copy.path, copy.path, size, file.stamp, original=file, owner=copy)
