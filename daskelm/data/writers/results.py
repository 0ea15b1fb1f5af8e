"""Predictions as Zarr, NetCDF, Parquet or CSV."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from daskelm.data.writers.replacing import MARK
from daskelm.errors import InputError

SUFFIXES = (".zarr", ".parquet", ".csv", ".nc")
_CHUNK_VALUES = 2**20
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

# Lazy and whole, or else in runs along the first dimension, each in memory.
Results = xr.Dataset | Iterable[xr.Dataset]


def require_writable(name: str, path: Path) -> None:
    """Both formats would take a slash for a group, and NetCDF has rules of its own."""
    pattern = {".zarr": r"[^/]+", ".nc": r"\w([^/]*[^/\s])?"}.get(path.suffix.lower())
    if pattern and (name == "row" or not re.fullmatch(pattern, name)):
        raise InputError(f"A {path.suffix} file cannot hold {name!r}. Write .csv or .parquet.")


def write_arrays(results: Results, path: Path) -> None:
    if isinstance(results, xr.Dataset):
        whole = _portable(results)
    else:
        store = path.with_suffix(".zarr") if path.suffix.lower() == ".nc" else path
        for index, run in enumerate(map(_portable, results)):
            if index:
                run.drop_vars(run.coords).to_zarr(store, append_dim="row", consolidated=False)
            else:
                run.to_zarr(store, encoding=_row_chunks(run), consolidated=False)
        if store == path:
            return
        whole = _portable(xr.open_zarr(store, consolidated=False))
    if path.suffix.lower() == ".nc":
        whole.to_netcdf(path, engine="netcdf4")
    else:  # one task must own each Zarr chunk, or their writes would overwrite each other
        even = {dim: max(sizes) for dim, sizes in whole.unify_chunks().chunksizes.items()}
        whole.chunk(even).to_zarr(path, consolidated=False)


def write_table(runs: Iterable[xr.Dataset], path: Path) -> None:
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    is_csv = path.suffix.lower() == ".csv"
    with ExitStack() as stack:
        writer = schema = None
        for table in map(_as_table, runs):
            table = _safe_for_spreadsheets(table) if is_csv else table
            if writer is None:
                schema = table.schema
                writer = stack.enter_context((CSVWriter if is_csv else ParquetWriter)(path, schema))
            writer.write_table(table.cast(schema))


def _portable(results: xr.Dataset) -> xr.Dataset:
    """Text gets a type of any length, and nothing keeps the chunks or packing of its source."""
    results = results.copy().assign_attrs(MARK)
    for name, variable in [*results.variables.items()]:
        variable.encoding = {
            k: v for k, v in variable.encoding.items() if k in ("units", "calendar")
        }
        if variable.dtype.kind in "UO" and name in results.data_vars:
            text = results[name].astype(object).fillna("")
            results[name] = text.astype(np.dtypes.StringDType())
        elif variable.dtype.kind == "U":
            results[name] = variable.astype(object)
        elif variable.dtype.kind in "mM" and (name in results.data_vars or not variable.encoding):
            since = " since 1970-01-01" * (variable.dtype.kind == "M")
            variable.encoding = {"units": f"microseconds{since}", "dtype": "int64"}
    return results


def _row_chunks(run: xr.Dataset) -> dict[Any, Any]:
    shapes = {name: variable.shape[1:] for name, variable in run.data_vars.items()}
    return {
        name: run[name].encoding
        | {"chunks": (_CHUNK_VALUES // 8 // int(np.prod(rest)) or 1, *rest)}
        for name, rest in shapes.items()
    }


def _as_table(run: xr.Dataset) -> pa.Table:
    """Coordinates first, and then a column for each result, or for each of its classes."""
    dims = [dim for dim in run["prediction"].dims if dim != "target"]
    sizes = {dim: run.sizes[dim] for dim in dims}
    columns = {}
    for name in [*(c for c in run.coords if {*run[c].dims} <= {*dims}), *run.data_vars]:
        variable = run[name].variable
        if extra := [dim for dim in variable.dims if dim not in dims]:
            for place, entry in enumerate(run[extra[0]].values):
                columns[f"{name}_{entry}"] = variable[{extra[0]: place}].set_dims(sizes)
        else:
            columns[str(name)] = variable.set_dims(sizes)
    return pa.table({name: _as_column(v.values.ravel()) for name, v in columns.items()})


def _as_column(values: Any) -> Any:
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    present = ~np.asarray(xr.DataArray(values).isnull())
    return pa.array(values.astype(str), pa.string(), mask=~present)


def _safe_for_spreadsheets(table: pa.Table) -> pa.Table:
    """A leading apostrophe keeps text that starts like a formula from being run as one."""

    def guarded(cells: Any) -> Any:
        if not pa.types.is_string(cells.type):
            return cells
        marked = pc.replace_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
        return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, marked)

    names = guarded(pa.array(table.column_names)).to_pylist()
    return pa.table([guarded(column) for column in table.columns], names)
