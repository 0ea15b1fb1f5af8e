"""Predictions on a grid as a dataset that follows the CF conventions."""

import re
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr
from xarray.coding.times import infer_datetime_units

from daskelm.data.grids import conventions
from daskelm.data.grids.conventions import attribute, bounds_name, with_bounds
from daskelm.data.grids.decoding import FILLS, RANGES
from daskelm.data.grids.field import VARIABLE_DIM, Field
from daskelm.data.grids.target_arrays import grid_of
from daskelm.data.schema import Schema

_NAME = r"\w([^/]*[^/\s])?"  # that both NetCDF and Zarr can hold
_LONG_NAMES = {"std": "standard deviation of the error of {}", "probability": "probability of {}"}


def cf_dataset(results: xr.Dataset, X: Any, schema: Schema) -> xr.Dataset:
    """`results` has "prediction", and perhaps "std", "probability" and ids. It stays lazy."""
    field = schema.target_field
    data = results.copy() if field is None else _by_target(results, field, schema)
    sources = [] if field is None else [grid_of(field)]
    for source in [*sources, *[X] * isinstance(X, xr.Dataset)]:
        data = with_bounds(data, source)
    for name in data.coords:
        _describe_coordinate(data, name)
    for name, variable in data.data_vars.items():
        if variable.attrs.get("grid_mapping") in data.coords:  # or xarray lists it as a coordinate
            data[name].encoding["grid_mapping"] = variable.attrs["grid_mapping"]
        data[name].attrs.pop("grid_mapping", None)
    now, target = datetime.now(UTC), ", ".join(schema.target_names) or "a target"
    line = f"{now:%Y-%m-%dT%H:%M:%SZ}: predicted by daskelm {version('daskelm')}"
    history = "\n".join(filter(None, [line, str(X.attrs.get("history", ""))]))
    return data.assign_attrs(
        Conventions="CF-1.9", title=f"Predictions of {target}", history=history
    )


def _by_target(results: xr.Dataset, field: Field, schema: Schema) -> xr.Dataset:
    """A variable for each target, under its name and with its attributes."""
    own = [name for name in ("prediction", *_LONG_NAMES) if name in results]
    data = results.drop_vars(own)
    names = field.variables
    is_split = names and all(_is_free(name, results) for name in names)
    for target in names if is_split else [schema.target_name or ""]:
        attrs = field.attributes_of(target if is_split else "")
        for kind in own:
            result = (
                results[kind].sel({VARIABLE_DIM: target}, drop=True) if is_split else results[kind]
            )
            name = f"{target}_{kind}" if is_split else kind
            name = target if kind == "prediction" and _is_free(target, results) else name
            variable = result.variable.copy(deep=False)
            variable.attrs = _attributes(kind, attrs, target or "the target")
            is_narrow = field.dtype == "float32" and variable.dtype.kind == "f"
            variable.encoding = {"dtype": "float32"} if is_narrow else {}
            data[name] = variable
    return data.drop_vars([VARIABLE_DIM] if is_split else [])


def _is_free(name: str, results: xr.Dataset) -> bool:
    is_taken = name in results.variables or name in results.dims
    return bool(re.fullmatch(_NAME, name)) and not is_taken


def _attributes(kind: str, target: dict[str, Any], name: str) -> dict[str, Any]:
    if kind == "prediction":
        return {"long_name": name} | target
    attrs: dict[str, Any] = {key: target[key] for key in ("units", "grid_mapping") if key in target}
    if kind == "probability":
        attrs["units"] = "1"
    elif "standard_name" in target and " " not in target["standard_name"]:
        attrs["standard_name"] = f"{target['standard_name']} standard_error"
    return attrs | {"long_name": _LONG_NAMES[kind].format(name)}


def _describe_coordinate(data: xr.Dataset, name: Any) -> None:
    """Nothing may keep the packing of its source, or name a variable that is not there."""
    coordinate, variable = data[name], data.variables[name]
    parent = next((c for c in data.coords.values() if bounds_name(c) == name), None)
    dropped = *FILLS, *RANGES, "actual_range", "formula_terms", "edges", "bounds", "climatology"
    attrs = {key: value for key, value in variable.attrs.items() if key not in dropped}
    encoding: dict[str, Any] = {} if variable.dtype.kind in "OUT" else {"_FillValue": None}
    for key in "bounds", "climatology":
        if attribute(variable, key) in data.variables:
            encoding[key] = attribute(variable, key)
    time = coordinate if parent is None else parent
    is_date = variable.dtype.kind == "M" or hasattr(next(time.values.flat, None), "calendar")
    if is_date:
        units = attribute(time, "units") or infer_datetime_units(time.values.ravel())
        encoding |= {"units": units, "dtype": np.float64, "_FillValue": None}
        encoding |= {"calendar": calendar} if (calendar := attribute(time, "calendar")) else {}
    if parent is None and is_date and variable.dims == (name,):
        attrs.setdefault("standard_name", "time")
    elif parent is None and conventions.is_latitude(coordinate):
        attrs = {"standard_name": "latitude", "units": "degrees_north"} | attrs
    elif parent is None and conventions.is_longitude(coordinate):
        attrs = {"standard_name": "longitude", "units": "degrees_east"} | attrs
    variable.attrs, variable.encoding = attrs, encoding
