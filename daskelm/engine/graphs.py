"""The graphs of a pass: a few tasks each walk many parts, and a tree merges their results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Protocol
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef

from daskelm.data.containers.chunking import PART_BYTES, row_bytes
from daskelm.data.rows import Rows
from daskelm.data.source import Part, Source
from daskelm.engine.allocator import reuse_freed_memory
from daskelm.engine.inlining import Fetch, fetches
from daskelm.engine.progress import Advance
from daskelm.engine.tls import ignore_stale_tls_errors
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.threads import one_blas_thread

type Share = list[tuple[int, Part]]  # one task's parts, each with its index in the source
TASKS_PER_THREAD = 4  # evens out threads that run at different speeds
_GRAPH_PARTS = 1024  # a longer source is run as a series of graphs, so that none grows with it


@dataclass
class Chunk:
    """A task's turn at one part."""

    index: int
    part: Part
    blocks: tuple[HostArray, ...]
    n_read: int = 0

    def read(self) -> Rows:
        rows = self.part.read(*self.blocks)
        self.n_read = len(rows)
        return rows


class Job[R](Protocol):
    """What a pass computes. It must not change itself or its arguments, so that tasks can retry."""

    def run(self, chunks: Iterator[Chunk]) -> R: ...

    def merge(self, first: R, second: R) -> R: ...


@dataclass(frozen=True)
class Effort:
    """Limits on how a job is spread."""

    max_threads: int | None = None
    min_task_rows: int = 1  # below which starting and merging a task would dominate
    result_bytes: int = 0
    max_task_parts: int = _GRAPH_PARTS


@dataclass(frozen=True)
class Graph:
    tasks: dict[Any, Any]
    leaves: dict[str, Share]  # each gives its result and the rows that it has read
    root: str


def graphs_for[R](
    job: Job[R], source: Source, effort: Effort, n_threads: int, advance: Advance | None
) -> Iterator[Graph]:
    parts = iter(source.numbered())
    while some := list(islice(parts, max(_GRAPH_PARTS, 16 * n_threads))):
        wanted = [part.chunk_keys for _, part in some]
        tasks = _source_graph(source, [key for keys in wanted for key in keys])
        # With fewer parts than threads, their chunks are the only work to spread.
        found = fetches(tasks, wanted) if len(some) >= n_threads else [*map(Fetch, wanted)]
        by_index = {index: fetch for (index, _), fetch in zip(some, found, strict=True)}
        sizes = {array.name: row_bytes(array) for array in source.collections}
        held = [
            sum(sizes[k[0]] for k in fetch.keys if k not in fetch.tasks and not _is_data(tasks, k))
            for fetch in found
        ]
        yield _graph(job, tasks, _share_out(some, held, effort, n_threads), by_index, advance)


def chunks_of(
    share: Share, blocks: Iterable[HostArray], advance: Advance | None
) -> Iterator[Chunk]:
    remaining = iter(blocks)
    for index, part in share:
        yield (chunk := Chunk(index, part, tuple(islice(remaining, len(part.chunk_keys)))))
        if advance:
            advance(chunk.n_read if part.n_rows is None else part.n_rows)


def _share_out(
    parts: Share, held_row_bytes: Sequence[int], effort: Effort, n_threads: int
) -> list[Share]:
    """Consecutive parts for each task: equal rows, and few Dask chunks held at once."""
    if any(part.n_rows is None for _, part in parts):
        return [[chunk] for chunk in parts]
    n_rows = sum(part.n_rows or 0 for _, part in parts)
    rounds = min(TASKS_PER_THREAD, max(1, n_rows // (n_threads * effort.min_task_rows)))
    quota = max(n_rows, 1) / (n_threads * rounds)
    longest = max(effort.min_task_rows, effort.max_task_parts * n_rows / len(parts))
    quota /= -(-quota // longest)
    most_held = max(PART_BYTES, effort.result_bytes)
    tasks: list[Share] = []
    done, held, current = 0, 0, -1
    for (index, part), size in zip(parts, held_row_bytes, strict=True):
        rows = part.n_rows or 0
        held += rows * size
        slot = int((done + rows / 2) / quota)
        if slot != current or held > most_held:
            tasks.append([])
            held, current = rows * size, slot
        tasks[-1].append((index, part))
        done += rows
    return tasks


def _graph[R](
    job: Job[R],
    tasks: dict[Any, Any],
    shares: Sequence[Share],
    by_index: Mapping[int, Fetch],
    advance: Advance | None,
) -> Graph:
    token = uuid4().hex
    inlined = {key for fetch in by_index.values() for key in fetch.tasks}
    tasks = {key: task for key, task in tasks.items() if key not in inlined}
    job_key = f"job-{token}"
    # The weights are here once, and the scheduler can send them again if a worker dies.
    tasks[job_key] = DataNode(job_key, job)
    name = type(getattr(job, "job", job)).__name__.lower()
    leaves = {f"{name}-{token}-{i}": share for i, share in enumerate(shares)}
    for key, share in leaves.items():
        own = [by_index[index] for index, _ in share]
        inputs = [*dict.fromkeys(name for fetch in own for name in fetch.inputs)]
        leaf = _Leaf(share, own, inputs, advance)
        tasks[key] = Task(key, leaf, TaskRef(job_key), *map(TaskRef, inputs))

    def merge(keys: Sequence[str]) -> str:
        if len(keys) == 1:
            return keys[0]
        halves = merge(keys[: len(keys) // 2]), merge(keys[len(keys) // 2 :])
        key = f"merge-{token}-{len(tasks)}"
        tasks[key] = Task(key, _merge, TaskRef(job_key), *map(TaskRef, halves))
        return key

    root = f"result-{token}"
    tasks[root] = Task(root, itemgetter(0), TaskRef(merge([*leaves])))
    return Graph(tasks, leaves, root)


def _source_graph(source: Source, keys: list[Any]) -> dict[Any, Any]:
    """Optimised together, so that a chunk behind both X and y is read once."""
    if not keys:
        return {}
    from dask.highlevelgraph import HighLevelGraph

    graphs = HighLevelGraph.merge(*(array.__dask_graph__() for array in source.collections))
    return dict(source.collections[0].__dask_optimize__(graphs, keys))


def _is_data(tasks: Mapping[Any, Any], key: Any) -> bool:
    """Such a chunk is in memory whether or not a task holds it."""
    return isinstance(tasks.get(key), DataNode)


@dataclass(frozen=True)
class _Leaf:
    share: Share
    fetches: Sequence[Fetch]
    inputs: Sequence[Any]
    advance: Advance | None

    def __call__[R](self, job: Job[R], *values: Any) -> tuple[R, int]:
        provided = dict(zip(self.inputs, values, strict=True))
        blocks = chain.from_iterable(fetch.chunks(provided) for fetch in self.fetches)
        counts: list[int] = []

        def advance(n_rows: int) -> None:
            counts.append(n_rows)
            if self.advance:
                self.advance(n_rows)

        reuse_freed_memory()
        ignore_stale_tls_errors()
        with one_blas_thread():
            return job.run(chunks_of(self.share, blocks, advance)), sum(counts)


def _merge[R](job: Job[R], first: tuple[R, int], second: tuple[R, int]) -> tuple[R, int]:
    return job.merge(first[0], second[0]), first[1] + second[1]
