"""What a variable stands for under the CF conventions."""

import re
from typing import Any

import numpy as np
import xarray as xr

BARE = "daskelm_bare"  # an attribute of plain arrays, to which no convention applies
# Attributes that name variables which describe a grid, and are not data on it.
_REFERENCES = "bounds", "climatology", "edges", "grid_mapping", "cell_measures"


def attribute(variable: Any, name: str) -> str:
    """xarray moves some attributes into the encoding as it decodes them."""
    return str(variable.attrs.get(name, variable.encoding.get(name, "")))


def is_longitude(variable: xr.DataArray) -> bool:
    return _is_angle(variable, "E(ast)?", ("lon", "longitude"))


def is_latitude(variable: xr.DataArray) -> bool:
    return _is_angle(variable, "N(orth)?", ("lat", "latitude"))


def is_horizontal(variable: xr.DataArray) -> bool:
    is_projected = re.match("projection_|grid_l", attribute(variable, "standard_name"))
    is_declared = is_projected or attribute(variable, "axis") in ("X", "Y")
    return bool(is_declared) or is_longitude(variable) or is_latitude(variable)


def is_vertical(variable: xr.DataArray) -> bool:
    is_declared = attribute(variable, "axis") == "Z" or "positive" in variable.attrs
    return is_declared or variable.name in ("height", "depth")


def is_time(variable: xr.DataArray) -> bool:
    is_declared = attribute(variable, "axis") == "T" or " since " in attribute(variable, "units")
    is_indexed = isinstance(variable.indexes.get(variable.name), xr.CFTimeIndex)
    return is_declared or is_indexed or variable.dtype.kind == "M" or variable.name == "time"


def bounds_name(coordinate: Any) -> str:
    return attribute(coordinate, "bounds") or attribute(coordinate, "climatology")


def with_bounds(data: xr.Dataset, source: xr.Dataset) -> xr.Dataset:
    """With the bounds and the map projection that its variables name, as coordinates."""
    names = {bounds_name(data.variables[name]) for name in data.coords}
    names |= {attribute(variable, "grid_mapping") for variable in source.variables.values()}
    new = names & {*source.variables} - {*data.variables}
    return data.assign_coords({name: source.variables[name] for name in sorted(new)})


def grid_variables(dataset: xr.Dataset) -> set[str]:
    """The names that it gives for cell bounds, cell areas, projections and terms of levels."""
    variables = dataset.variables

    def named(key: str) -> set[str]:
        return {word for v in variables.values() for word in attribute(v, key).split()}

    # Surface pressure is a term of hybrid levels, and yet a field like any other.
    terms = {n for n in named("formula_terms") if n in variables and variables[n].ndim < 3}
    return terms.union(*map(named, _REFERENCES))


def _is_angle(variable: xr.DataArray, direction: str, names: tuple[str, ...]) -> bool:
    if variable.dtype.kind not in "iuf":
        return False
    units = attribute(variable, "units")
    if re.fullmatch(f"degrees?_?{direction}", units, re.IGNORECASE):
        return True
    is_named = str(variable.name).lower() in names or attribute(variable, "standard_name") in names
    if units or not is_named:
        return is_named and units.lower() in ("degree", "degrees")
    # With no units, a dimension of that name may only count its cells.
    return variable.name not in variable.dims or not variable.size or np.ptp(variable.values) <= 360
