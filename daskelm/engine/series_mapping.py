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
from daskelm.data.series.memory_of_series import SeriesMemory
from daskelm.data.series.stepping import Stepping
from daskelm.data.series.tails import Tails
from daskelm.engine.mapping import RowFunction
from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.threads import map_in_threads, one_blas_thread, thread_count

_THREAD_ROWS = 4096  # fewer do not repay a thread
type Beside = dict[str, Any]  # the rows' "series" and "time", where they come beside X


def map_series(function: RowFunction, features: Features, memory: SeriesMemory, series: Any) -> Any:
    """A series starts from rest, unless its times follow on from those that were learned.

    `series` has a label for each row, or is None.
    """
    stepping = memory.stepping
    given = {"series": series, "time": features.times() if stepping.is_timed_by_index else None}
    given = features.paired({field: data for field, data in given.items() if data is not None})
    beside = features.beside_results(given, function.labels)
    matrix = beside.pop("x")
    learned = (memory if stepping.spacing else memory.cleared()).before()
    mapping = _Mapping(function, features.check, stepping, learned)

    def apply(x: Container) -> Any:
        if is_dask(x) or is_on_disk(x):
            return mapping.lazily(x, beside)
        return mapping.in_threads(x, beside)

    if features.array is not None:
        return features.mapped(apply, function.labels)
    return _as_frame(apply(matrix), features, function)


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
    learned: Tails

    @property
    def rest(self) -> Tails:
        return self.stepping.no_tails(self.check.columns.count)

    @property
    def shape(self) -> tuple[int, ...]:
        field = self.function.labels.field
        return (field.size,) if field and field.cells else self.function.shape

    def tails(self, raw: Any, beside: Beside) -> Tails:
        x, _ = self.check(raw)
        return self.stepping.tails(*self._timed(x, beside))

    def results(self, raw: Any, beside: Beside, lead: Tails, n_threads: int = 1) -> HostArray:
        x, usable = self.check(raw)
        (timed, keys), field = self._timed(x, beside), self.function.labels.field
        lead = self.stepping.continuing(self.learned, lead.among(keys), timed, keys)
        found = self.stepping.stepped(timed, keys, lead)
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

    def in_threads(self, x: Container, beside: Beside) -> HostArray:
        return self.results(x, beside, self.rest, thread_count())

    def lazily(self, array: Container, beside: Beside) -> Any:
        """Only the tails pass from one chunk to the next, so the chunks' own work is parallel."""
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph
        from dask.task_spec import DataNode, Task, TaskRef

        x, beside = self._in_chunks(array, beside)
        name = f"predict-{uuid4().hex}"
        own, tails, leads = (f"{role}-{name[8:]}" for role in ("model", "tails", "leads"))
        graph: dict[Any, Any] = {own: DataNode(own, self)}
        is_one_series = "series" not in beside and self.stepping.series_column is None
        stops = np.cumsum([0, *x.chunks[0]])
        for index in range(x.numblocks[0]):
            others: Any = {field: TaskRef((each.name, index)) for field, each in beside.items()}
            given = TaskRef(own), TaskRef((x.name, index, 0)), Task(None, dict, **others)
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
        layers = HighLevelGraph.from_collections(name, graph, [x, *beside.values()])
        return da.Array(layers, name, (x.chunks[0], *((n,) for n in self.shape)), np.float64)

    def joined(self, *runs: Tails) -> Tails:
        return reduce(add, runs, self.rest)

    def _in_chunks(self, array: Container, beside: Beside) -> tuple[Any, Beside]:
        """Of whole rows, the same for all, and small enough for their results."""
        most = most_rows(row_bytes(array) + 8 * int(np.prod(self.shape)))
        x = as_dask(array, most)
        beside = {field: as_dask(each, most) for field, each in beside.items()}
        if any(has_length(a) or a.numblocks[0] != x.numblocks[0] for a in beside.values()):
            x, beside = _counted(x), {field: _counted(each) for field, each in beside.items()}
            require_equal_lengths({"x": x, **beside})
        if not has_length(x):
            return x, beside
        runs = (run for rows in x.chunks[0] for run in spans(rows, 4 * most))
        chunks = {0: tuple(run.stop - run.start for run in runs) or (0,)}
        x = x.rechunk(chunks, method="tasks")
        return x, {field: each.rechunk(chunks, method="tasks") for field, each in beside.items()}

    def _timed(self, x: HostArray, beside: Beside) -> tuple[HostArray, HostArray]:
        """The rows as steps, and each one's series."""
        require_equal_lengths({"x": x, **beside})
        stepping = self.stepping
        return stepping.timed(x, beside.get("time")), stepping.keys(x, beside.get("series"))


def _counted(array: Any) -> Any:
    return array if has_length(array) else array.copy().compute_chunk_sizes()
