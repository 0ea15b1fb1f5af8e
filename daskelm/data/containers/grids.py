"""xarray objects as features. Each block of the sample dimensions becomes a run of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskelm.data.columns import Axis, Columns, as_numbers, kind_of, side_by_side, text_names
from daskelm.data.containers.matrix import Check, Features, Labels, require_columns
from daskelm.data.containers.recognition import Container, as_container
from daskelm.data.grids import axes
from daskelm.data.grids.blocks import Blocks, View, as_rows
from daskelm.data.grids.conventions import grid_variables
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.derived import is_time_part, time_part
from daskelm.data.intake import ARGUMENTS
from daskelm.errors import InputError
from daskelm.features.encoding import Kind
from daskelm.linalg.arrays import HostArray

FEATURES = "daskelm_features"  # an attribute that lists them, coordinates included
CODES = "daskelm_codes"  # an attribute that lists variables whose numbers are categories
BARE = "daskelm_bare"  # an attribute: these are plain arrays, in which NaN is an error
_USUAL_FEATURE_DIMS = ("feature", "variable", "band")


def grid_features(data: Any, y: Any, expected: Columns | None, model: str) -> Features:
    variables = _variables(data, expected)
    feature_dims = _feature_dims(data, variables, y, expected)
    known_axes, selection = _matched(data, feature_dims, expected)
    if known_axes:
        feature_dims = tuple(axis["dim"] for axis in known_axes)
    wanted = expected.sample_dims if expected else getattr(y, "dims", ())
    found = dict.fromkeys(dim for v in variables.values() for dim in v.dims)
    ordered = [*(d for d in wanted if d in data.dims), *found]
    sample_dims = tuple(dict.fromkeys(d for d in ordered if d not in feature_dims))
    if not sample_dims and variables:
        raise InputError(f"X and y share no dimension to take samples along: X has {[*found]}.")
    # Where a model knows no axes, each variable's dimensions go in its own order.
    by_name = not expected or bool(known_axes) or len(variables) == 1
    is_bare = bool(data.attrs.get(BARE))
    views, groups = [], []
    for name, array in variables.items():
        inner = tuple(dim for dim in array.dims if dim in feature_dims)
        inner = tuple(sorted(inner, key=feature_dims.index)) if by_name else inner
        views.append(View(array.variable if is_bare else masked(array.variable), inner, selection))
        groups.append(_names(name, array, views[-1]))
    names = text_names([name for group in groups for name in group])
    codes = data.attrs.get(CODES, ())
    kinds = [_kind(variable, name in codes) for name, variable in variables.items()]
    by_column = tuple(kind for kind, group in zip(kinds, groups, strict=True) for _ in group)
    columns = Columns(
        len(by_column),
        names,
        by_column if {*kinds} != {"number"} else None,
        sample_dims=sample_dims,
        feature_dims=feature_dims,
        feature_axes=known_axes if expected else axes.axes_of(data, feature_dims),
    )
    require_columns(columns, "(n, 0)")
    positions = expected.positions_in(columns, model) if expected else None
    if expected and names and expected.names and expected.kinds:
        known = dict(zip(expected.names, expected.kinds, strict=True))
        kinds = [known.get(str(group[0]), k) for group, k in zip(groups, kinds, strict=True)]
    along = {n: c.variable for n, c in data.coords.items() if {*c.dims} <= {*sample_dims}}
    grid = _Grid(
        sizes={dim: data.sizes[dim] for dim in sample_dims},
        coords=xr.Dataset(coords=along),
        views=views,
        kinds=[*zip(map(repr, variables), kinds, strict=True)],
        positions=positions,
    )
    if positions is not None:
        columns = expected or columns
    check = Check(columns, "refuse" if is_bare else "mask")
    return _GridFeatures(grid.matrix(Blocks.of(grid.sizes, views)), check, grid)


@dataclass(frozen=True)
class _Grid:
    sizes: Mapping[str, int]  # of the sample dimensions
    coords: xr.Dataset  # along them
    views: Sequence[View]
    kinds: Sequence[tuple[str, Kind]]  # each view's name for messages, and its kind
    positions: list[int] | None  # of the model's columns among those of the views

    def matrix(self, blocks: Blocks) -> Container:
        first, width = self.views[0], sum(view.width for view in self.views)
        is_plain = [kind for _, kind in self.kinds] == ["number"]
        is_whole = is_plain and self.positions is None and first.inner_dims
        if is_whole and (stored := blocks.stored(first)) is not None:
            return stored
        dtype = first.variable.dtype if is_plain else np.dtype(np.float64)
        matrix = blocks.flattened(self.views, partial(_convert, self.kinds), (width,), dtype)
        return matrix if self.positions is None else matrix[:, self.positions]

    def view(self, data: xr.DataArray, argument: str) -> View:
        """y, weights or folds, in the order of X's samples."""
        dims, name = [*self.sizes], data.name or argument
        if len(dims) == 1 and dims[0] not in data.dims and data.ndim:
            data = data.drop_vars(dims, errors="ignore").rename({data.dims[0]: dims[0]})
        inner = tuple(dim for dim in data.dims if dim not in dims)
        if inner and argument != "y":
            raise InputError(
                f"{name} varies along {inner[0]!r}, but needs one entry for each sample, and the "
                f"samples run along {dims}."
            )
        problem = f"{name} is not on the same grid as X"
        template = xr.DataArray(np.broadcast_to(0, [*self.sizes.values()]), dims=dims)
        template = template.assign_coords(self.coords.coords)
        return View(data.variable, inner, axes.onto_grid(data, template, dims, problem))

    def labelled(self, data: Any) -> Any:
        """As a DataArray, unless it is plain rows that go by position."""
        dims = [*self.sizes]
        if isinstance(data, xr.DataArray):
            return data
        index = self.coords.indexes.get(dims[0])
        has_index = isinstance(data, pd.Series | pd.DataFrame) and index is not None
        is_labelled = len(dims) == 1 and has_index and data.index.isin(index).all()
        values = as_container(data)
        if len(dims) == 1 and not is_labelled:
            return values
        if values.ndim - len(dims) not in (0, 1):
            raise InputError(
                f"An array of shape {values.shape} does not fit samples along {dict(self.sizes)}. "
                "Pass y, weights and folds as DataArrays."
            )
        coords = {dims[0]: data.index.values} if is_labelled else {}
        return xr.DataArray(values, coords, [*dims, "target"][: values.ndim])


@dataclass(frozen=True)
class _GridFeatures(Features):
    grid: _Grid

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        arrays = {role: self.grid.labelled(data) for role, data in others.items()}
        views = {
            role: self.grid.view(data, ARGUMENTS[role])
            for role, data in arrays.items()
            if isinstance(data, xr.DataArray)
        }
        blocks = Blocks.of(self.grid.sizes, [*self.grid.views, *views.values()])
        for role, view in views.items():
            width = (view.width,) if view.inner_dims else ()
            convert, stored = partial(as_rows, width=width), blocks.stored(view)
            if role == "y" and stored is None:
                view = replace(view, variable=masked(view.variable))
            flat = partial(blocks.flattened, [view], convert, width, view.variable.dtype)
            arrays[role] = flat() if stored is None else stored
        return {"x": self.grid.matrix(blocks)} | arrays

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        grid, n_results = self.grid, 1 if labels.entries is None else len(labels.entries)
        blocks = Blocks.of(grid.sizes, grid.views, 8 * n_results)
        values, dims = blocks.unflattened(apply(grid.matrix(blocks))), [*grid.sizes]
        coords: dict[Any, Any] = dict(grid.coords.coords)
        if values.ndim > len(dims):
            dims.append(labels.axis)
            coords |= {} if labels.entries is None else {labels.axis: labels.entries}
        return xr.DataArray(values, coords, dims, labels.name)


def _convert(
    variables: Sequence[tuple[str, Kind]], shape: tuple[int, ...], *pieces: HostArray
) -> HostArray:
    runs = []
    for (label, kind), piece in zip(variables, pieces, strict=True):
        numbers = as_numbers(piece.reshape(-1), kind, label).reshape(piece.shape)
        runs.append(as_rows(shape, numbers, (prod(piece.shape[len(shape) :]),)))
    return side_by_side(runs)


def _variables(data: Any, expected: Columns | None) -> Mapping[Any, Any]:
    if isinstance(data, xr.DataArray):
        return {None: data}
    if expected and expected.names:
        names = variables_behind(expected.names, data.variables)
    else:
        fields = [name for name in data.data_vars if name not in grid_variables(data)]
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
    if holds_codes:
        return "category"
    if variable.dtype != object:
        return kind_of(np.empty(0, variable.dtype))
    corner = variable[(slice(0, 1),) * variable.ndim]
    values = (variable if variable.chunks is None else corner).values.ravel()
    kind = kind_of(values)
    return kind if variable.chunks is None or kind == "date" else "category"
