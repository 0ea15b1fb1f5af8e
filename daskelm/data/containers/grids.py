"""xarray objects as features. Each block of the sample dimensions becomes a run of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from daskelm.data.categories import KnownCodes
from daskelm.data.columns import Axis, Columns, as_numbers, kind_of, side_by_side, text_names
from daskelm.data.containers.matrix import Check, Features, Labels, require_columns
from daskelm.data.containers.pairing import argument_name, in_one_order
from daskelm.data.containers.recognition import Container, as_container
from daskelm.data.grids import axes
from daskelm.data.grids.conventions import BARE, grid_variables, is_longitude, is_vertical
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.derived import in_standard_calendar, is_time_part, time_part
from daskelm.data.grids.flattening import Blocks, View, as_rows
from daskelm.data.grids.target_arrays import on_field
from daskelm.errors import InputError
from daskelm.features.encoders.encoder import Kind
from daskelm.linalg.arrays import Floats, HostArray

FEATURES = "daskelm_features"  # an attribute that lists them, coordinates included
CODES = "daskelm_codes"  # an attribute that lists variables whose numbers are categories
GAPS = "daskelm_gaps"  # an attribute: whether plain arrays may have NaN, which masks a row
_USUAL_FEATURE_DIMS = ("feature", "variable", "band")


def grid_features(
    data: Any, y: Any, expected: Columns | None, model: str, categories: KnownCodes
) -> Features:
    if expected and expected.feature_dims and {*data.dims} == {*expected.feature_dims}:
        data = data.expand_dims(expected.sample_dims[:1])  # one map is one sample
    variables = _variables(data, expected)
    feature_dims = _feature_dims(data, variables, y, expected)
    known_axes, selection = _matched(data, feature_dims, expected)
    feature_dims = tuple(axis["dim"] for axis in known_axes) or feature_dims
    sample_dims = _sample_dims(data, variables, feature_dims, y, expected)
    # Where a model knows no axes, each variable's dimensions go in its own order.
    by_name = not expected or bool(known_axes) or len(variables) == 1
    is_bare = bool(data.attrs.get(BARE))
    views, groups = [], []
    for name, array in variables.items():
        inner = tuple(dim for dim in array.dims if dim in feature_dims)
        inner = tuple(sorted(inner, key=feature_dims.index)) if by_name else inner
        views.append(View(array.variable if is_bare else masked(array.variable), inner, selection))
        groups.append(_names(name, array, views[-1]))
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    given = Columns(
        len(owners),
        text_names([name for group in groups for name in group]),
        sample_dims=sample_dims,
        feature_dims=feature_dims,
    )
    require_columns(given, "(n, 0)")
    positions = expected.positions_in(given, model) if expected else None
    owners = owners if positions is None else owners[positions]
    if expected:
        columns = replace(expected.named_as(given), sample_dims=sample_dims)
    else:
        codes = data.attrs.get(CODES, ())
        kinds = [_kind(variable, name in codes) for name, variable in variables.items()]
        is_periodic = np.array([not is_bare and is_longitude(v) for v in variables.values()])
        is_periodic &= np.array(kinds) == "number"
        columns = replace(
            given,
            kinds=None if is_bare and {*kinds} == {"number"} else tuple(kinds[i] for i in owners),
            feature_axes=axes.axes_of(data, _sizes(data, feature_dims)),
            follows_cf=not is_bare,
            longitudes=tuple(np.flatnonzero(is_periodic[owners]).tolist()),
        )
    is_table = expected and expected.kinds and not expected.sample_dims
    follows_cf = columns.follows_cf or bool(is_table)
    places = dict(zip(owners.tolist(), range(len(owners)), strict=True))
    readings = [
        _Reading(
            label=repr(name),
            kind=columns.kinds[places[i]] if columns.kinds and i in places else "number",
            known=categories.get(places.get(i, -1)) if not views[i].inner_dims else None,
            has_one_calendar=follows_cf,
        )
        for i, name in enumerate(variables)
    ]
    along = {n: c.variable for n, c in data.coords.items() if {*c.dims} <= {*sample_dims}}
    grid = _Grid(_sizes(data, sample_dims), xr.Dataset(coords=along), views, readings, positions)
    # Land has a latitude and a time too, so coordinates do not make a cell one to predict.
    is_data = np.array([name is None or name in data.data_vars for name in variables])
    one_of = tuple(np.flatnonzero(is_data[owners]).tolist()) if follows_cf else None
    check = Check(columns, "mask" if data.attrs.get(GAPS, True) else "refuse", one_of=one_of)
    return _GridFeatures(grid.matrix(Blocks.of(grid.sizes, views)), check, grid)


@dataclass(frozen=True)
class _Reading:
    """How one variable becomes numbers."""

    label: str
    kind: Kind
    known: Floats | None  # the codes of its categories
    has_one_calendar: bool

    def __call__(self, piece: HostArray) -> HostArray:
        if self.kind == "date" and self.has_one_calendar:
            piece = in_standard_calendar(piece)
        numbers = as_numbers(piece.reshape(-1), self.kind, self.label, known=self.known)
        return numbers.reshape(piece.shape)


@dataclass(frozen=True)
class _Grid:
    sizes: Mapping[str, int]  # of the sample dimensions
    coords: xr.Dataset  # along them
    views: Sequence[View]
    readings: Sequence[_Reading]
    positions: list[int] | None  # of the model's columns among those of the views

    @property
    def template(self) -> xr.DataArray:
        values = np.broadcast_to(0, [*self.sizes.values()])
        return xr.DataArray(values, dims=[*self.sizes]).assign_coords(self.coords.coords)

    def matrix(self, blocks: Blocks) -> Container:
        first, width = self.views[0], sum(view.width for view in self.views)
        is_plain = [reading.kind for reading in self.readings] == ["number"]
        is_whole = is_plain and self.positions is None and first.inner_dims
        if is_whole and (stored := blocks.stored(first)) is not None:
            return stored
        dtype = first.variable.dtype if is_plain else np.dtype(np.float64)
        matrix = blocks.flattened(self.views, partial(_convert, self.readings), (width,), dtype)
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
        return View(data.variable, inner, axes.onto_grid(data, self.template, dims, problem))

    def labelled(self, data: Any, argument: str) -> Any:
        """As a DataArray, unless it is plain rows."""
        dims = [*self.sizes]
        if isinstance(data, xr.DataArray):
            return data
        if len(dims) == 1:
            return as_container(in_one_order({"x": self.template, argument: data})[argument])
        values = as_container(data)
        if values.ndim - len(dims) not in (0, 1):
            raise InputError(
                f"An array of shape {values.shape} does not fit samples along {dict(self.sizes)}. "
                "Pass y, weights and folds as DataArrays."
            )
        return xr.DataArray(values, dims=[*dims, "target"][: values.ndim])


@dataclass(frozen=True)
class _GridFeatures(Features):
    grid: _Grid

    def paired(self, others: dict[str, Any]) -> dict[str, Any]:
        return {role: self.grid.labelled(data, role) for role, data in others.items()}

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        arrays = dict(others)
        views = {
            role: self.grid.view(data, argument_name(role))
            for role, data in arrays.items()
            if isinstance(data, xr.DataArray)
        }
        blocks = Blocks.of(self.grid.sizes, [*self.grid.views, *views.values()])
        for role, view in views.items():
            width = (view.width,) if view.inner_dims else ()
            convert, stored = partial(as_rows, width=width), blocks.stored(view)
            if role == "y" and stored is None and BARE not in view.variable.attrs:
                view = replace(view, variable=masked(view.variable))
            flat = partial(blocks.flattened, [view], convert, width, view.variable.dtype)
            arrays[role] = flat() if stored is None else stored
        return {"x": self.grid.matrix(blocks)} | arrays

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        grid, n_results = self.grid, 1 if labels.entries is None else len(labels.entries)
        blocks = Blocks.of(grid.sizes, grid.views, 8 * n_results)
        values = blocks.unflattened(apply(grid.matrix(blocks)))
        coords, dims = grid.coords, [*grid.sizes]
        if labels.field:
            # The height at which X was measured is not that of the target.
            heights = [n for n, c in coords.coords.items() if not c.ndim and is_vertical(c)]
            coords = coords.drop_vars({*heights} - {*self.columns.sample_dims})
        if labels.field and (labels.field.dims or values.ndim == len(dims)):
            return on_field(values, coords, dims, labels.field).rename(labels.name)
        if values.ndim > len(dims):
            dims.append(labels.axis)
            entries = {} if labels.entries is None else {labels.axis: labels.entries}
            coords = coords.assign_coords(entries)
        return xr.DataArray(values, coords.coords, dims, labels.name)


def _sizes(data: Any, dims: Sequence[str]) -> dict[str, int]:
    return {dim: data.sizes[dim] for dim in dims}


def _convert(readings: Sequence[_Reading], shape: tuple[int, ...], *pieces: HostArray) -> HostArray:
    runs = [
        as_rows(shape, read(piece), (prod(piece.shape[len(shape) :]),))
        for read, piece in zip(readings, pieces, strict=True)
    ]
    return side_by_side(runs)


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
