"""xarray objects as features. Each block of the sample dimensions becomes a run of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from daskelm.data.cells.codes import KnownCodes
from daskelm.data.cells.columns import Columns, as_numbers, side_by_side
from daskelm.data.containers.matrix import (
    Check,
    Features,
    Labels,
    first_check_for,
    holds_times,
    seconds_of,
)
from daskelm.data.containers.pairing import argument_name, in_one_order
from daskelm.data.containers.recognition import Container, as_container
from daskelm.data.grids import axes
from daskelm.data.grids.arrangement import GAPS, Arrangement
from daskelm.data.grids.conventions import BARE, is_vertical
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.derived import in_standard_calendar
from daskelm.data.grids.flattening import Blocks, View, as_rows
from daskelm.data.grids.target_arrays import on_field
from daskelm.data.long_integers import checked_column
from daskelm.errors import InputError
from daskelm.features.encoders.encoder import Kind
from daskelm.linalg.arrays import Floats, HostArray


def grid_features(
    data: Any, y: Any, expected: Columns | None, model: str, categories: KnownCodes
) -> Features:
    if expected and expected.feature_dims and {*data.dims} == {*expected.feature_dims}:
        data = data.expand_dims(expected.sample_dims[:1])  # one map is one sample
    found = Arrangement.of(data, y, expected, model)
    columns, dims = found.columns, found.columns.sample_dims
    is_table = expected and expected.kinds and not expected.sample_dims
    follows_cf = columns.follows_cf or bool(is_table)
    places = {owner: place for place, owner in enumerate(found.owners.tolist())}
    readings = [
        _Reading(
            label=repr(name),
            kind=columns.kinds[places[i]] if columns.kinds and i in places else "number",
            known=None if view.inner_dims else categories.get(places.get(i, -1)),
            has_one_calendar=follows_cf,
            is_first=expected is None,
        )
        for i, (name, view) in enumerate(found.views.items())
    ]
    along = {name: c.variable for name, c in data.coords.items() if {*c.dims} <= {*dims}}
    grid = _Grid(
        sizes={dim: data.sizes[dim] for dim in dims},
        coords=xr.Dataset(coords=along),
        views=[*found.views.values()],
        readings=readings,
        positions=found.positions,
    )
    # Land has a latitude and a time too, so coordinates do not make a cell one to predict.
    is_data = np.array([name is None or name in data.data_vars for name in found.views])
    one_of = tuple(np.flatnonzero(is_data[found.owners]).tolist()) if follows_cf else None
    matrix = grid.matrix(blocks := Blocks.of(grid.sizes, grid.views))
    kind = Check if expected else first_check_for(matrix.dtype)
    check = kind(columns, "mask" if data.attrs.get(GAPS, True) else "refuse", one_of=one_of)
    return _GridFeatures(matrix, check, grid, blocks)


@dataclass(frozen=True)
class _Reading:
    """How one variable becomes numbers."""

    label: str
    kind: Kind
    known: Floats | None  # the codes of its categories
    has_one_calendar: bool
    is_first: bool  # these are the rows of a first fit

    def __call__(self, piece: HostArray) -> HostArray:
        if self.kind == "date" and self.has_one_calendar:
            piece = in_standard_calendar(piece)
        numbers = as_numbers(piece.reshape(-1), self.kind, self.label, known=self.known)
        if self.is_first and self.kind == "number":
            checked_column(piece.reshape(-1), numbers, self.label)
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
    blocks: Blocks  # of `array`; a wide y or a wide result needs smaller ones

    def paired(self, others: dict[str, Any]) -> dict[str, Any]:
        return {role: self.grid.labelled(data, role) for role, data in others.items()}

    def times(self) -> Any:
        for dim, index in self.grid.coords.indexes.items():
            is_time = holds_times(index) or (dim == "time" and index.dtype.kind in "iuf")
            if is_time and dim in self.grid.sizes:
                return xr.DataArray(seconds_of(index), {dim: index})
        return None

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        views = [*self.grid.views, *self._views(others).values()]
        return self._flattened(others, Blocks.of(self.grid.sizes, views))

    def beside_results(self, others: dict[str, Any], labels: Labels) -> dict[str, Container]:
        return self._flattened(others, self._blocks_for(labels))

    def _views(self, others: dict[str, Any]) -> dict[str, View]:
        return {
            role: self.grid.view(data, argument_name(role))
            for role, data in others.items()
            if isinstance(data, xr.DataArray)
        }

    def _blocks_for(self, labels: Labels) -> Blocks:
        n_results = 1 if labels.entries is None else len(labels.entries)
        return Blocks.of(self.grid.sizes, self.grid.views, 8 * n_results)

    def _flattened(self, others: dict[str, Any], blocks: Blocks) -> dict[str, Container]:
        arrays = dict(others)
        for role, view in self._views(others).items():
            width = (view.width,) if view.inner_dims else ()
            convert, stored = partial(as_rows, width=width), blocks.stored(view)
            if role in ("y", "weight") and stored is None and BARE not in view.variable.attrs:
                view = replace(view, variable=masked(view.variable))
            flat = partial(blocks.flattened, [view], convert, width, view.variable.dtype)
            arrays[role] = flat() if stored is None else stored
        return {"x": self._matrix(blocks)} | arrays

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        grid, blocks = self.grid, self._blocks_for(labels)
        values = blocks.unflattened(apply(self._matrix(blocks)))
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

    def _matrix(self, blocks: Blocks) -> Container:
        return self.array if blocks == self.blocks else self.grid.matrix(blocks)


def _convert(readings: Sequence[_Reading], shape: tuple[int, ...], *pieces: HostArray) -> HostArray:
    runs = [
        as_rows(shape, read(piece), (prod(piece.shape[len(shape) :]),))
        for read, piece in zip(readings, pieces, strict=True)
    ]
    return side_by_side(runs)
