"""Arrays of rows, in memory or not. Nothing lazy is read here."""

import sys
from typing import Any

import numpy as np

from daskelm.linalg.sparse import SparseRows

Container = Any  # has a shape and a dtype, and can be sliced by rows


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance without the import: a value cannot come from a module that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_dask(array: object) -> bool:
    return is_instance(array, "dask.array", "Array")


def is_zarr(array: object) -> bool:
    return is_instance(array, "zarr", "Array")


def is_on_disk(array: object) -> bool:
    return is_zarr(array) or is_instance(array, "h5py", "Dataset")


def is_dask_frame(data: object) -> bool:
    return any(is_instance(data, "dask.dataframe", name) for name in ("DataFrame", "Series"))


def is_query(data: object) -> bool:
    return is_instance(data, "polars", "LazyFrame")


def is_xarray(data: object) -> bool:
    return any(is_instance(data, "xarray", name) for name in ("DataArray", "Dataset"))


def guarded(array: Container) -> Container:
    """The same array, but with an error in place of zeros if its Zarr source is out of reach."""
    if "zarr" not in sys.modules or not (is_zarr(array) or is_dask(array)):
        return array
    from daskelm.data.containers.zarr_sources import guarded_array, guarded_graph

    return guarded_array(array) if is_zarr(array) else guarded_graph(array)


def as_container(data: Any) -> Container:
    if type(data) is np.ndarray or np.ma.isMaskedArray(data) or is_dask(data) or is_on_disk(data):
        return data
    if is_instance(data, "xarray", "DataArray"):
        return data.data
    if is_query(data):
        from daskelm.data.containers.queries import as_dask_frames

        data = as_dask_frames({"x": None, "y": data})["y"]
    if is_dask_frame(data):
        return data.map_partitions(as_container, meta=as_container(data._meta))
    if hasattr(data, "tocsr"):
        return SparseRows(data)
    if hasattr(data, "isna") and np.any(data.isna()):  # as objects, whole numbers stay whole
        return data.to_numpy(object, na_value=None)
    return np.asarray(data)
