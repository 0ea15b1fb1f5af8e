"""Match the dimensions of two arrays by their coordinates."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.cells.columns import Axis
from daskelm.data.grids.conventions import is_horizontal, is_longitude, is_time
from daskelm.errors import InputError
from daskelm.linalg.arrays import Integers

type Selection = dict[Hashable, slice | Integers]  # for `isel`; empty if all is in order


def axes_of(data: Any, sizes: Mapping[str, int]) -> tuple[Axis, ...]:
    """What a model remembers of these dimensions."""
    within = [name for name, c in data.coords.items() if {*c.dims} <= {*sizes}]
    axes = []
    for dim, size in sizes.items():
        name = _coordinate(data, dim, within)
        labels = None if name is None else _plain(_labels(data, dim, name)).tolist()
        axes.append(Axis(dim=dim, size=size, coordinate=name, labels=labels))
    return tuple(axes)


def onto_axes(data: Any, axes: Sequence[Axis], argument: str) -> Selection:
    """Where the model's labels are in `data`, which may have more."""
    selection: Selection = {}
    for axis in axes:
        dim, name, labels = axis["dim"], axis["coordinate"], axis["labels"]
        if dim not in data.dims:
            raise InputError(
                f"{argument} lacks the dimension {dim!r}, which the model was fitted with. "
                f"It has {[*data.dims]}."
            )
        if labels is None or name not in data.coords or dim not in data[name].dims:
            if data.sizes[dim] != axis["size"]:
                raise InputError(
                    f"{argument} has {data.sizes[dim]:,} entries along {dim!r}, but the model was "
                    f"fitted on {axis['size']:,}."
                )
            continue
        known, given = pd.Index(labels), _plain(_labels(data, dim, name))
        found = positions(known, given, periodic=is_longitude(data[name]))
        if (found < 0).any():
            raise InputError(
                f"{argument} has no single {name!r} of {labels[found.argmin()]!r}, which the model "
                f"was fitted on. It has {_span(given)}. Dimensions are matched by coordinate."
            )
        selection |= _selection(dim, found, len(given))
    return selection


def onto_grid(data: Any, grid: Any, dims: Collection[Hashable], problem: str) -> Selection:
    """How to put `data` in the order of `grid`, whose labels along `dims` it must have exactly."""
    shared = [n for n, c in grid.coords.items() if n in data.coords and {*c.dims} <= {*dims}]
    differing = [n for n in shared if not grid[n].variable.broadcast_equals(data[n].variable)]
    selection: Selection = {}
    for dim in (dim for dim in data.dims if dim in dims):
        if dim in grid.dims and data.sizes[dim] != grid.sizes[dim]:
            raise InputError(
                f"{problem}: {dim!r} has {data.sizes[dim]:,} entries, against "
                f"{grid.sizes[dim]:,}. Align them first."
            )
        name = _coordinate(grid, dim, shared if dim in shared else differing)
        if name not in differing or dim not in data[name].dims:
            continue
        known, given = _labels(grid, dim, name), _labels(data, dim, name)
        found = positions(known, given, periodic=is_longitude(grid[name]))
        if (found < 0).any():
            raise InputError(
                f"{problem}: {name!r} has {_span(given)}, and no single match for "
                f"{known[found.argmin()]}. Align them first."
            )
        selection |= _selection(dim, found, len(given))
    return selection


def positions(known: pd.Index, given: pd.Index, *, periodic: bool = False) -> Integers:
    """Where each known label is among those given, or -1. Rounding makes no other label."""
    if known.equals(given):
        return np.arange(len(known))
    kinds = {known.dtype.kind, given.dtype.kind}
    if not (kinds <= {*"iuf"} and ("f" in kinds or periodic) and len(known) and len(given)):
        is_comparable = given.is_unique and known.is_unique and known.nlevels == given.nlevels
        if not is_comparable:
            return np.full(len(known), -1)
        return np.asarray(given.astype(object).get_indexer(known.astype(object)))
    wanted, values = known.to_numpy(float), given.to_numpy(float)
    gaps = np.diff(np.unique(wanted))
    tolerance = min(1e-5 * np.abs(wanted).max(), 0.01 * gaps.min(initial=np.inf))
    if periodic:
        wanted, values = (wanted + tolerance) % 360, (values + tolerance) % 360
    if wanted.shape == values.shape and np.allclose(wanted, values, rtol=0, atol=tolerance):
        return np.arange(len(known))
    order = np.argsort(values)
    first = np.searchsorted(values, wanted - tolerance, sorter=order)
    n_matches = np.searchsorted(values, wanted + tolerance, "right", sorter=order) - first
    is_single = (n_matches == 1) & ~pd.Index(first).duplicated()
    positions: Integers = np.where(is_single, order[first.clip(max=len(order) - 1)], -1)
    return positions


def sample_dims_of(y: Any, shared: Collection[Hashable]) -> list[Hashable]:
    """Those that the features have, y's time, and the rest of a map that they have in part."""
    shares_map = any(is_horizontal(y[dim]) for dim in y.dims if dim in shared)
    return [
        dim
        for dim in y.dims
        if dim in shared or is_time(y[dim]) or (shares_map and is_horizontal(y[dim]))
    ]


def on_another_grid(x: Any, y: Any) -> set[Hashable]:
    """The horizontal dimensions that share only a name, where one map is coarser than the other."""
    shared = [dim for dim in x.dims if dim in y.dims and dim in x.indexes and dim in y.indexes]
    horizontal = {dim for dim in shared if is_horizontal(x[dim]) and not is_time(x[dim])}
    for dim in horizontal:
        if x.sizes[dim] != y.sizes[dim] and min(x.sizes[dim], y.sizes[dim]) > 1:
            steps = [np.median(np.abs(np.diff(data[dim].values))) for data in (x, y)]
            if not np.isclose(steps[0], steps[1], rtol=0.02):
                return horizontal
    return set()


def _coordinate(data: Any, dim: Hashable, candidates: Sequence[Hashable]) -> str | None:
    """What labels a dimension: its index, or else the coordinate that best tells entries apart."""
    if dim in candidates:
        return str(dim)
    counts = {
        str(name): _labels(data, dim, name).nunique()
        for name in candidates
        if dim in data[name].dims and (data[name].ndim == 1 or data[name].dtype.kind in "iuf")
    }
    return max(counts, key=counts.__getitem__, default=None)


def _labels(data: Any, dim: Hashable, name: Hashable) -> pd.Index:
    """A coordinate of several dimensions, as curvilinear grids have, gives its mean along each."""
    if name == dim:
        return data.get_index(dim)
    coordinate = data[name].variable
    if others := [other for other in coordinate.dims if other != dim]:
        coordinate = coordinate.astype(float).fillna(0).mean(others)
    return pd.Index(coordinate.values)


def _plain(labels: pd.Index) -> pd.Index:
    """As numbers or text, which JSON can hold."""
    if labels.dtype.kind in "iuf" and np.isfinite(labels).all():
        return labels
    return pd.Index([str(label) for label in labels.tolist()], object)


def _selection(dim: Hashable, found: Integers, size: int) -> Selection:
    if np.array_equal(found, np.arange(size)):
        return {}
    is_reversed = np.array_equal(found[::-1], np.arange(size))
    return {dim: slice(None, None, -1) if is_reversed else found}


def _span(labels: pd.Index) -> str:
    shown = [*labels[:2], "...", labels[-1]] if len(labels) > 4 else labels
    return ", ".join(map(str, shown)) or "none"
