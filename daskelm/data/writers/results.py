"""Predictions and the ids of their rows as one dataset, whatever containers they come in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from daskelm.data.containers.pairing import shuffles_behind
from daskelm.data.containers.queries import as_dask_frames, as_pandas
from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_instance, is_query
from daskelm.data.schema import Schema
from daskelm.errors import InputError


def with_ids(X: Any, ids: Any) -> tuple[Any, Any]:
    """X and the columns to carry along, such that one reading of the rows gives them all."""
    if (ids is None or not len(ids)) and shuffles_behind(X):
        raise InputError(
            "A join, sort or shuffle leaves the order of X's rows open, so a file of bare "
            "predictions would not line up with them. Pass ids= to name a column to carry along."
        )
    if is_query(X) and isinstance(ids, str | list | tuple) and ids:
        X = as_dask_frames({"x": X})["x"]
    if not isinstance(ids, str | list | tuple):
        return X, {} if ids is None else ids
    names = [*dict.fromkeys([ids] if isinstance(ids, str) else ids)]
    if hasattr(type(X), "to_pandas") and not isinstance(X, xr.Dataset | xr.DataArray):
        X = as_pandas(X)
    known = X.variables if isinstance(X, xr.Dataset) else getattr(X, "columns", ())
    if strays := [name for name in names if name not in known]:
        raise InputError(f"X has no column {strays[0]!r} to carry along as an id.")
    return X, {name: X[name] for name in names}


def row_dims(results: xr.Dataset) -> list[Any]:
    """Those along which a table of the results has a row for each entry."""
    return [dim for dim in results["prediction"].dims if dim != "target"]


@dataclass(frozen=True)
class Layout:
    schema: Schema
    results: tuple[str, ...]  # "prediction", and perhaps "probability" and "std"
    ids: tuple[Any, ...]

    def __post_init__(self) -> None:
        taken = {*self.results, *["target"] * bool(self.schema.y_shape)}
        for name in self.ids:
            if name in taken or (name == "class" and "probability" in taken):
                raise InputError(f"The id column {name!r} has the name of a result. Rename it.")

    def dataset(self, *columns: Any) -> xr.Dataset:
        """From the results and then the ids."""
        given = dict(zip([*self.results, *self.ids], columns, strict=True))
        _require_same_rows(given["prediction"], {name: given[name] for name in self.ids})
        order = *self.ids, *self.results
        dataset = xr.Dataset({str(name): self._labelled(name, given[name]) for name in order})
        # CSV gives every number as a float, but a class 3 is not to come back as 3.0.
        if (classes := self.schema.classes) is not None and classes.dtype.kind == "f":
            if "class" in dataset.coords:
                dataset["class"] = classes.astype(np.int64)
            if not hasattr(given["prediction"], "dims"):  # on a grid, NaN marks masked cells
                dataset["prediction"] = dataset["prediction"].astype(np.int64)
        return dataset

    def _labelled(self, name: str, values: Any) -> xr.DataArray:
        if isinstance(values, xr.DataArray):
            return values
        array = xr.DataArray(values if is_dask(values) else _plain(values))
        if name in self.ids and array.ndim != 1:
            raise InputError(f"The id {name!r} has shape {array.shape}, but needs one entry a row.")
        if array.ndim == 1:
            return array.rename(dim_0="row")
        axis, entries = "class" if name == "probability" else "target", self.schema.classes
        if axis == "target" or entries is None:
            entries = self.schema.target_labels
        return array.rename(dim_0="row", dim_1=axis).assign_coords({axis: entries})


def _require_same_rows(prediction: Any, ids: Mapping[str, Any]) -> None:
    for name, values in ids.items():
        if is_instance(values, "pandas", "Series") and hasattr(prediction, "index"):
            is_same = values.index.equals(prediction.index)
        elif isinstance(values, xr.DataArray):
            shared = {*values.indexes} & {*getattr(prediction, "indexes", ())}
            is_same = all(values.indexes[dim].equals(prediction.indexes[dim]) for dim in shared)
        else:
            is_same = not is_dask_frame(values) and len(values) == len(prediction)
        if not is_same:
            raise unpaired(name)


def unpaired(name: str) -> InputError:
    return InputError(
        f"The id {name!r} does not have the rows of X, in their order. Put it into X, and pass its "
        "name."
    )


def _plain(values: Any) -> Any:
    if not is_instance(values, "pandas", "Series"):
        return np.asarray(values)
    if getattr(values.dtype, "tz", None):
        values = values.astype("string")  # which alone keeps the zone in every format
    return values.to_numpy(object if values.dtype.kind in "iub" and values.hasnans else None)
