"""Parquet files, with any Hive partitions in their folders' names."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from daskelm.errors import InputError
from daskelm.files.base import Options
from daskelm.files.pieces import File
from daskelm.files.tables import TableData, Wanted
from daskelm.inputs.chunking import most_rows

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
    names: tuple[str, ...]
    schema: Any

    def __call__(self, piece: _RowGroups) -> pa.Table:
        try:
            columns = [*dict.fromkeys(self.names)]
            table = piece.fragment.to_table(self.schema, columns=columns, use_threads=False)
        except _DAMAGE as error:
            raise InputError(f"{piece.file.name} cannot be read as Parquet: {error}") from None
        return table.select(self.names)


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
            unified = pa.unify_schemas(schemas, promote_options="permissive")
        except _DAMAGE as error:
            raise InputError(f"The files cannot be read as one Parquet table: {error}") from None
        self.schema = pa.schema(
            field.with_type(pa.float64()) if pa.types.is_decimal(field.type) else field
            for field in unified
        )
        super().__init__([n for n in unified.names if not n.startswith("__index_level_")], options)

    def reader(self, wanted: Sequence[Wanted]) -> tuple[Callable[[Any], pa.Table], list[Any], Any]:
        fields = [self.schema.field(column.name) for column in wanted]
        if nested := [field.name for field in fields if pa.types.is_nested(field.type)]:
            raise InputError(f"Column {nested[0]!r} holds lists or records. Leave it out (--drop).")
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
        return _Read(tuple(field.name for field in fields), self.schema), pieces, pa.schema(fields)
