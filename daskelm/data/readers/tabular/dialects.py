"""How a CSV file is laid out, as DuckDB finds and then parses it."""

import os
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from uuid import uuid4

import duckdb
from fsspec.implementations.memory import MemoryFileSystem

from daskelm.data.readers.files import File
from daskelm.data.readers.pieces import Piece, record_end
from daskelm.data.readers.request import Options
from daskelm.data.readers.tabular import cells
from daskelm.data.readers.tabular.tables import require_few_columns
from daskelm.errors import InputError

_SAMPLE_BYTES = 2**20
_BLANK = b",;|\t\r\n "
HEAD_BYTES = 2**22  # leaves room to finish the sample's last line
_OFFLINE = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str
    skip_rows: int
    has_header: bool
    names: tuple[str, ...]
    is_lined_up: bool = False  # with runs of spaces

    def scan(
        self, database: Any, path: str, *, from_start: bool, numbers: Collection[str] = ()
    ) -> Any:
        """Columns named by position, and all as text but for `numbers`."""
        keys = (f"c{place}" for place in range(len(self.names)))
        return database.read_csv(
            path,
            auto_detect=False,
            columns={key: "DOUBLE" if key in numbers else "VARCHAR" for key in keys},
            delimiter=self.separator,
            quotechar='"',
            escapechar=self.escape,
            header=self.has_header and from_start,
            skiprows=self.skip_rows if from_start else 0,
        )

    def column(self, name: str, file: File) -> str:
        """Files may order their columns as they like."""
        spellings = self.names if name in self.names else [own.casefold() for own in self.names]
        if (spelling := name if name in self.names else name.casefold()) not in spellings:
            raise InputError(f"{file.name} has no column {name!r}, which the first file has.")
        return f"c{spellings.index(spelling)}"


def tidied(content: bytes, *, is_lined_up: bool) -> bytes:
    """DuckDB takes one kind of line end, one space between cells and none on a blank line."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if is_lined_up:
        return b"\n".join(b" ".join(_words(line)) for line in content.split(b"\n"))
    has_spaces = b" " in content and b" \n" in content
    return re.sub(rb"\n +(?=\n)", b"\n", content) if has_spaces else content


def sample_of(head: bytes, options: Options) -> bytes:
    sample = head[: record_end(head[:HEAD_BYTES], _SAMPLE_BYTES, '"')]
    is_whole = len(sample) == len(head)
    return head[: footer_of(head, options.skip_footer or 0).start] if is_whole else sample


def footer_of(content: bytes, n_lines: int) -> slice:
    """Where the last lines are. Blank lines are not counted, and those at the end are left out."""
    start = stop = record_end(content, _text_end(content, len(content)), None)
    for _ in range(n_lines):
        end = _text_end(content, start)
        line_feed = content.rfind(b"\n", 0, end)
        start = max(line_feed, content.rfind(b"\r", line_feed + 1, end)) + 1
    return slice(start, stop)


def _text_end(content: bytes, end: int) -> int:
    """As `rstrip` would find it, but without a copy of the content."""
    while end and content[end - 1] in _BLANK:
        end -= 1
    return end


def sniff(sample: bytes, file: File, options: Options) -> Dialect:
    if (hint := re.match(rb"(?:\xef\xbb\xbf)?sep=(.)[\r\n]", sample)) and not options.skip_rows:
        options = replace(options, separator=hint[1].decode("latin-1"), skip_rows=1)  # Excel's
    is_lined_up = options.separator in (None, " ") and _is_lined_up(sample, options)
    sample = tidied(sample, is_lined_up=is_lined_up)
    require_few_columns(max(map(sample.partition(b"\n")[0].count, (b",", b";", b"\t"))))
    # DuckDB takes numbers with decimal commas for text, and so a first line of them for a header.
    is_numbers = re.match(rb"(?=.*\d,\d)(?=.*[;\t])[-\d,;\t \r]+\n", sample)
    given = {
        "delim": " " if is_lined_up else options.separator or _steady_separator(sample),
        "skip": options.skip_rows,
        "header": False if is_numbers and options.header is None else options.header,
        "quote": '"',
        "comment": "",
    }
    given = {name: value for name, value in given.items() if value is not None}
    arguments = "".join(f", {name} = ${name}" for name in given)
    with database_with(sample, Piece(file)) as (database, path):
        separator, escape, skip_rows, has_header, columns = database.execute(
            "SELECT Delimiter, Escape, SkipRows, HasHeader, Columns "
            f"FROM sniff_csv($path{arguments})",
            {"path": path, **given},
        ).fetchall()[0]
        names = tuple(column["name"] for column in columns)
        dialect = Dialect(separator, "\\" if escape == "\\" else '"', skip_rows, False, names)
        first = (*dialect.scan(database, path, from_start=True).limit(1).fetchall(), ())[0]
    if options.header is None:
        is_numbered = len(first) > 2 and first == tuple(map(str, range(len(first))))  # by pandas
        has_header = is_numbered or (has_header and not cells.are_numbers_with_gaps(first, options))
    if not has_header:
        names = tuple(f"column{place:0{len(str(len(names) - 1))}}" for place in range(len(names)))
    else:  # as written: DuckDB invents names for blank and repeated ones
        names = tuple(re.sub(r"^[,;\s]+$", "", name or "").strip() for name in first)
    if len(names) == 1 and not options.separator and re.search(r"[,;\t|]", sample.decode()):
        raise InputError(
            f"The lines of {file.name} do not all have the same number of cells. Mend them, skip "
            "any above the header with --skip-rows, or name the --separator."
        )
    if skip_rows and not has_header and options.skip_rows is None:
        raise InputError(
            f"The first {skip_rows} line(s) of {file.name} have another number of cells than the "
            "rest. Mend the header, or pass --skip-rows if they are not one."
        )
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{file.name} has two columns named {repeated[0]!r}. Rename one.")
    return replace(dialect, names=names, has_header=has_header, is_lined_up=is_lined_up)


def _words(line: bytes) -> list[bytes]:
    return re.findall(rb'"(?:[^"]|"")*"|\S+', line) if b'"' in line else line.split()


def _is_lined_up(sample: bytes, options: Options) -> bool:
    """Whether spaces alone part the cells, and are not single ones around empty cells."""
    lines = [line for line in sample.splitlines()[options.skip_rows :][:200] if line.strip()]
    counts = {len(_words(line)) for line in lines}
    if len(counts) != 1 or counts == {1}:
        return False
    if options.separator:
        return any(b" ".join(_words(line)) != line for line in lines)
    has_number = re.search(rb"(^|\s)-?[\d.]+(\s|$)", lines[-1])  # or it may be one column of names
    return bool(has_number) and not all(re.search(rb"[,;\t|]", line) for line in lines)


def _steady_separator(sample: bytes) -> str | None:
    """A semicolon or tab that each line has equally often. DuckDB can prefer decimal commas."""
    lines = re.sub(rb'"[^"]*"', b"", sample[: 2**16]).splitlines()[:-1]
    for mark in b";\t":
        counts = {line.count(mark) for line in lines if line.strip()}
        if len(counts) == 1 and 0 not in counts:
            return chr(mark)
    return None


@contextmanager
def database_with(content: bytes, piece: Piece) -> Iterator[tuple[Any, str]]:
    """DuckDB, and a path at which it finds the content."""
    memory, path = MemoryFileSystem(), f"memory://{uuid4().hex}"
    memory.pipe_file(path, content)
    try:
        yield _database(os.getpid(), threading.get_ident()), path
    except duckdb.Error as error:
        raise InputError(_explained(str(error), piece)) from None
    finally:
        memory.rm_file(path)


@lru_cache(maxsize=256)
def _database(process: int, thread: int) -> Any:
    """One for each thread, since starting one takes as long as parsing 2 MB."""
    database = duckdb.connect(config=_OFFLINE)  # type: ignore[arg-type]
    database.register_filesystem(MemoryFileSystem())
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    database.execute("SET enable_external_file_cache = false")  # no piece is read again
    return database


def _explained(message: str, piece: Piece) -> str:
    """DuckDB's advice names its own options, so only its account of the cause is kept."""
    if cells.PREFIX in message:
        return f"In {piece.file.name}, {message.partition(cells.PREFIX)[2]}"
    cause = re.split(r"Possible (fixes|Solution)|The search space", message.partition(": ")[2])[0]
    if re.search("(?i)unicode|utf-8|utf-16", cause):
        return (
            f"{piece.file.name} is not UTF-8 text. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16."
        )
    where = f", counting lines from byte {piece.start:,}" if piece.start else ""
    return (
        f"{piece.file.name} cannot be read as CSV{where}: "
        f"{' '.join(re.sub(r'memory://[0-9a-f]+', piece.file.name, cause).split())[:400]} "
        "Mend the file, or pass --separator or --skip-rows."
    )
