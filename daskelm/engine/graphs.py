"""The graphs of a pass: a few tasks each walk many parts, and a tree merges their results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any, Protocol, TypeAlias, TypeVar
from uuid import uuid4

from dask.task_spec import DataNode, Task, TaskRef

from daskelm.data.containers.chunking import PART_BYTES
from daskelm.data.rows import Rows
from daskelm.data.source import Part, Source
from daskelm.engine.allocator import reuse_freed_memory
from daskelm.engine.progress import Advance
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.threads import one_blas_thread

R = TypeVar("R")
Share: TypeAlias = list[tuple[int, Part]]  # one task's parts, each with its index in the source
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


class Job(Protocol[R]):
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


def graphs_for(
    job: Job[R], source: Source, effort: Effort, n_threads: int, advance: Advance | None
) -> Iterator[Graph]:
    parts = iter(source.numbered())
    while some := list(islice(parts, max(_GRAPH_PARTS, 16 * n_threads))):
        yield _graph(job, source, _share_out(source, some, effort, n_threads), advance)


def chunks_of(
    share: Share, blocks: Sequence[HostArray], advance: Advance | None
) -> Iterator[Chunk]:
    remaining = iter(blocks)
    for index, part in share:
        yield (chunk := Chunk(index, part, tuple(islice(remaining, len(part.chunk_keys)))))
        if advance:
            advance(chunk.n_read if part.n_rows is None else part.n_rows)


def _share_out(source: Source, parts: Share, effort: Effort, n_threads: int) -> list[Share]:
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
    for index, part in parts:
        rows = part.n_rows or 0
        held += rows * source.held_row_bytes
        slot = int((done + rows / 2) / quota)
        if slot != current or held > most_held:
            tasks.append([])
            held, current = rows * source.held_row_bytes, slot
        tasks[-1].append((index, part))
        done += rows
    return tasks


def _graph(job: Job[R], source: Source, shares: Sequence[Share], advance: Advance | None) -> Graph:
    token = uuid4().hex
    tasks = _source_graph(source, [k for s in shares for _, part in s for k in part.chunk_keys])
    job_key = f"job-{token}"
    # The weights are here once, and the scheduler can send them again if a worker dies.
    tasks[job_key] = DataNode(job_key, job)
    name = type(getattr(job, "job", job)).__name__.lower()
    leaves = {f"{name}-{token}-{i}": share for i, share in enumerate(shares)}
    for key, share in leaves.items():
        blocks = [TaskRef(chunk) for _, part in share for chunk in part.chunk_keys]
        tasks[key] = Task(key, _Leaf(share, advance), TaskRef(job_key), *blocks)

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


@dataclass(frozen=True)
class _Leaf:
    share: Share
    advance: Advance | None

    def __call__(self, job: Job[R], *blocks: HostArray) -> tuple[R, int]:
        counts: list[int] = []

        def advance(n_rows: int) -> None:
            counts.append(n_rows)
            if self.advance:
                self.advance(n_rows)

        reuse_freed_memory()
        with one_blas_thread():
            return job.run(chunks_of(self.share, blocks, advance)), sum(counts)


def _merge(job: Job[R], first: tuple[R, int], second: tuple[R, int]) -> tuple[R, int]:
    return job.merge(first[0], second[0]), first[1] + second[1]
