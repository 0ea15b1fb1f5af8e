"""xarray objects as targets: describe the first, match later ones to it, and label results."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from dask.base import compute
from dask.delayed import delayed

from daskelm.data.cells.marks import Marks
from daskelm.data.containers.chunking import as_dask, most_rows, row_bytes
from daskelm.data.containers.recognition import Container
from daskelm.data.grids import axes
from daskelm.data.grids.conventions import (
    BARE,
    attribute,
    bounds_name,
    grid_variables,
    is_vertical,
    with_bounds,
)
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.field import VARIABLE_DIM, Coordinate, Field
from daskelm.data.grids.field_cells import Cells
from daskelm.data.grids.flattening import chunked
from daskelm.data.grids.units import require_fitted_units, units_of
from daskelm.linalg.arrays import Floats, HostArray, Integers

# Keys of a DataArray's encoding, for what it cannot hold itself.
_GRID = "daskelm_grid"  # a Dataset of its coordinates with their bounds
_VARIABLES = "daskelm_variables"  # the attributes of those that are stacked in it
_KEPT = "standard_name", "long_name", "units", "units_metadata", "cell_methods", "positive"
_LEVELS = "daskelm_levels"  # an attribute that names the dimension of which this is a level
_SAMPLE_ROWS = 64
_SAMPLE_VALUES = 2**23


def as_target(data: xr.Dataset, names: Sequence[Any] = ()) -> xr.DataArray:
    """One variable of a dataset, or several along a last dimension."""
    names = names or [name for name in data.data_vars if name not in grid_variables(data)]
    grid = with_bounds(xr.Dataset(coords=data.coords), data)
    if len(names) == 1:
        target: xr.DataArray = data[names[0]].copy(deep=False)
    else:
        lazy = {name: chunked(masked(data[name].variable)) for name in names}
        stacked = data.drop_vars(names).assign(lazy)[[*names]].to_dataarray(VARIABLE_DIM)
        target = stacked.transpose(..., VARIABLE_DIM).drop_attrs(deep=False)
        target.encoding[_VARIABLES] = {str(name): _described(data[name]) for name in names}
    target.encoding[_GRID] = grid
    return target


def field_of(
    y: xr.DataArray, sample_dims: Sequence[str], rows: Container, marks: Marks | None
) -> Field | None:
    """`rows` is y as (row, cell), which is read to find the cells that are always masked."""
    if BARE in y.attrs:
        return None
    dims = _own_dims(y, sample_dims)
    grid = xr.Dataset(coords={n: c for n, c in y.coords.items() if {*c.dims} <= {*dims}})
    scalars = [name for name, coordinate in grid.coords.items() if not coordinate.ndim]
    mapping = attribute(y, "grid_mapping")
    grid = grid.drop_vars(n for n in scalars if n != mapping and not is_vertical(grid[n]))
    source = y.encoding.get(_GRID)
    if source is not None and all(
        y[d].variable.equals(source.variables.get(d)) for d in grid.indexes
    ):
        grid = with_bounds(grid, source)
    stacked = [dim for dim in dims if grid.get_index(dim).nlevels > 1] if grid.indexes else []
    levels = {level: dim for dim in stacked for level in grid.indexes[dim].names}
    coordinates = tuple(
        _stored(str(name), variable, levels)
        for name, variable in grid.reset_index(stacked).variables.items()
    )
    attributes = json.dumps(y.encoding.get(_VARIABLES) or {"": _described(y)})
    field = Field(dims, tuple(y.sizes[dim] for dim in dims), coordinates, attributes, y.dtype.name)
    is_map = dims and not field.lists_variables and y.dtype.kind in "iuf"
    return replace(field, cells=_cells(rows, marks)) if is_map else field


def require_units_of(field: Field, y: xr.DataArray) -> None:
    """Stacked variables go by name. The units of a plain DataArray hold for all that is in it."""
    stacked = y.encoding.get(_VARIABLES, {})
    given = {name: own.get("units", "") for name, own in stacked.items()} or {"": units_of(y)}
    for (name, units), (known, fitted) in product(given.items(), field.units.items()):
        if not (name and known) or name.casefold() == known.casefold():
            shown = name or known or y.name
            require_fitted_units("y" if shown is None else f"y's {shown!r}", units, fitted)


def in_order_of(field: Field, y: xr.DataArray, sample_dims: Sequence[str]) -> xr.DataArray:
    """y with the field's dimensions last, and the field's entries along them."""
    own = _own_dims(y, sample_dims)
    if len(own) == len(field.dims) == 1 and own != field.dims:
        y = y.drop_vars(field.dims, errors="ignore").rename({own[0]: field.dims[0]})
    if not field.dims or (len(own) == 1 and len(field.dims) > 1 and own[0] not in y.coords):
        return y  # a plain matrix
    sizes = dict(zip(field.dims, field.shape, strict=True))
    selection = axes.onto_axes(y, axes.axes_of(grid_of(field), sizes), "y")
    if not selection and y.dims[-len(field.dims) :] == field.dims:
        return y
    lazy = y.copy(deep=False, data=chunked(masked(y.variable)).data).drop_encoding()
    return lazy.isel(selection).transpose(..., *field.dims)


def grid_of(field: Field) -> xr.Dataset:
    variables = {c.name: (c.dims, c.values, json.loads(c.attributes)) for c in field.coordinates}
    grid = xr.decode_cf(xr.Dataset(coords=variables), decode_coords=False, decode_timedelta=True)
    stacked: dict[str, list[Any]] = {}
    for name, variable in grid.variables.items():
        if dim := variable.attrs.pop(_LEVELS, None):
            stacked.setdefault(dim, []).append(name)
    return grid.set_index(stacked) if stacked else grid


def on_field(values: Any, samples: xr.Dataset, dims: Sequence[str], field: Field) -> xr.DataArray:
    """A Dask array along `dims` and then, if the field has dimensions, along all of its cells."""
    if len(field.dims) > 1:
        values = values.map_blocks(
            _unflattened,
            field.shape,
            chunks=(*values.chunks[:-1], *field.shape),
            new_axis=range(values.ndim, len(dims) + len(field.dims)),
            meta=np.empty((0,) * (len(dims) + len(field.dims)), values.dtype),
        )
    grid = grid_of(field)
    bounds = {bounds_name(coordinate) for coordinate in grid.coords.values()}
    coords = samples.assign_coords(grid.drop_vars(bounds, errors="ignore").coords).coords
    return xr.DataArray(values, coords, [*dims, *field.dims], attrs=field.attributes_of())


def _cells(y: Container, marks: Marks | None) -> Cells:
    rows = as_dask(y, most_rows(row_bytes(y)))
    if marks:
        rows = rows.map_blocks(_unmarked, marks, dtype=float)
    count = min(len(rows), _SAMPLE_ROWS, max(16, _SAMPLE_VALUES // rows.shape[1]))
    chosen = np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))
    totals = rows.map_blocks(
        _counts_and_sums, chunks=(1, rows.shape[1], 2), new_axis=2, dtype=float
    )
    totals, sample = compute(totals.sum(axis=0), rows[chosen])
    cells = Cells.of(totals[:, 0], totals[:, 1], sample)
    counts = totals[cells.learned, 0]
    if counts.min() == counts.max():  # only whole maps are missing, if any
        return cells
    gapped = np.flatnonzero(counts < len(rows))
    width = math.comb(len(cells.slopes) + 2, 2)
    products = rows.map_blocks(
        _products,
        delayed((cells, gapped), traverse=False),
        chunks=(1, len(gapped), width),
        new_axis=2,
        meta=np.empty((0, 0, 0)),
    )
    return cells.regressed(gapped, products.sum(axis=0, split_every=4).compute())


def _unmarked(y: HostArray, marks: Marks) -> Floats:
    return np.where(marks.among(y), np.nan, y).astype(np.float64)


def _products(y: HostArray, given: tuple[Cells, Integers]) -> Floats:
    return given[0].products(y, given[1])[None]


def _counts_and_sums(y: HostArray) -> Floats:
    present = np.isfinite(y)
    sums = y.sum(axis=0, dtype=np.float64, where=present)
    return np.column_stack([present.sum(axis=0), sums])[None]


def _unflattened(block: Any, shape: tuple[int, ...]) -> Any:
    return block.reshape(*block.shape[:-1], *shape)


def _own_dims(y: xr.DataArray, sample_dims: Sequence[str]) -> tuple[str, ...]:
    own = tuple(str(dim) for dim in y.dims if dim not in sample_dims)
    return own[1:] if len(own) == y.ndim and len(sample_dims) <= 1 else own


def _described(variable: xr.DataArray) -> dict[str, str]:
    names = (*_KEPT, "grid_mapping")
    return {name: text for name in names if (text := attribute(variable, name))}


def _stored(name: str, variable: xr.Variable[Any, Any], levels: Mapping[Any, str]) -> Coordinate:
    plain = variable.to_base_variable().compute().drop_encoding()
    if plain.dtype.kind in "mM" or hasattr(next(plain.values.flat, None), "calendar"):
        plain = xr.conventions.encode_cf_variable(plain)
    values = plain.values.astype(str) if plain.dtype.kind in "OST" else plain.values
    attrs = dict(plain.attrs) | (
        {"bounds": bounds} if (bounds := variable.encoding.get("bounds")) else {}
    )
    attrs |= {_LEVELS: levels[name]} if name in levels else {}
    text = json.dumps(attrs, default=lambda value: getattr(value, "tolist", value.__str__)())
    return Coordinate(name, tuple(map(str, plain.dims)), values, text)
