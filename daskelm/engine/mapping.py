"""Apply a function to every row of X: at once for arrays in memory, lazily for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import numpy as np

from daskelm.inputs.chunking import PART_BYTES, as_dask, has_length, most_rows, row_bytes
from daskelm.inputs.containers import Features
from daskelm.inputs.rows import checked_numbers
from daskelm.numerics.arrays import HostArray, spans
from daskelm.numerics.threads import map_in_threads, one_blas_thread, thread_count

_THREADED_ENTRIES = 2**21  # of H; fewer do not repay starting threads


@dataclass(frozen=True)
class RowFunction:
    apply: Callable[[HostArray], HostArray]
    shape: tuple[int, ...]  # of one row's result
    dtype: np.dtype[Any]
    n_nodes: int


def map_rows(function: RowFunction, features: Features) -> Any:
    checked = _Checked(function.apply, features.names)
    if isinstance(features.array, np.ndarray):
        return _map_now(checked, function, features.array)
    return _map_lazily(checked, function, features.array)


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
    apply: Callable[[HostArray], HostArray]
    names: tuple[str, ...] | None

    def __call__(self, x: HostArray) -> HostArray:
        return self.apply(checked_numbers(x, "X", self.names))


def _map_now(checked: _Checked, function: RowFunction, x: HostArray) -> HostArray:
    if len(x) * function.n_nodes < _THREADED_ENTRIES:
        return checked(x)
    result = np.empty((len(x), *function.shape), function.dtype)

    def fill(rows: slice) -> None:
        result[rows] = checked(x[rows])

    even_share = -(-len(x) // thread_count())
    map_in_threads(fill, spans(len(x), min(even_share, max(1024, 2**23 // function.n_nodes))))
    return result


def _map_lazily(checked: _Checked, function: RowFunction, array: Any) -> Any:
    from dask.delayed import delayed

    result_bytes = int(np.prod(function.shape)) * function.dtype.itemsize
    x = as_dask(array, most_rows(row_bytes(array) + result_bytes))
    limit = max(1, 4 * PART_BYTES // result_bytes)
    if has_length(x) and max(x.chunks[0]) > limit:  # a chunk of H can dwarf its chunk of X
        lengths = (run.stop - run.start for rows in x.chunks[0] for run in spans(rows, limit))
        x = x.rechunk({0: tuple(lengths)}, method="tasks")
    token = uuid4().hex
    return x.map_blocks(
        _apply_to_chunk,
        delayed(checked, name=f"model-{token}", traverse=False),  # the weights, once
        name=f"predict-{token}",
        chunks=(x.chunks[0], *function.shape),
        drop_axis=[] if function.shape else [1],
        meta=np.empty((0,) * (1 + len(function.shape)), function.dtype),
    )


def _apply_to_chunk(x: HostArray, checked: _Checked) -> HostArray:
    return _call(checked, np.asanyarray(x))


def _call(function: Callable[..., HostArray], *arguments: Any) -> HostArray:
    with one_blas_thread():
        return function(*arguments)
