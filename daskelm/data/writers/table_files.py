"""Predictions as Parquet or CSV. Tasks write a piece each, and one task joins the pieces."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from pyarrow import feather

from daskelm.data.filesystems import file_system
from daskelm.data.writers.results import row_dims
from daskelm.errors import InputError

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class WrittenRun:
    """Consecutive rows of the table, in a file of their own."""

    url: str
    n_rows: int
    schema: pa.Schema
    gapped: frozenset[str]  # the columns that have empty cells
    form: xr.Dataset  # the results without any row

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        system, path = file_system(self.url)
        with system.open(path) as file:
            return feather.read_table(file, columns, use_threads=False)


def write_run(folder: str, run: xr.Dataset) -> WrittenRun:
    table, url = _as_table(run), f"{folder}/{uuid4().hex}.arrow"  # a task may be run twice
    system, path = file_system(url)
    with system.open(path, "wb") as file:
        feather.write_feather(table, file, compression="uncompressed")
    gapped = frozenset(name for name in table.column_names if table[name].null_count)
    form = run.isel(dict.fromkeys(row_dims(run), slice(0))).copy(deep=True)
    return WrittenRun(url, len(table), table.schema, gapped, form)


def join_runs(runs: Sequence[WrittenRun], url: str) -> None:
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    schema, (system, path) = _common_schema(runs), file_system(url)
    if url.lower().endswith(".csv"):
        prepared, new_writer = _safe_for_spreadsheets, CSVWriter
    else:  # trying a dictionary on measurements takes longer than writing them
        repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
        prepared, new_writer = pa.table, partial(ParquetWriter, use_dictionary=repetitive)
    header = prepared(schema.empty_table()).schema
    with system.open(path, "wb") as file, new_writer(file, header) as writer:
        for run in runs:
            writer.write_table(prepared(run.read().cast(schema)))


def lazy_dataset(runs: Sequence[WrittenRun]) -> xr.Dataset:
    """The results again, now that the lengths of their runs are known."""
    import dask.array as da

    schema, form = _common_schema(runs), runs[0].form
    gapped = frozenset().union(*(run.gapped for run in runs))
    runs = [run for run in runs if run.n_rows] or runs[:1]
    dataset = xr.Dataset()
    for name, variable in form.data_vars.items():
        columns = [*_columns_of(form, str(name))]
        kind = schema.field(columns[0]).type
        if columns[0] in gapped and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            kind = pa.string()  # an array of those has no way to show a gap
        dataset[name] = (
            variable.dims,
            da.map_blocks(
                _ReadColumns(runs, columns, kind, variable.ndim),
                name=f"written-{uuid4().hex}",
                chunks=(tuple(run.n_rows for run in runs), *variable.shape[1:]),
                meta=np.empty((0,) * variable.ndim, pa.array([], kind).to_numpy(False).dtype),
            ),
        )
    return dataset.assign_coords(form.coords)


@dataclass(frozen=True)
class _ReadColumns:
    runs: Sequence[WrittenRun]
    columns: list[str]
    kind: pa.DataType
    ndim: int

    def __call__(self, block_id: tuple[int, ...] = (0,)) -> Any:
        table = self.runs[block_id[0]].read(self.columns)
        values = [table[name].cast(self.kind).to_numpy() for name in self.columns]
        return values[0] if self.ndim == 1 else np.column_stack(values)


def _common_schema(runs: Sequence[WrittenRun]) -> pa.Schema:
    """A run's own types can depend on its values, as when all of a column's are missing."""
    fields = []
    for name in runs[0].schema.names:
        kinds = {run.schema.field(name).type for run in runs} - {pa.null()}
        kind = pa.string()
        with suppress(pa.ArrowException):
            schemas = [pa.schema({name: each}) for each in kinds or [kind]]
            kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        fields.append((name, kind))
    return pa.schema(fields)


def _as_table(run: xr.Dataset) -> pa.Table:
    """Coordinates first, and then a column for each result, or for each of its classes."""
    sizes = {dim: run.sizes[dim] for dim in row_dims(run)}
    columns = {}
    for name in [*(c for c in run.coords if {*run[c].dims} <= {*sizes}), *run.data_vars]:
        for column, variable in _columns_of(run, str(name)).items():
            if column in columns:
                raise InputError(f"Two columns would be called {column!r}. Rename the id.")
            columns[column] = _as_column(variable.set_dims(sizes).values.ravel())
    return pa.table(columns)


def _columns_of(run: xr.Dataset, name: str) -> dict[str, xr.Variable[Any, Any]]:
    variable, dims = run.variables[name], row_dims(run)
    if not (extra := [dim for dim in variable.dims if dim not in dims]):
        return {name: variable}
    entries = enumerate(run[extra[0]].values)
    return {f"{name}_{entry}": variable[{extra[0]: place}] for place, entry in entries}


def _as_column(values: Any) -> Any:
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    if pd.api.types.infer_dtype(values) in ("integer", "boolean", "empty"):
        with suppress(OverflowError):
            return pa.array(values, from_pandas=True)
    return pa.array(values.astype(str), pa.string(), mask=pd.isna(values))


def _safe_for_spreadsheets(table: pa.Table) -> pa.Table:
    """A leading apostrophe keeps text that starts like a formula from being run as one."""

    def guarded(cells: Any) -> Any:
        if not pa.types.is_string(cells.type):
            return cells
        marked = pc.replace_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
        return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, marked)

    names = guarded(pa.array(table.column_names)).to_pylist()
    return pa.table([guarded(column) for column in table.columns], names)
