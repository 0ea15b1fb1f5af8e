"""A grid as rows, without stacking: each block of the sample dimensions is a run of them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, Self
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from daskelm.data.containers.chunking import PART_BYTES, most_rows, zarr_behind
from daskelm.data.containers.recognition import Container
from daskelm.data.grids.axes import Selection
from daskelm.linalg.arrays import HostArray


@dataclass(frozen=True)
class View:
    """A variable in another order. It is chunked first, since files are slow to read in any."""

    variable: xr.Variable[Any, Any]
    inner_dims: tuple[Hashable, ...]  # those that run along a row, in order
    selection: Selection = field(default_factory=dict)

    @property
    def width(self) -> int:
        entries = (np.arange(self.variable.sizes[dim]) for dim in self.inner_dims)
        kept = (self.selection.get(dim, slice(None)) for dim in self.inner_dims)
        return prod(len(all_[some]) for all_, some in zip(entries, kept, strict=True))

    @property
    def row_bytes(self) -> int:
        sizes = (self.variable.sizes[dim] for dim in self.inner_dims)
        return prod(sizes) * max(int(self.variable.dtype.itemsize), 4)

    def lazy(self, chunks: Mapping[str, tuple[int, ...]]) -> Any:
        """A Dask array with the sample dimensions first, of length 1 where it lacks them."""
        wanted = {dim: chunks.get(str(dim), -1) for dim in self.variable.dims}
        lazy = self.variable.to_base_variable().chunk(wanted, from_array_kwargs=_any_name())
        for dim, entries in self.selection.items():
            if dim in lazy.dims:
                lazy = lazy.isel({dim: entries}).chunk({dim: wanted[dim]})
        return lazy.set_dims([*chunks, *self.inner_dims]).data


@dataclass(frozen=True)
class Blocks:
    chunks: Mapping[str, tuple[int, ...]]  # by sample dimension

    @classmethod
    def of(cls, sizes: Mapping[str, int], views: Sequence[View], more_bytes: int = 0) -> Self:
        """Blocks follow the largest variable's chunks, at about the size of a part."""
        largest = max((view.variable for view in views), key=lambda variable: variable.size)
        stored = {**largest.encoding.get("preferred_chunks", {}), **largest.chunksizes}
        rows = most_rows(max(1, sum(view.row_bytes for view in views) + more_bytes))
        chunks: dict[str, tuple[int, ...]] = {}
        for dim, size in reversed([*sizes.items()]):
            unit = int(np.max(stored.get(dim, 1))) or 1
            step = max(1, rows // unit * unit or (unit if unit <= 2 * rows else rows))
            step = unit if dim in largest.chunksizes and unit < step <= 4 * unit else step
            lengths = largest.chunksizes.get(dim) if step == unit else None  # ragged, across files
            lengths = lengths or da.core.normalize_chunks(min(step, size) or 1, (size,))[0]
            chunks = {dim: lengths} | chunks
            rows = max(1, rows // max(*lengths, 1))
        return cls(chunks)

    def stored(self, view: View) -> Container | None:
        """The Zarr array of a variable that is rows of numbers as it stands."""
        variable = view.variable
        is_rows = variable.dims == (*self.chunks, *view.inner_dims) and len(self.chunks) == 1
        is_plain = is_rows and variable.ndim <= 2 and variable.dtype.kind in "biuf"
        is_stored = is_plain and variable.chunks and not view.selection
        return zarr_behind(variable.data) if is_stored else None

    def flattened(
        self,
        views: Sequence[View],
        convert: Callable[..., HostArray],
        width: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        """Rows, block by block. `convert` takes a block's shape and each variable's piece of it."""
        arrays = [view.lazy(self.chunks) for view in views]
        name, graph = f"rows-{uuid4().hex}", {}
        for row, (index, shape) in enumerate(self._blocks()):
            pieces = [TaskRef(_key_within(array, index)) for array in arrays]
            key = (name, row, *(0,) * len(width))
            graph[key] = Task(key, convert, shape, *pieces)
        layers = HighLevelGraph.from_collections(name, graph, arrays)  # type: ignore[arg-type]
        meta = np.empty((0, *width), dtype)
        return da.Array(layers, name, (self._lengths, *((n,) for n in width)), meta=meta)

    def unflattened(self, rows: Any) -> Any:
        if len(self.chunks) == 1:
            return rows
        rows = rows.rechunk({0: self._lengths}, method="tasks")
        name, graph, corner = f"grid-{uuid4().hex}", {}, (0,) * (rows.ndim - 1)
        for row, (index, shape) in enumerate(self._blocks()):
            key, flat = (name, *index, *corner), TaskRef((rows.name, row, *corner))
            graph[key] = Task(key, np.reshape, flat, (*shape, *rows.shape[1:]))
        layers = HighLevelGraph.from_collections(name, graph, [rows])  # type: ignore[arg-type]
        return da.Array(layers, name, (*self.chunks.values(), *rows.chunks[1:]), dtype=rows.dtype)

    @property
    def _lengths(self) -> tuple[int, ...]:
        return tuple(map(prod, product(*self.chunks.values())))

    def _blocks(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        sides = self.chunks.values()
        return zip(product(*(range(len(side)) for side in sides)), product(*sides), strict=True)


def chunked(variable: xr.Variable[Any, Any]) -> xr.Variable[Any, Any]:
    """As a Dask array, in parts that are whole chunks of its file or else runs of whole maps."""
    if variable.chunks is not None or not variable.size or not variable.ndim:
        return variable
    if variable.nbytes <= PART_BYTES:
        return variable.to_base_variable().chunk(
            -1, inline_array=True, from_array_kwargs=_any_name()
        )
    stored = variable.encoding.get("preferred_chunks") or {variable.dims[0]: 1}
    lengths = da.core.normalize_chunks(
        "auto",
        variable.shape,
        limit=PART_BYTES,
        dtype=np.dtype("f8") if variable.dtype.hasobject else variable.dtype,
        previous_chunks=tuple(min(stored.get(dim, n), n) for dim, n in variable.sizes.items()),
    )
    chunks = dict(zip(variable.dims, lengths, strict=True))
    return variable.to_base_variable().chunk(chunks, from_array_kwargs=_any_name())


def as_rows(shape: tuple[int, ...], piece: HostArray, width: tuple[int, ...]) -> HostArray:
    whole = np.broadcast_to(piece, shape + piece.shape[len(shape) :])
    return whole.reshape(prod(shape), *width)


def _any_name() -> dict[str, str]:
    """A random name spares hashing the values."""
    return {"name": f"variable-{uuid4().hex}"}


def _key_within(array: Any, index: tuple[int, ...]) -> tuple[Any, ...]:
    """An array with one block along an axis lends it to every position there."""
    padded = (*index, *(0,) * (array.ndim - len(index)))
    return array.name, *(min(i, n - 1) for i, n in zip(padded, array.numblocks, strict=True))
