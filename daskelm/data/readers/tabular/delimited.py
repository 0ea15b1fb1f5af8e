"""CSV and TSV files, read a piece at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import duckdb
import pyarrow as pa

from daskelm.data.readers.files import File
from daskelm.data.readers.pieces import Piece, cut
from daskelm.data.readers.request import Options, Request
from daskelm.data.readers.tabular import cells
from daskelm.data.readers.tabular.dialects import (
    HEAD_BYTES,
    Dialect,
    database_with,
    sample_of,
    sniff,
)
from daskelm.data.readers.tabular.tables import Reader, TableData, Wanted
from daskelm.errors import InputError


@dataclass(frozen=True)
class _Read:
    names: tuple[str, ...]
    parsers: tuple[cells.Parser, ...]
    options: Options
    keeps_blank_rows: bool  # but for those that end a file

    def __call__(self, job: tuple[Piece, Dialect | None]) -> pa.Table:
        piece, known = job
        content = piece.read()
        if self.keeps_blank_rows and piece.stop in (None, piece.file.size):
            content = _without_blank_end(content)
        dialect = known or sniff(sample_of(content), piece.file, self.options)
        columns = [dialect.column(name, piece.file) for name in self.names]
        pairs = [*zip(self.parsers, columns, strict=True)]
        filled = (f"c{place} IS NOT NULL" for place, name in enumerate(dialect.names) if name)
        counts = "true" if self.keeps_blank_rows else " OR ".join(filled)
        with database_with(content, piece) as (database, path):
            scan = partial(dialect.scan, database, path, from_start=not piece.start)
            # DuckDB's own parser is twice as fast as SQL, for as long as every number is plain.
            numbers = {*columns} - {column for parser, column in pairs if not parser.is_plain}
            with suppress(duckdb.Error):
                if numbers:
                    parsed = (c if c in numbers else parser.sql(c) for parser, c in pairs)
                    rows = scan(numbers=numbers).filter(counts)
                    return rows.project(", ".join(parsed)).to_arrow_table()
            parsed = (parser.sql(column) for parser, column in pairs)
            return scan().filter(counts).project(", ".join(parsed)).to_arrow_table()


class DelimitedData(TableData):
    advice = " If those are not its header, use --header, --skip-rows or --separator."

    def __init__(self, files: list[File], options: Options) -> None:
        self.files = [replace(file, encoding=options.encoding) for file in files if file.size]
        if not self.files:
            raise InputError(f"{files[0].name} is empty.")
        self.sample = sample_of(self.files[0].head(HEAD_BYTES))
        self.dialect = sniff(self.sample, self.files[0], options)
        super().__init__(self.files, [name for name in self.dialect.names if name], options)

    def reader(self, wanted: Sequence[Wanted], request: Request) -> Reader:
        first, dialect = self.files[0], self.dialect
        with database_with(self.sample, Piece(first)) as (database, path):
            sample = dialect.scan(database, path, from_start=True).to_arrow_table()
        texts = [sample[dialect.column(column.name, first)] for column in wanted]
        parsers, self.conventions = cells.choose_parsers(
            wanted, texts, dialect.separator, self.options, request.conventions
        )
        jobs = []
        for file in self.files:
            pieces = cut(file, has_quotes=b'"' in self.sample)
            known = dialect if file is first else None  # a whole file's task can find it out
            if len(pieces) > 1 and known is None:
                known = sniff(sample_of(file.head(HEAD_BYTES)), file, self.options)
            jobs += [(piece, known) for piece in pieces]
        # Predictions must stay level with their rows.
        is_for_prediction = request.expected is not None and "y" not in request.others
        read = _Read(tuple(c.name for c in wanted), parsers, self.options, is_for_prediction)
        return read, jobs, pa.schema([(parser.name, parser.type) for parser in parsers])


def _without_blank_end(content: bytes) -> bytes:
    line_end = content.find(b"\n", len(content.rstrip(b",;|\t\r\n ")))
    return content if line_end < 0 else content[: line_end + 1]
