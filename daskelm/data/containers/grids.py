"""xarray objects as features. Each block of the sample dimensions becomes a run of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from daskelm.data.columns import Columns, as_numbers, kind_of, side_by_side, text_names
from daskelm.data.containers.chunking import most_rows, zarr_behind
from daskelm.data.containers.matrix import Check, Features, Labels, require_columns
from daskelm.data.containers.recognition import Container, as_container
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
    wanted = expected.sample_dims if expected else getattr(y, "dims", ())
    found = dict.fromkeys(dim for v in variables.values() for dim in v.dims)
    ordered = [*(d for d in wanted if d in data.dims), *found]
    sample_dims = tuple(dict.fromkeys(d for d in ordered if d not in feature_dims))
    if not sample_dims and variables:
        raise InputError(f"X and y share no dimension to take samples along: X has {[*found]}.")
    groups = [_names(name, variable, feature_dims) for name, variable in variables.items()]
    count = sum(map(len, groups))
    names = text_names([name for group in groups for name in group])
    codes = data.attrs.get(CODES, ())
    kinds = [_kind(variable, name in codes) for name, variable in variables.items()]
    by_column = tuple(kind for kind, group in zip(kinds, groups, strict=True) for _ in group)
    columns = Columns(
        count, names, by_column if {*kinds} != {"number"} else None, sample_dims, feature_dims
    )
    require_columns(columns, "(n, 0)")
    positions = expected.positions_in(columns, model) if expected else None
    if expected and names and expected.names and expected.kinds:
        known = dict(zip(expected.names, expected.kinds, strict=True))
        kinds = [known.get(str(group[0]), k) for group, k in zip(groups, kinds, strict=True)]
    grid = _Grid.of(data, sample_dims, [*variables.values()], count)
    convert = partial(_convert, [*zip(map(repr, variables), kinds, strict=True)])
    first, matrix = next(iter(variables.values())), None
    dtype = first.dtype if len(kinds) == 1 else np.dtype(np.float64)
    if kinds == ["number"] and positions is None:
        matrix = grid.stored(first, (count,))
    if matrix is None:
        matrix = grid.flattened([*variables.values()], convert, (count,), dtype)
    if positions is not None:
        matrix, columns = matrix[:, positions], expected or columns
    return _GridFeatures(matrix, Check(columns, "refuse" if data.attrs.get(BARE) else "mask"), grid)


@dataclass(frozen=True)
class _Grid:
    chunks: dict[str, tuple[int, ...]]  # by sample dimension
    coords: xr.Dataset

    @classmethod
    def of(cls, data: Any, dims: Sequence[str], variables: list[Any], width: int) -> "_Grid":
        """Blocks follow the largest variable's chunks, at about the size of a part."""
        largest = max(variables, key=lambda variable: variable.size)
        shape = tuple(data.sizes[dim] for dim in dims)
        stored = {**largest.encoding.get("preferred_chunks", {}), **largest.chunksizes}
        rows = most_rows(width * max(largest.dtype.itemsize, 4))
        chunks: dict[str, tuple[int, ...]] = {}
        for dim, size in reversed([*zip(dims, shape, strict=True)]):
            unit = int(np.max(stored.get(dim, 1))) or 1
            step = max(1, rows // unit * unit or (unit if unit <= 2 * rows else rows))
            chunks = {dim: da.core.normalize_chunks(min(step, size) or 1, (size,))[0]} | chunks
            rows = max(1, rows // max(*chunks[dim], 1))
        along = {name: c.variable for name, c in data.coords.items() if {*c.dims} <= {*dims}}
        return cls(chunks, xr.Dataset(coords=along))

    def stored(self, variable: Any, width: tuple[int, ...]) -> Container | None:
        """The Zarr array of a variable that is rows of numbers as it stands."""
        is_rows = [*self.chunks] == [*variable.dims[:1]] and variable.shape[1:] == width
        is_plain = is_rows and variable.dtype.kind in "biuf" and variable.chunks
        return zarr_behind(variable.data) if is_plain else None

    def flattened(
        self,
        variables: Sequence[Any],
        convert: Callable[..., HostArray],
        width: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        """Rows, block by block. `convert` takes a block's shape and each variable's piece of it."""
        arrays = [self._aligned(variable) for variable in variables]
        name, graph = f"rows-{uuid4().hex}", {}
        for row, (index, shape) in enumerate(self._blocks()):
            pieces = [TaskRef(_key_within(array, index)) for array in arrays]
            key = (name, row, *(0,) * len(width))
            graph[key] = Task(key, convert, shape, *pieces)
        layers = HighLevelGraph.from_collections(name, graph, arrays)  # type: ignore[arg-type]
        meta = np.empty((0, *width), dtype)
        return da.Array(layers, name, (self.lengths, *((n,) for n in width)), meta=meta)

    def unflattened(self, rows: Any) -> Any:
        rows = rows.rechunk({0: self.lengths}, method="tasks")
        if len(self.chunks) == 1:
            return rows
        name, graph, corner = f"grid-{uuid4().hex}", {}, (0,) * (rows.ndim - 1)
        for row, (index, shape) in enumerate(self._blocks()):
            key, flat = (name, *index, *corner), TaskRef((rows.name, row, *corner))
            graph[key] = Task(key, np.reshape, flat, (*shape, *rows.shape[1:]))
        layers = HighLevelGraph.from_collections(name, graph, [rows])  # type: ignore[arg-type]
        return da.Array(layers, name, (*self.chunks.values(), *rows.chunks[1:]), dtype=rows.dtype)

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(map(prod, product(*self.chunks.values())))

    def _blocks(self) -> Any:
        sides = self.chunks.values()
        return zip(product(*(range(len(side)) for side in sides)), product(*sides), strict=True)

    def _aligned(self, variable: Any) -> Any:
        """A Dask array with the sample dimensions first, of length 1 where it lacks them."""
        chunks = {dim: self.chunks.get(dim, -1) for dim in variable.dims}
        # A random name spares hashing the values.
        lazy = variable.variable.to_base_variable().chunk(
            chunks, from_array_kwargs={"name": f"variable-{uuid4().hex}"}
        )
        return lazy.set_dims([*self.chunks, *(d for d in lazy.dims if d not in self.chunks)]).data


@dataclass(frozen=True)
class _GridFeatures(Features):
    grid: _Grid

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        return {"x": self.array} | {field: self._along(data) for field, data in others.items()}

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        values, dims = self.grid.unflattened(apply(self.array)), [*self.grid.chunks]
        coords: dict[Any, Any] = dict(self.grid.coords.coords)
        if values.ndim > len(dims):
            dims.append(labels.axis)
            coords |= {} if labels.entries is None else {labels.axis: labels.entries}
        return xr.DataArray(values, coords, dims, labels.name)

    def _along(self, data: Any) -> Container:
        dims = [*self.grid.chunks]
        if not isinstance(data, xr.DataArray):
            if len(dims) == 1:
                return as_container(data)
            data = as_container(data)
            data = xr.DataArray(data, dims=[*dims, "target"][: data.ndim])
        elif len(dims) == 1 and dims[0] not in data.dims:
            return data.data
        try:
            xr.align(self.grid.coords, data, join="exact", copy=False)
            if any(sum(self.grid.chunks[d]) != data.sizes[d] for d in dims if d in data.dims):
                raise ValueError("their sizes differ")
        except ValueError as error:
            raise InputError(
                f"{data.name or 'y'} is not on the same grid as X ({error}). Align them first."
            ) from None
        extra = [size for dim, size in data.sizes.items() if dim not in dims]
        width = (prod(extra),) if extra else ()
        if (stored := self.grid.stored(data, width)) is not None:
            return stored
        return self.grid.flattened([data], partial(_as_rows, width=width), width, data.dtype)


def _key_within(array: Any, index: tuple[int, ...]) -> tuple[Any, ...]:
    """An array with one block along an axis lends it to every position there."""
    padded = (*index, *(0,) * (array.ndim - len(index)))
    return array.name, *(min(i, n - 1) for i, n in zip(padded, array.numblocks, strict=True))


def _as_rows(shape: tuple[int, ...], piece: HostArray, width: tuple[int, ...]) -> HostArray:
    whole = np.broadcast_to(piece, shape + piece.shape[len(shape) :])
    return whole.reshape(prod(shape), *width)


def _convert(
    variables: Sequence[tuple[str, Kind]], shape: tuple[int, ...], *pieces: HostArray
) -> HostArray:
    runs = []
    for (label, kind), piece in zip(variables, pieces, strict=True):
        numbers = as_numbers(piece.reshape(-1), kind, label).reshape(piece.shape)
        runs.append(_as_rows(shape, numbers, (prod(piece.shape[len(shape) :]),)))
    return side_by_side(runs)


def _variables(data: Any, expected: Columns | None) -> Mapping[Any, Any]:
    if isinstance(data, xr.DataArray):
        return {None: data}
    if expected and expected.names:
        names = variables_behind(expected.names, data.variables)
    else:
        names = data.attrs.get(FEATURES) or [*data.data_vars] or [*data.coords]
    if missing := [name for name in names if name not in data.variables]:
        raise InputError(f"X has no variable {missing[0]!r}. Features are matched by name.")
    return {name: data[name] for name in names}


def variables_behind(columns: Sequence[str], available: Any) -> list[str]:
    names = (name if name in available else name.partition("[")[0] or name for name in columns)
    return list(dict.fromkeys(names))


def _feature_dims(
    data: Any, variables: Mapping[Any, Any], y: Any, expected: Columns | None
) -> tuple[str, ...]:
    dims = [*dict.fromkeys(dim for variable in variables.values() for dim in variable.dims)]
    if expected and expected.sample_dims:
        known = tuple(dim for dim in dims if dim in expected.feature_dims)
        if known or not expected.feature_dims:
            return known
    elif not expected and isinstance(y, xr.DataArray) and {*y.dims} & {*dims}:
        return tuple(dim for dim in dims if dim not in y.dims)
    if isinstance(data, xr.DataArray):
        return tuple([dim for dim in dims if dim in _USUAL_FEATURE_DIMS] or dims[-1:])
    return tuple(dims[1:]) if data.attrs.get(BARE) else ()


def _names(name: Any, variable: Any, feature_dims: Sequence[str]) -> list[Any]:
    dims = [dim for dim in variable.dims if dim in feature_dims]
    if not dims:
        return [name if name is None else str(name)]
    labels = text_names(variable.indexes.get(dims[0], ())) if len(dims) == 1 else None
    entries = labels or range(prod(variable.sizes[dim] for dim in dims))
    return [entry if name is None else f"{name}[{entry}]" for entry in entries]


def _kind(variable: Any, holds_codes: bool) -> Kind:
    if holds_codes:
        return "category"
    if variable.dtype != object:
        return kind_of(np.empty(0, variable.dtype))
    return kind_of(variable.values.ravel()) if variable.chunks is None else "category"
