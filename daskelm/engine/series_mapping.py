"""Apply a function to rows that rest on their past: at once in memory, lazily for the rest."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any
from uuid import uuid4

import numpy as np

from daskelm.data.containers.chunking import as_dask, has_length, most_rows, row_bytes
from daskelm.data.containers.matrix import Check, Features
from daskelm.data.containers.recognition import Container, is_dask, is_on_disk
from daskelm.data.intake import require_equal_lengths
from daskelm.data.series.stepping import Stepping
from daskelm.data.series.tails import Tails
from daskelm.engine.mapping import RowFunction
from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.threads import map_in_threads, one_blas_thread, thread_count

_THREAD_ROWS = 4096  # fewer do not repay a thread


def map_series(function: RowFunction, features: Features, stepping: Stepping, series: Any) -> Any:
    """Each series starts from rest. `series` has a label for each row, or is None."""
    columns = features.beside(features.paired({} if series is None else {"series": series}))
    mapping = _Mapping(function, features.check, stepping)

    def apply(x: Container) -> Any:
        if is_dask(x) or is_on_disk(x):
            return mapping.lazily(x, columns.get("series"))
        return mapping.in_threads(x, columns.get("series"))

    if features.array is not None:
        return features.mapped(apply, function.labels)
    return _as_frame(apply(columns["x"]), features, function)


def _as_frame(result: Any, features: Any, function: RowFunction) -> Any:
    """H stays an array, since it has no use for an index."""
    import dask.dataframe as dd

    if (labels := function.labels).axis == "node":
        return result
    names = np.asarray(labels.entries).tolist() if function.shape else labels.name
    return dd.from_dask_array(result, names, features.frame.index)


@dataclass(frozen=True)
class _Mapping:
    function: RowFunction
    check: Check
    stepping: Stepping

    @property
    def rest(self) -> Tails:
        return Tails.empty(self.check.columns.count, self.stepping.reach)

    @property
    def shape(self) -> tuple[int, ...]:
        field = self.function.labels.field
        return (field.size,) if field and field.cells else self.function.shape

    def tails(self, raw: Any, labels: Any) -> Tails:
        x, _ = self.check(raw)
        return self.stepping.tails(x, self._keys(x, labels))

    def results(self, raw: Any, labels: Any, lead: Tails, n_threads: int = 1) -> HostArray:
        x, usable = self.check(raw)
        keys, field = self._keys(x, labels), self.function.labels.field
        found = self.stepping.stepped(x, keys, lead.among(keys))
        result = np.empty((len(x), *self.shape))

        def fill(some: slice) -> None:
            inputs: Any = found.steps[some].for_one_reader()
            values = self.function.apply(inputs)
            result[found.order[some]] = field.expanded(values) if field and field.cells else values

        with one_blas_thread():
            map_in_threads(fill, spans(len(x), max(_THREAD_ROWS, -(-len(x) // n_threads))))
        if usable is not None:
            result[~usable] = np.nan
        return result

    def in_threads(self, x: Container, labels: Container | None) -> HostArray:
        return self.results(x, labels, self.rest, thread_count())

    def lazily(self, array: Container, labels: Container | None) -> Any:
        """Only the tails pass from one chunk to the next, so the chunks' own work is parallel."""
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph
        from dask.task_spec import DataNode, Task, TaskRef

        x, labels = self._in_chunks(array, labels)
        name = f"predict-{uuid4().hex}"
        own, tails, leads = (f"{role}-{name[8:]}" for role in ("model", "tails", "leads"))
        graph: dict[Any, Any] = {own: DataNode(own, self)}
        is_one_series = labels is None and self.stepping.series_column is None
        stops = np.cumsum([0, *x.chunks[0]])
        for index in range(x.numblocks[0]):
            series = None if labels is None else TaskRef((labels.name, index))
            given = TaskRef(own), TaskRef((x.name, index, 0)), series
            earlier = [(leads, index - 1), (tails, index - 1)] if index else []
            if is_one_series and has_length(x):  # then a chunk needs only the last few before it
                first = np.searchsorted(stops, stops[index] - self.stepping.reach, side="right")
                earlier = [(tails, each) for each in range(max(int(first) - 1, 0), index)]
            key = name, index, *(0,) * len(self.shape)
            for task in (
                Task((tails, index), _Mapping.tails, *given),
                Task((leads, index), _Mapping.joined, given[0], *map(TaskRef, earlier)),
                Task(key, _Mapping.results, *given, TaskRef((leads, index))),
            ):
                graph[task.key] = task
        sources = [x] if labels is None else [x, labels]
        layers = HighLevelGraph.from_collections(name, graph, sources)
        return da.Array(layers, name, (x.chunks[0], *((n,) for n in self.shape)), np.float64)

    def joined(self, *runs: Tails) -> Tails:
        return reduce(add, runs, self.rest)

    def _in_chunks(self, array: Container, labels: Container | None) -> tuple[Any, Any]:
        """Of whole rows, the same for both, and small enough for their results."""
        most = most_rows(row_bytes(array) + 8 * int(np.prod(self.shape)))
        x = as_dask(array, most)
        labels = None if labels is None else as_dask(labels, most)
        if labels is not None and (has_length(labels) or labels.numblocks[0] != x.numblocks[0]):
            x, labels = (
                a if has_length(a) else a.copy().compute_chunk_sizes() for a in (x, labels)
            )
            require_equal_lengths({"x": x, "series": labels})
        if not has_length(x):
            return x, labels
        runs = (run for rows in x.chunks[0] for run in spans(rows, 4 * most))
        chunks = {0: tuple(run.stop - run.start for run in runs) or (0,)}
        x = x.rechunk(chunks, method="tasks")
        return x, None if labels is None else labels.rechunk(chunks, method="tasks")

    def _keys(self, x: HostArray, labels: Any) -> HostArray:
        if labels is not None:
            require_equal_lengths({"x": x, "series": labels})
        return self.stepping.keys(x, labels)
