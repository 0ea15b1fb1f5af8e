"""Parquet files, read a run of row groups at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskelm.data.containers.chunking import most_rows
from daskelm.data.readers.files import File
from daskelm.data.readers.request import Options, Request
from daskelm.data.readers.tabular.tables import Plan, TableData, Wanted
from daskelm.errors import InputError


class ParquetData(TableData):
    def __init__(
        self, files: list[File], options: Options, keys: Mapping[str, Any] | None = None
    ) -> None:
        self.footers = [_Footer.of(file) for file in files]
        names: dict[str, None] = {}
        for footer in self.footers:  # a later file may add columns, or spell one in capitals
            known = {name.casefold() for name in names}
            names |= dict.fromkeys(name for name in footer.names if name.casefold() not in known)
        index = (self.footers[0].schema.pandas_metadata or {}).get("index_columns", ())
        stored = [name for name in names if not name.startswith("__index_level_")]
        super().__init__(files, stored, options, keys)
        self.optional_names |= {name for name in index if isinstance(name, str)}

    def plan(self, wanted: Sequence[Wanted], request: Request) -> Plan:
        schema = pa.schema((column.name, self._type(column)) for column in wanted)
        enough = most_rows(8 * len(wanted))
        pieces = [
            [_RowGroups(footer.file, run) for run in footer.runs(enough)] for footer in self.footers
        ]
        return Plan(_Read(schema), pieces, schema)

    def _type(self, column: Wanted) -> Any:
        """One that holds the column of every file. Where it has no values, its type is a guess."""
        holders = [(f, name) for f in self.footers if (name := _spelled(column.name, f.names))]
        if len({f.schema.field(name).type for f, name in holders}) > 1:
            holders = [(f, name) for f, name in holders if f.has_values(name)] or holders[:1]
        stored = {f.schema.field(name).type: f.file for f, name in holders}
        if any(map(pa.types.is_nested, stored)):
            raise InputError(
                f"Column {column.name!r} holds vectors, lists or records. Leave it out (--drop)."
            )
        types = {_plain(kind, column): file for kind, file in stored.items()}
        if len(types) == 1:
            return next(iter(types))
        families = {_family(kind): file for kind, file in types.items()}
        if len(families) > 1 and column.read_as not in ("category", "label", "id"):
            (one, first), (other, second), *_ = families.items()
            raise InputError(
                f"Column {column.name!r} holds {one} in {first.name}, but {other} in "
                f"{second.name}. Rewrite one, or pass --categorical or --drop {column.name!r}."
            )
        return _widest([*types]) if len(families) == 1 else pa.string()


@dataclass(frozen=True)
class _Footer:
    file: File
    schema: Any
    names: list[str]
    lengths: list[int]  # of the row groups

    @classmethod
    def of(cls, file: File) -> _Footer:
        with _opened(file) as opened:
            schema, groups = opened.schema_arrow, range(opened.num_row_groups)
            lengths = [opened.metadata.row_group(group).num_rows for group in groups]
        if repeated := [name for name in schema.names if schema.get_field_index(name) < 0]:
            raise InputError(f"{file.name} has two columns named {repeated[0]!r}. Rename one.")
        return cls(file, schema, schema.names, lengths)

    def has_values(self, name: str) -> bool:
        with _opened(self.file) as opened:
            batches = opened.iter_batches(columns=[name], use_threads=False)
            return any(not _is_empty(batch[name]) for batch in batches)

    def runs(self, enough: int) -> list[tuple[int, ...]]:
        runs: list[list[int]] = [[]]
        n_rows = 0
        for group, length in enumerate(self.lengths):
            if runs[-1] and n_rows + length > enough:
                runs.append([])
                n_rows = 0
            runs[-1].append(group)
            n_rows += length
        return [*map(tuple, runs)]


@dataclass(frozen=True)
class _RowGroups:
    file: File
    groups: tuple[int, ...]


@dataclass(frozen=True)
class _Read:
    schema: Any

    def __call__(self, piece: _RowGroups) -> pa.Table:
        version = piece.file.version() if any(piece.groups[:1]) else None  # not the first piece
        with _opened(piece.file, version and _metadata(piece.file, version)) as opened:
            stored = opened.schema_arrow.names
            names = [_spelled(name, stored) for name in self.schema.names]
            present = [*dict.fromkeys(filter(None, names))]
            table = opened.read_row_groups(piece.groups, present, use_threads=False)
        columns = [table[name] if name else pa.nulls(len(table)) for name in names]
        return pa.table([*map(_cast, columns, self.schema, strict=True)], schema=self.schema)


@contextmanager
def _opened(file: File, metadata: Any = None) -> Iterator[Any]:
    try:
        with _source(file) as source:
            yield pq.ParquetFile(
                source,
                metadata=metadata,
                pre_buffer=not file.is_local,  # joins the requests for neighbouring columns
                coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's year 9999 wraps around
            )
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} cannot be read as Parquet: {error}") from None


@lru_cache(maxsize=8)
def _metadata(file: File, version: str) -> Any:
    """Kept for the file's next piece, since a large file's footer takes long to parse."""
    with _opened(file) as opened:
        return opened.metadata


def _source(file: File) -> Any:
    """A suffix such as .gz names the compression within a Parquet file."""
    if file.member:
        return pa.BufferReader(file.head(-1))
    return pa.OSFile(file.path) if file.is_local else file.system.open(file.path, cache_type="none")


def _spelled(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    return next((own for own in names if own.casefold() == name.casefold()), None)


def _plain(kind: Any, column: Wanted) -> Any:
    if pa.types.is_dictionary(kind):
        values = _plain(kind.value_type, column)
        return pa.dictionary(pa.int32(), values) if values == pa.string() else values
    if pa.types.is_decimal(kind):
        return pa.float64() if column.read_as in (None, "number") else pa.string()
    return pa.string() if "binary" in str(kind) or "string" in str(kind) else kind


def _family(kind: Any) -> str:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "dates"
    if pa.types.is_duration(kind):
        return "durations"
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    return "numbers" if is_number else "text"


def _widest(types: Sequence[Any]) -> Any:
    """Of one family. Dates without a zone count as UTC, as they do everywhere."""
    if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in types):
        return pa.int64()
    zone = "UTC" if any(getattr(kind, "tz", None) for kind in types) else None
    return {
        "numbers": pa.float64(),
        "dates": pa.timestamp("us", zone),
        "durations": pa.duration("us"),
        "text": pa.dictionary(pa.int32(), pa.string()),
    }[_family(types[0])]


def _is_empty(column: Any) -> bool:
    return bool(pc.all(pc.is_null(column, nan_is_null=True), min_count=0).as_py())


def _cast(column: Any, field: Any) -> Any:
    if column.type == field.type:
        return column
    if _is_empty(column):
        return pa.nulls(len(column), field.type)
    if _family(field.type) != "text":
        return column.cast(field.type, safe=False)  # which may round, to microseconds or floats
    try:
        return column.cast(pa.string()).cast(field.type)
    except pa.ArrowInvalid:
        raise InputError(f"Column {field.name!r} holds bytes, not text. Leave it out.") from None
