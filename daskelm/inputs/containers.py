"""Whatever holds the user's data, as a NumPy, Zarr or Dask array. Nothing lazy is read here."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.errors import InputError

Container = Any  # numpy.ndarray, zarr.Array or dask.array.Array


@dataclass(frozen=True)
class Features:
    array: Container  # (row, feature)
    names: tuple[str, ...] | None

    def matched(self, n_features: int, names: Sequence[str] | None, model: str) -> "Features":
        """These features in a fitted model's order."""
        if names and self.names and tuple(names) != self.names:
            places = {name: place for place, name in enumerate(self.names)}
            if missing := [name for name in names if name not in places]:
                raise InputError(
                    f"X lacks {len(missing)} of the model's features, such as {missing[0]!r}. "
                    "Columns are matched by name."
                )
            return Features(self.array[:, [places[name] for name in names]], tuple(names))
        if self.array.shape[1] != n_features:
            raise InputError(
                f"X has {self.array.shape[1]} features, but {model} is expecting {n_features} "
                "features as input. Pass the columns that it was fitted on."
            )
        return self


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance without the import: a value cannot come from a module that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_dask(array: object) -> bool:
    return is_instance(array, "dask.array", "Array")


def is_zarr(array: object) -> bool:
    return is_instance(array, "zarr", "Array")


def as_container(data: Any, name: str) -> Container:
    if type(data) is np.ndarray or np.ma.isMaskedArray(data) or is_dask(data) or is_zarr(data):
        return data
    if is_instance(data, "xarray", "DataArray"):
        return data.data
    if hasattr(data, "to_dask_array"):
        return data.to_dask_array()
    if hasattr(data, "tocsr"):
        raise TypeError(f"{name} is sparse, and sparse input is not supported. Use .toarray().")
    return np.asarray(data)


def as_features(data: Any) -> Features:
    array = as_container(data, "X")
    if array.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    if array.shape[1] != array.shape[1]:  # NaN
        raise InputError("The width of X is unknown. Call X.compute_chunk_sizes() first.")
    if array.shape[1] == 0:
        raise InputError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return Features(array, _column_names(data))


def name_of(data: Any) -> str | None:
    """The name of a Series or DataArray."""
    name = None if is_dask(data) or is_zarr(data) else getattr(data, "name", None)
    return name if isinstance(name, str) else None


def _column_names(data: Any) -> tuple[str, ...] | None:
    if is_instance(data, "xarray", "DataArray"):
        names = data.indexes.get(data.dims[1], ())
    else:
        names = getattr(data, "columns", ())
    if not len(names) or not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < len(names):
        raise InputError("X has two columns with the same name. Rename or drop one.")
    return tuple(map(str, names))
