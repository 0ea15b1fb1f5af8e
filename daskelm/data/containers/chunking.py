"""Where to cut arrays into runs of rows."""

from itertools import accumulate, pairwise
from math import isnan, prod
from typing import Any
from uuid import uuid4

import numpy as np

from daskelm.data.containers.recognition import Container, guarded, is_dask, is_on_disk, is_zarr
from daskelm.data.containers.slicing import read_rows
from daskelm.linalg.sparse import SparseRows

PART_BYTES = 30 * 2**20  # the allocator reuses blocks below 32 MiB instead of mapping them anew
_PART_ROWS = 2**18


def row_bytes(array: Container) -> int:
    if isinstance(array, SparseRows):
        return max(1, array.nbytes // max(len(array), 1))
    if is_dask(array) and hasattr(array._meta, "tocsr"):  # its density is not known
        return min(int(array.shape[1]), 256) * 12
    return int(prod(array.shape[1:]) * max(array.dtype.itemsize, 1))


def most_rows(bytes_per_row: int) -> int:
    """The number of rows in a full-sized part."""
    return max(1, min(_PART_ROWS, PART_BYTES // bytes_per_row))


def has_length(array: Container) -> bool:
    return not isnan(array.shape[0])


def chunk_edges(array: Container) -> list[int] | None:
    """The rows at which `array` can be cut for free, or None if that is anywhere."""
    if is_dask(array):
        return [0, *accumulate(array.chunks[0])]
    if is_on_disk(array) and array.chunks:
        return [*range(0, array.shape[0], array.chunks[0]), array.shape[0]]
    return None


def cut(array: Container, target: int, *, splits: bool = True) -> list[int]:
    """Edges of runs of about `target` rows: small chunks are joined and large ones split."""
    n_rows = array.shape[0]
    chunks = chunk_edges(array)
    if chunks is None:
        return _evenly(0, n_rows, target)
    edges = [0]
    for start, stop in pairwise(chunks):
        if stop - edges[-1] > target and start > edges[-1]:
            edges.append(start)
        if splits and stop - start > 2 * target:
            edges += _evenly(start, stop, target)[1:]
    return edges if edges[-1] == n_rows else [*edges, n_rows]


def as_dask(array: Container, rows: int) -> Any:
    """A Dask array of whole rows, in chunks of about `rows` unless it already has its own."""
    import dask.array as da

    array = guarded(array)
    if is_dask(array):
        return array.rechunk(dict.fromkeys(range(1, array.ndim), -1), method="tasks")
    meta = np.empty((0,) * array.ndim, array.dtype)
    if is_zarr(array):
        chunks = (max(1, rows // array.chunks[0]) * array.chunks[0], *array.shape[1:])
        name = f"zarr-{uuid4().hex}"  # Dask's own would stay the same when the data changes
        return da.from_array(array, chunks, name, getitem=_whole_rows, meta=meta)
    return da.from_array(array, (rows, *array.shape[1:]), False, asarray=False, meta=meta)


def zarr_behind(array: Container) -> Container | None:
    """The Zarr array that a Dask array only reads. A task can walk that, without holding chunks."""
    if not is_dask(array):
        return None
    key = f"original-{array.name}"  # where `from_array` puts its source, until it is persisted
    source = array.dask.layers.get(key, {}).get(key)
    return source if is_zarr(source) else None


def _whole_rows(array: Container, index: tuple[slice, ...]) -> Any:
    return read_rows(array, index[0])


def _evenly(start: int, stop: int, target: int) -> list[int]:
    n_runs = max(1, -(-(stop - start) // target))
    return [start + (stop - start) * run // n_runs for run in range(n_runs + 1)]
