"""CSV and TSV files, read a piece at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import duckdb
import pyarrow as pa

from daskelm.data.readers.files import File
from daskelm.data.readers.pieces import Piece, cut
from daskelm.data.readers.request import Options, Request
from daskelm.data.readers.tabular import cells, totals
from daskelm.data.readers.tabular.dialects import (
    HEAD_BYTES,
    Dialect,
    database_with,
    footer_of,
    sample_of,
    sniff,
    tidied,
)
from daskelm.data.readers.tabular.tables import Plan, TableData, Wanted
from daskelm.errors import InputError

_UNDERSCORE_IN_NUMBER = re.compile(rb"_(?<=\d_)\d")  # DuckDB reads 2023_01 as 202301


class DelimitedData(TableData):
    advice = " If those are not its header, use --header, --skip-rows or --separator."

    def __init__(self, files: list[File], options: Options) -> None:
        filled = [replace(file, encoding=options.encoding) for file in files if file.size]
        if not filled:
            raise InputError(f"{files[0].name} is empty.")
        self.sample = sample_of(filled[0].head(HEAD_BYTES), options)
        self.dialect = sniff(self.sample, filled[0], options)
        super().__init__(filled, [name for name in self.dialect.names if name], options)

    def plan(self, wanted: Sequence[Wanted], request: Request) -> Plan:
        first, dialect = self.files[0], self.dialect
        content = tidied(self.sample, is_lined_up=dialect.is_lined_up)
        with database_with(content, Piece(first)) as (database, path):
            sample = dialect.scan(database, path, from_start=True).to_arrow_table()
        texts = [sample[dialect.column(column.name, first)] for column in wanted]
        parsers, self.conventions = cells.choose_parsers(
            wanted, texts, dialect.separator, self.options, request.conventions
        )
        options = replace(self.options, header=dialect.has_header)  # a short file may not show it
        jobs = []
        for file in self.files:
            pieces = cut(file, escape=dialect.escape)
            known = dialect if file is first else None  # a whole file's task can find it out
            if len(pieces) > 1 and known is None:
                known = sniff(sample_of(file.head(HEAD_BYTES), options), file, options)
            jobs.append([(piece, known) for piece in pieces])
        is_for_prediction = request.expected is not None and "y" not in request.others
        schema = pa.schema([(parser.name, parser.type) for parser in parsers])
        return Plan(_Read(parsers, options, is_for_prediction), jobs, schema)


@dataclass(frozen=True)
class _Read:
    parsers: tuple[cells.Parser, ...]
    options: Options
    keeps_every_row: bool  # so that predictions stay level with theirs; not blank ones at the end

    def __call__(self, job: tuple[Piece, Dialect | None]) -> pa.Table:
        piece, dialect = job
        content = piece.read()
        dialect = dialect or sniff(sample_of(content, self.options), piece.file, self.options)
        may_total = piece.is_last and self.options.skip_footer is None and not self.keeps_every_row
        if may_total:
            totals.require_no_total_label(content, footer_of(content, 1), piece.file)
        elif piece.is_last:
            content = content[: footer_of(content, self.options.skip_footer or 0).start]
        table = self._parsed(tidied(content, is_lined_up=dialect.is_lined_up), piece, dialect)
        if may_total:
            totals.require_no_sums(table, piece.file, is_whole=not piece.start)
        return table

    def _parsed(self, content: bytes, piece: Piece, dialect: Dialect) -> pa.Table:
        pairs = [(parser, dialect.column(parser.name, piece.file)) for parser in self.parsers]
        filled = (f"c{place} IS NOT NULL" for place, name in enumerate(dialect.names) if name)
        counts = "true" if self.keeps_every_row else " OR ".join(filled)
        # DuckDB's own parser is twice as fast as SQL, for as long as every number is plain.
        plain = {c for _, c in pairs} - {c for parser, c in pairs if not parser.is_plain}
        body = content.find(b"\n") + 1 if dialect.has_header and not piece.start else 0
        if content.find(b"_", body) >= 0 and _UNDERSCORE_IN_NUMBER.search(content, body):
            plain = set()
        with database_with(content, piece) as (database, path):

            def parse(numbers: set[str]) -> pa.Table:
                rows = dialect.scan(database, path, from_start=not piece.start, numbers=numbers)
                parsed = (c if c in numbers else parser.sql(c) for parser, c in pairs)
                return rows.filter(counts).project(", ".join(parsed)).to_arrow_table()

            try:
                return parse(plain)
            except duckdb.ConversionException:  # a cell such as NA or 1,000, for SQL to judge
                return parse(set())
