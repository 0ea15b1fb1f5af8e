"""NetCDF, Zarr and HDF5 files, each opened as an xarray Dataset."""

from functools import partial
from os.path import commonpath, dirname
from typing import Any

import dask.array as da
import xarray as xr
import zarr

from daskelm.data.containers.chunking import as_dask, most_rows, row_bytes
from daskelm.data.containers.recognition import is_zarr
from daskelm.data.containers.zarr_sources import source_store
from daskelm.data.grids.arrangement import GAPS
from daskelm.data.grids.conventions import BARE
from daskelm.data.grids.decoding import FILLS, PACKING, RANGES, decoded, masked
from daskelm.data.readers.files import File
from daskelm.data.readers.gridded import GridData
from daskelm.data.readers.request import Options
from daskelm.errors import InputError


def open_groups(files: list[File], options: Options) -> GridData:
    kind = str(options.format)
    opener = {"netcdf": _open_netcdf, "zarr": _open_zarr, "hdf5": _open_hdf5}[kind]
    folder = commonpath([dirname(file.path) for file in files])
    datasets = {}
    for file in files:
        name = file.path.removeprefix(folder).lstrip("/")
        try:
            datasets[name] = opener(file)
        except (OSError, ValueError) as error:
            raise InputError(f"{name} cannot be read as {kind}: {error}") from None
    if len(files) > 1 and all(data.attrs.get(BARE) for data in datasets.values()):
        return GridData(_end_to_end(datasets), options)
    return GridData(datasets, options)


def _open_netcdf(file: File) -> xr.Dataset:
    source = file.path if file.is_local and not file.is_packed else file.head(-1)
    # xarray shares one handle among all who open a path with equal options, even after the file has
    # been replaced. Reading ignores `clobber`, so that can tell the versions apart.
    options: Any = {"engine": "netcdf4", "cache": False, "clobber": (file.size, file.stamp)}
    return decoded(partial(xr.open_dataset, source, **options))


def _open_zarr(file: File) -> xr.Dataset:
    store = source_store(file.url)
    group = zarr.open(store, mode="r")
    if not isinstance(group, zarr.Group):
        raise ValueError("it is one array. Give the group that holds it and the target.")
    arrays = {name: array for name, array in group.arrays() if array.ndim}
    named = (
        getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
        for array in arrays.values()
    )
    if not all(named):
        return _plain(arrays)
    dataset = decoded(partial(xr.open_zarr, store, chunks=None, consolidated=False))
    return dataset[sorted(map(str, dataset.data_vars))].assign_coords(dataset.coords)


def _open_hdf5(file: File) -> xr.Dataset:
    from daskelm.data.readers.hdf5 import arrays_in, is_netcdf

    return _open_netcdf(file) if is_netcdf(file) else _plain(arrays_in(file))


def _plain(arrays: dict[str, Any]) -> xr.Dataset:
    rows = most_rows(max(1, sum(map(row_bytes, arrays.values()))))
    variables = {}
    for name, array in sorted(arrays.items()):
        values = as_dask(array, rows) if is_zarr(array) else array.lazy(rows)
        attrs = {key: array.attrs[key] for key in (*FILLS, *PACKING, *RANGES) if key in array.attrs}
        variable = xr.Variable(_plain_dims(name, array), values, attrs or {BARE: True})
        variable.encoding = {"dtype": array.dtype} if attrs else {}
        variables[name] = masked(variable) if attrs else variable
    has_gaps = any(key in array.attrs for array in arrays.values() for key in (*FILLS, *RANGES))
    return xr.Dataset(variables, attrs={BARE: True, GAPS: has_gaps})


def _plain_dims(name: Any, array: Any) -> tuple[str, ...]:
    return f"rows_{array.shape[0]}", *(f"{name}_axis_{axis}" for axis in range(1, array.ndim))


def _end_to_end(files: dict[str, xr.Dataset]) -> xr.Dataset:
    """Plain arrays of one name, in the order of the files."""
    variables = {}
    for name in dict.fromkeys(name for data in files.values() for name in data.data_vars):
        holders = {file: data[name] for file, data in files.items() if name in data}
        if 1 < len(holders) < len(files):
            raise InputError(f"{min({*files} - {*holders})} lacks the array {name!r}.")
        if len({array.shape[1:] for array in holders.values()}) > 1:
            raise InputError(f"The rows of {name!r} have different shapes in {[*holders][:5]}.")
        values = da.concatenate([array.data for array in holders.values()])
        variables[name] = xr.Variable(_plain_dims(name, values), values, {BARE: True})
    has_gaps = any(data.attrs[GAPS] for data in files.values())
    return xr.Dataset(variables, attrs={BARE: True, GAPS: has_gaps})
