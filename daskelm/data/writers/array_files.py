"""Predictions as Zarr or NetCDF. Tasks write regions of a Zarr group, which one can convert."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from daskelm.data.filesystems import file_system
from daskelm.data.temporary import temporary_folder
from daskelm.data.writers.replacing import MARK
from daskelm.errors import InputError

_TEXT = np.dtypes.StringDType()


def require_writable(name: str, suffix: str) -> None:
    """Both formats would take a slash for a group, and NetCDF has rules of its own."""
    pattern = {".zarr": r"[^/]+", ".nc": r"\w([^/]*[^/\s])?"}.get(suffix)
    if pattern and (name == "row" or not re.fullmatch(pattern, name)):
        raise InputError(f"A {suffix} file cannot hold {name!r}. Write .csv or .parquet.")


def portable(results: xr.Dataset) -> xr.Dataset:
    """Text gets a type of any length, and times that have no units yet get exact ones."""
    results = results.copy().assign_attrs(MARK)
    for name, variable in [*results.variables.items()]:
        if variable.dtype.kind in "UO" and name in results.data_vars:
            values = variable.data
            text = values.map_blocks(_as_text, dtype=_TEXT) if variable.chunks else _as_text(values)
            results[name] = variable.copy(data=text)
        elif variable.dtype.kind == "U":
            results[name] = variable.astype(object)
        elif variable.dtype.kind in "mM" and "units" not in variable.encoding:
            since = " since 1970-01-01" * (variable.dtype.kind == "M")
            variable.encoding = {"units": f"microseconds{since}", "dtype": "int64"}
    return results


def begin_zarr(results: xr.Dataset, url: str) -> None:
    """Write all but the values that are lazy. Their chunks are Dask's."""
    results.to_zarr(url, mode="w-", compute=False, consolidated=False)


def write_region(
    url: str, values: Mapping[str, xr.Variable[Any, Any]], region: Mapping[Any, slice]
) -> None:
    xr.Dataset(values).to_zarr(url, mode="r+", region=region, consolidated=False)


def write_netcdf(results: xr.Dataset, url: str, staged: Sequence[str], staged_at: str) -> None:
    """The values of the `staged` variables come from a Zarr group, a chunk at a time."""
    results, (system, path) = results.copy(), file_system(url)
    # HDF5 takes one writer, and on a worker Dask would hand the chunks back to the cluster.
    with dask.config.set(scheduler="synchronous"):
        if staged:
            group = portable(xr.open_zarr(staged_at, consolidated=False, decode_timedelta=True))
            for name in staged:
                results.variables[name].data = group[name].data
        if path == url:
            results.to_netcdf(path, engine="netcdf4")
            return
        with temporary_folder() as folder:  # HDF5 needs a file that it can seek in
            results.to_netcdf(folder / "draft.nc", engine="netcdf4")
            system.put_file(str(folder / "draft.nc"), path)


def _as_text(values: Any) -> Any:
    return np.where(pd.isna(values), "", values.astype(object)).astype(_TEXT)
