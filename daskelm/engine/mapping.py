"""Apply a function to every row of X: at once for arrays in memory, lazily for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from daskelm.data.containers.chunking import PART_BYTES, as_dask, has_length, most_rows, row_bytes
from daskelm.data.containers.matrix import Check, Features, Labels
from daskelm.data.containers.recognition import Container, is_dask, is_on_disk
from daskelm.data.grids.field import Field
from daskelm.engine.allocator import reuse_freed_memory
from daskelm.engine.progress import track
from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.threads import map_in_threads, one_blas_thread, thread_count

_THREADED_ENTRIES = 2**21  # of H; fewer do not repay starting threads


@dataclass(frozen=True)
class RowFunction:
    apply: Callable[[HostArray], HostArray]
    shape: tuple[int, ...]  # of one row's result
    dtype: np.dtype[Any]
    n_nodes: int
    labels: Labels


def map_rows(function: RowFunction, features: Features) -> Any:
    if (field := function.labels.field) and field.cells and not field.cells.learned.all():
        whole = partial(_on_whole_field, function.apply, field)
        function = replace(function, apply=whole, shape=(field.size,), dtype=np.dtype(np.float64))
    if features.check.gaps == "mask" and function.dtype.kind in "biu":
        function = replace(function, dtype=np.dtype(np.float64))  # which can hold NaN
    checked = _Checked(function, features.check)
    if features.array is None:
        return _map_partitions(checked, features)

    def apply(array: Container) -> Any:
        return (_map_lazily if is_dask(array) or is_on_disk(array) else _map_now)(checked, array)

    return features.mapped(apply, function.labels)


def lazy_rows(
    make: Callable[..., HostArray], runs: Sequence[tuple[int, tuple[Any, ...]]], width: int
) -> Any:
    """A float64 Dask array whose chunks are make(*arguments), for runs of (length, arguments)."""
    import dask.array as da
    from dask.task_spec import DataNode, Task, TaskRef

    name = f"hidden-{uuid4().hex}"
    maker = f"make-{name}"
    graph: dict[Any, Any] = {maker: DataNode(maker, make)}
    for index, (_, arguments) in enumerate(runs):
        graph[name, index, 0] = Task((name, index, 0), _call, TaskRef(maker), *arguments)
    return da.Array(graph, name, (tuple(length for length, _ in runs), (width,)), np.float64)


@dataclass(frozen=True)
class _Checked:
    function: RowFunction
    check: Check

    def __call__(self, raw: Any) -> HostArray:
        function, (x, usable) = self.function, self.check(raw)
        if usable is None:
            return function.apply(x).astype(function.dtype, copy=False)
        nothing = {"f": np.nan, "M": "NaT", "m": "NaT"}.get(function.dtype.kind, "")
        result = np.full((len(x), *function.shape), nothing, function.dtype)
        result[usable] = function.apply(x[usable])
        return result


def _on_whole_field(apply: Callable[[HostArray], HostArray], field: Field, x: Any) -> HostArray:
    return field.expanded(apply(x))


def _map_now(checked: _Checked, x: Container) -> HostArray:
    function, n_rows = checked.function, x.shape[0]
    if n_rows * function.n_nodes < _THREADED_ENTRIES:
        return checked(x)
    result = np.empty((n_rows, *function.shape), function.dtype)

    def fill(rows: slice) -> None:
        result[rows] = checked(x[rows])
        advance(rows.stop - rows.start)

    even_share = -(-n_rows // thread_count())
    runs = spans(n_rows, min(even_share, max(1024, 2**23 // function.n_nodes)))
    with track("Predicting", n_rows) as advance:
        map_in_threads(fill, runs)
    return result


def _map_partitions(checked: _Checked, features: Any) -> Any:
    """For a Dask DataFrame. H stays an array, since it has no use for an index."""
    from daskelm.data.containers.frames import labelled_frame

    function = checked.function
    if function.labels.axis == "node":
        return _map_lazily(checked, features.beside({})["x"])
    meta = np.empty((0, *function.shape), function.dtype)
    return features.frame.map_partitions(
        _apply_to_partition,
        _shared(checked),
        features.convert,
        meta=labelled_frame(meta, features.frame._meta.index, function.labels),
        enforce_metadata=False,
    )


def _apply_to_partition(frame: Any, checked: _Checked, convert: Callable[[Any], Any]) -> Any:
    from daskelm.data.containers.frames import labelled_frame

    return labelled_frame(_call(checked, convert(frame)), frame.index, checked.function.labels)


def _shared(checked: _Checked) -> Any:
    """Puts the weights in the graph once."""
    from dask.delayed import Delayed

    # A DataFrame's optimiser renames this key, which only a task in the form of a tuple survives.
    name = f"model-{uuid4().hex}"
    return Delayed(name, {name: (partial(replace, checked),)})


def _map_lazily(checked: _Checked, array: Any) -> Any:
    function = checked.function
    result_bytes = int(np.prod(function.shape)) * function.dtype.itemsize
    x = as_dask(array, most_rows(row_bytes(array) + result_bytes))
    limit = max(1, 4 * PART_BYTES // result_bytes)
    if has_length(x) and max(x.chunks[0]) > limit:  # a chunk of H can dwarf its chunk of X
        lengths = (run.stop - run.start for rows in x.chunks[0] for run in spans(rows, limit))
        x = x.rechunk({0: tuple(lengths)}, method="tasks")
    return x.map_blocks(
        _apply_to_chunk,
        _shared(checked),
        name=f"predict-{uuid4().hex}",
        chunks=(x.chunks[0], *function.shape),
        drop_axis=[] if function.shape else [1],
        meta=np.empty((0,) * (1 + len(function.shape)), function.dtype),
    )


def _apply_to_chunk(x: HostArray, checked: _Checked) -> HostArray:
    return _call(checked, x)


def _call(function: Callable[..., HostArray], *arguments: Any) -> HostArray:
    reuse_freed_memory()
    with one_blas_thread():
        return function(*arguments)
