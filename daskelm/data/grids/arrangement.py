"""Which of an xarray object's variables and dimensions make the columns of X, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from daskelm.data.cells.columns import Axis, Columns, kind_of, label_texts, text_names
from daskelm.data.containers.matrix import require_columns
from daskelm.data.grids import axes
from daskelm.data.grids.conventions import BARE, grid_variables, is_longitude
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.derived import is_time_part, time_part
from daskelm.data.grids.flattening import View
from daskelm.data.grids.units import require_fitted_units, units_of
from daskelm.errors import InputError
from daskelm.features.encoders.encoder import Kind
from daskelm.linalg.arrays import Integers

FEATURES = "daskelm_features"  # an attribute that lists them, coordinates included
CODES = "daskelm_codes"  # an attribute that lists variables whose numbers are categories
GAPS = "daskelm_gaps"  # an attribute: whether plain arrays may have NaN, which masks a row
_USUAL_FEATURE_DIMS = ("feature", "variable", "band")


@dataclass(frozen=True)
class Arrangement:
    views: Mapping[Any, View]  # by the name of the variable; a DataArray's is None
    positions: list[int] | None  # of the model's columns among those of the views, if they differ
    owners: Integers  # for each of the model's columns, the place of its view
    columns: Columns

    @classmethod
    def of(cls, data: Any, y: Any, expected: Columns | None, model: str) -> Self:
        variables = _variables(data, expected)
        feature_dims = _feature_dims(data, variables, y, expected)
        known_axes, selection = _matched(data, feature_dims, expected)
        feature_dims = tuple(axis["dim"] for axis in known_axes) or feature_dims
        # Where a model knows no axes, each variable's dimensions go in its own order.
        by_name = not expected or bool(known_axes) or len(variables) == 1
        views, names = {}, []
        for name, array in variables.items():
            inner = tuple(dim for dim in array.dims if dim in feature_dims)
            inner = tuple(sorted(inner, key=feature_dims.index)) if by_name else inner
            variable = array.variable if data.attrs.get(BARE) else masked(array.variable)
            views[name] = View(variable, inner, selection)
            names += _names(name, array, views[name])
        given = Columns(
            len(names),
            text_names(names),
            sample_dims=_sample_dims(data, variables, feature_dims, y, expected),
            feature_dims=feature_dims,
            labels=None if known_axes or text_names(names) else _labels(data, feature_dims),
        )
        require_columns(given, "(n, 0)")
        owners = np.repeat(np.arange(len(views)), [view.width for view in views.values()])
        if expected is None:
            return cls(views, None, owners, _first_columns(given, data, variables, owners))
        positions = expected.positions_in(given, model)
        columns = replace(expected.named_as(given), sample_dims=given.sample_dims)
        owners = owners if positions is None else owners[positions]
        _require_units(expected, [*variables.values()], owners)
        return cls(views, positions, owners, columns)


def _require_units(expected: Columns, arrays: Sequence[Any], owners: Integers) -> None:
    for owner, fitted in dict.fromkeys(zip(owners.tolist(), expected.units, strict=False)):
        array = arrays[owner]
        label = "X" if array.name is None else f"X's {array.name!r}"
        require_fitted_units(label, units_of(array), fitted)


def _first_columns(
    given: Columns, data: Any, variables: Mapping[Any, Any], owners: Integers
) -> Columns:
    """With all that a model needs to read later data as it reads this."""
    codes, is_bare = data.attrs.get(CODES, ()), bool(data.attrs.get(BARE))
    kinds = [_kind(variable, name in codes) for name, variable in variables.items()]
    is_periodic = np.array([not is_bare and is_longitude(v) for v in variables.values()])
    is_periodic &= np.array(kinds) == "number"
    units = [units_of(variable) for variable in variables.values()]
    return replace(
        given,
        kinds=None if is_bare and {*kinds} == {"number"} else tuple(kinds[i] for i in owners),
        feature_axes=axes.axes_of(data, {dim: data.sizes[dim] for dim in given.feature_dims}),
        follows_cf=not is_bare,
        longitudes=tuple(np.flatnonzero(is_periodic[owners]).tolist()),
        units=tuple(units[i] for i in owners) if any(units) else (),
    )


def _labels(data: Any, dims: Sequence[str]) -> tuple[str, ...] | None:
    """Such as pressure levels, by which a table's columns can be matched to a DataArray's."""
    is_labelled = len(dims) == 1 and dims[0] in data.indexes
    return label_texts(data.indexes[dims[0]]) if is_labelled else None


def _variables(data: Any, expected: Columns | None) -> Mapping[Any, Any]:
    if isinstance(data, xr.DataArray):
        return {None: data}
    if expected and expected.names:
        names = variables_behind(expected.names, data.variables)
    else:
        descriptive = grid_variables(data)
        fields = [name for name in data.data_vars if name not in descriptive]
        names = data.attrs.get(FEATURES) or fields or [*data.coords]
    if missing := [n for n in names if n not in data.variables and not is_time_part(data, n)]:
        raise InputError(f"X has no variable {missing[0]!r}. Features are matched by name.")
    return {name: data[name] if name in data.variables else time_part(data, name) for name in names}


def variables_behind(columns: Sequence[str], available: Any) -> list[str]:
    names = (name if name in available else name.partition("[")[0] or name for name in columns)
    return list(dict.fromkeys(names))


def _feature_dims(
    data: Any, variables: Mapping[Any, Any], y: Any, expected: Columns | None
) -> tuple[str, ...]:
    dims = [*dict.fromkeys(dim for variable in variables.values() for dim in variable.dims)]
    if expected and expected.sample_dims:
        known = tuple(dim for dim in expected.feature_dims if dim in dims)
        if known or not expected.feature_dims:
            return known
    elif not expected and isinstance(y, xr.DataArray) and {*y.dims} & {*dims}:
        shared = {*y.dims} & {*dims}
        shared = shared - axes.on_another_grid(data, y) or shared
        return tuple(dim for dim in dims if dim not in shared)
    if isinstance(data, xr.DataArray):
        return tuple([dim for dim in dims if dim in _USUAL_FEATURE_DIMS] or dims[-1:])
    return tuple(dims[1:]) if data.attrs.get(BARE) else ()


def _sample_dims(
    data: Any,
    variables: Mapping[Any, Any],
    feature_dims: Sequence[str],
    y: Any,
    expected: Columns | None,
) -> tuple[str, ...]:
    found = dict.fromkeys(dim for variable in variables.values() for dim in variable.dims)
    wanted: Sequence[Any] = expected.sample_dims if expected else ()
    if not expected and isinstance(y, xr.DataArray):
        wanted = axes.sample_dims_of(y, found)
    ordered = [*(dim for dim in wanted if dim in data.dims), *found]
    dims = tuple(dict.fromkeys(dim for dim in ordered if dim not in feature_dims))
    if variables and not dims:
        raise InputError(f"X and y share no dimension to take samples along: X has {[*found]}.")
    return dims


def _matched(
    data: Any, dims: tuple[str, ...], expected: Columns | None
) -> tuple[tuple[Axis, ...], axes.Selection]:
    """The model's axes, under X's names for them, and where their labels are in X."""
    if not (expected and (known := expected.feature_axes)):
        return (), {}
    if {*dims}.isdisjoint(expected.feature_dims) and {*dims}.isdisjoint(expected.sample_dims):
        if len(dims) == 1 and dims[0] not in data.coords:
            return (), {}  # a plain matrix
        if len(dims) == len(known) == 1:
            known = (known[0] | {"dim": dims[0], "coordinate": dims[0]},)
        elif expected.names == tuple(known[0]["labels"] or ()):
            return (), {}  # the variables of a Dataset, for the bands of a DataArray
    return known, axes.onto_axes(data, known, "X")


def _names(name: Any, array: xr.DataArray, view: View) -> list[Any]:
    if not view.inner_dims:
        return [name if name is None else str(name)]
    dim, *others = view.inner_dims
    index = None if others else array.indexes.get(dim)
    labels = None if index is None else text_names(index[view.selection.get(dim, slice(None))])
    return [entry if name is None else f"{name}[{entry}]" for entry in labels or range(view.width)]


def _kind(variable: Any, holds_codes: bool) -> Kind:
    if holds_codes or "flag_values" in variable.attrs:
        return "category"
    if variable.dtype != object:
        return kind_of(np.empty(0, variable.dtype))
    corner = variable[(slice(0, 1),) * variable.ndim]
    values = (variable if variable.chunks is None else corner).values.ravel()
    kind = kind_of(values)
    return kind if variable.chunks is None or kind == "date" else "category"
