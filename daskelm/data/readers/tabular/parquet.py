"""Parquet files, with any Hive partitions in their folders' names."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from daskelm.data.containers.chunking import most_rows
from daskelm.data.readers.files import File
from daskelm.data.readers.request import Options, Request
from daskelm.data.readers.tabular.tables import ReadAs, Reader, TableData, Wanted
from daskelm.errors import InputError

_DAMAGE = (pa.ArrowException, OSError)


@dataclass(frozen=True)
class _RowGroups:
    file: File
    fragment: Any

    def __repr__(self) -> str:
        return f"{self.file!r}{[group.id for group in self.fragment.row_groups]}"

    __dask_tokenize__ = __repr__


@dataclass(frozen=True)
class _Read:
    stored: Any  # the schema of the files
    wanted: Any  # and of the result

    def __call__(self, piece: _RowGroups) -> pa.Table:
        try:
            columns = [*dict.fromkeys(self.wanted.names)]
            table = piece.fragment.to_table(self.stored, columns=columns, use_threads=False)
        except _DAMAGE as error:
            raise InputError(f"{piece.file.name} cannot be read as Parquet: {error}") from None
        return pa.table([_cast(table[f.name], f) for f in self.wanted], schema=self.wanted)


def _cast(column: Any, field: Any) -> Any:
    try:
        return column.cast(field.type)
    except pa.ArrowInvalid:
        raise InputError(f"Column {field.name!r} holds bytes, not text. Leave it out.") from None


def _as_wanted(field: Any, read_as: ReadAs) -> Any:
    if pa.types.is_nested(field.type):
        raise InputError(f"Column {field.name!r} holds lists or records. Leave it out (--drop).")
    if pa.types.is_decimal(field.type):
        return field.with_type(pa.string() if read_as == "id" else pa.float64())
    return field.with_type(pa.string()) if "binary" in str(field.type) else field


class ParquetData(TableData):
    def __init__(self, files: list[File], options: Options) -> None:
        try:
            dataset = ds.dataset(
                [file.path for file in files],
                filesystem=None if files[0].is_local else files[0].system,
                format="parquet",
                partitioning="hive",
                partition_base_dir=posixpath.commonpath([posixpath.dirname(f.path) for f in files]),
            )
            self.fragments = [*zip(files, dataset.get_fragments(), strict=True)]
            schemas = [
                dataset.schema,
                *(fragment.physical_schema for _, fragment in self.fragments),
            ]
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        except _DAMAGE as error:
            raise InputError(f"The files cannot be read as one Parquet table: {error}") from None
        index = (self.schema.pandas_metadata or {}).get("index_columns", ())
        self.index_names = [name for name in index if isinstance(name, str)]
        names = [name for name in self.schema.names if not name.startswith("__index_level_")]
        super().__init__(files, names, options)

    def reader(self, wanted: Sequence[Wanted], request: Request) -> Reader:
        schema = pa.schema(_as_wanted(self.schema.field(c.name), c.read_as) for c in wanted)
        pieces, enough = [], most_rows(8 * len(wanted))
        for file, fragment in self.fragments:
            runs: list[list[int]] = [[]]
            n_rows = 0
            for group in fragment.row_groups:
                if runs[-1] and n_rows + group.num_rows > enough:
                    runs, n_rows = [*runs, []], 0
                runs[-1].append(group.id)
                n_rows += group.num_rows
            pieces += [_RowGroups(file, fragment.subset(row_group_ids=run)) for run in runs]
        return _Read(self.schema, schema), pieces, schema
