"""NetCDF, Zarr and HDF5: named arrays, opened as an xarray Dataset."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import xarray as xr
import zarr

from daskelm.data.containers.chunking import as_dask, most_rows, row_bytes
from daskelm.data.containers.grids import BARE, CODES, FEATURES, variables_behind
from daskelm.data.containers.recognition import is_zarr
from daskelm.data.containers.zarr_sources import source_store
from daskelm.data.readers.files import File
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError


class GridData(Data):
    noun = "array"

    def __init__(self, dataset: xr.Dataset, options: Options) -> None:
        self.dataset, self.options = dataset, options
        self.names = [*map(str, dataset.data_vars), *map(str, dataset.coords)]

    def select(self, request: Request) -> dict[str, Any]:
        expected, targets = request.expected, request.others.get("y", ())
        known = variables_behind(expected.names, self.names) if expected and expected.names else []
        if known and request.features is None:
            names = self.resolved(known)
        else:
            names = request.chosen(self._candidates(targets))
        data = self._along(next(iter([*targets, *names]), None))
        if not names and targets and request.features is None:  # a lone map: learn it from position
            names = request.chosen(
                [str(dim) for dim in data[targets[0]].dims if dim in data.coords]
            )
        if not names:
            raise InputError(f"There are no features beside the target among {self.names}.")
        if marks := self.options.missing_numbers:
            data = data.map(lambda v: v.where(~v.isin(marks)) if v.dtype.kind in "iuf" else v)
            data.attrs.clear()
        x = data[names]
        for target in targets:  # its own dimensions are samples too, unless they list targets
            along = data[target].coords
            numeric = [
                d for d in data[target].dims if d in along and along[d].dtype.kind not in "OUT"
            ]
            x = x.assign_coords({dim: along[dim] for dim in numeric if dim != "target"})
        if len(known) == len(names) and {*known}.isdisjoint(names):  # such as X_test for X_train
            x, names = x.rename(dict(zip(names, known, strict=True))), known
        codes = self.resolved(self.options.categorical)
        x.attrs = {FEATURES: names, CODES: codes, BARE: data.attrs.get(BARE, False)}
        others = {role: _joined(data, role, wanted) for role, wanted in request.others.items()}
        return {"X": x, **others}

    def _candidates(self, targets: Sequence[str]) -> list[str]:
        """The variables on the target's grid, but not cell bounds."""
        data = self._along(next(iter(targets), None))
        bounds = {variable.attrs.get("bounds") for variable in data.coords.values()}
        grid = {*data[targets[0]].dims} if targets else {*data.dims}
        return [str(n) for n, v in data.data_vars.items() if grid & {*v.dims} and n not in bounds]

    def _along(self, name: str | None) -> xr.Dataset:
        """Plain arrays name no dimensions. Those as long as this one share its rows."""
        if name is None or not self.dataset.attrs.get(BARE):
            return self.dataset
        return self.dataset.rename_dims({self.dataset[name].dims[0]: "row"})


def _joined(data: xr.Dataset, role: str, names: Sequence[str]) -> Any:
    if role == "ids":
        return xr.Dataset({name: data[name].variable for name in names})
    if len(names) == 1:
        return data[names[0]]
    return data[[*names]].to_dataarray("target").transpose(..., "target")


def open_groups(files: list[File], options: Options) -> GridData:
    kind = str(options.format)
    opener = {"netcdf": _open_netcdf, "zarr": _open_zarr, "hdf5": _open_hdf5}[kind]
    datasets = []
    for file in files:
        try:
            datasets.append(opener(file))
        except (OSError, ValueError) as error:
            raise InputError(f"{file.name} cannot be read as {kind}: {error}") from None
    try:
        return GridData(datasets[0] if len(datasets) == 1 else _combined(datasets), options)
    except (ValueError, KeyError) as error:
        raise InputError(f"The files do not fit together as one dataset: {error}") from None


def _combined(datasets: list[xr.Dataset]) -> Any:
    if datasets[0].attrs.get(BARE):
        names = map(str, datasets[0].data_vars)
        return _plain({name: da.concatenate([d[name].data for d in datasets]) for name in names})
    first, last = datasets[0], datasets[-1]
    # Such as the time, where each file is one moment.
    steps = [
        n for n, c in first.coords.items() if not (c.ndim or c.variable.equals(last[n].variable))
    ]
    lazy = [dataset.chunk("auto").expand_dims(steps[:1]) for dataset in datasets]
    alike: Any = {
        "data_vars": "minimal",
        "coords": "minimal",
        "compat": "override",
        "join": "exact",
    }
    if not lazy[0].indexes:
        return xr.concat(lazy, next(iter(lazy[0].dims)), **alike)
    return xr.combine_by_coords(lazy, combine_attrs="drop", **alike)


def _open_netcdf(file: File) -> xr.Dataset:
    source = file.path if file.is_local and not file.is_packed else file.head(-1)
    raw = xr.open_dataset(source, engine="netcdf4", decode_times=False, cache=False)
    try:
        return xr.decode_cf(raw, decode_timedelta=False)
    except ValueError:  # climatologies count from a year 0, which no calendar has
        return raw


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
    if all(named):
        dataset: xr.Dataset = xr.open_zarr(store, chunks=None, consolidated=False)
        return dataset[sorted(map(str, dataset.data_vars))].assign_coords(dataset.coords)
    return _plain(arrays)


def _open_hdf5(file: File) -> xr.Dataset:
    from daskelm.data.readers.hdf5 import arrays_in

    return _plain(arrays_in(file))


def _plain(arrays: dict[str, Any]) -> xr.Dataset:
    rows = most_rows(max(1, sum(map(row_bytes, arrays.values()))))
    variables = {
        name: (
            (f"rows_{array.shape[0]}", *(f"{name}_axis_{axis}" for axis in range(1, array.ndim))),
            as_dask(array, rows) if is_zarr(array) else array.lazy(rows),
        )
        for name, array in sorted(arrays.items())
    }
    return xr.Dataset(variables, attrs={BARE: True})
