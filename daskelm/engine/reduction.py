"""One pass over a source: a few tasks each walk many parts, and a tree merges their results."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import dask.threaded
from dask.base import get_scheduler
from dask.task_spec import DataNode, Task, TaskRef

from daskelm.engine.progress import Advance, track
from daskelm.inputs.chunking import PART_BYTES
from daskelm.inputs.containers import is_instance
from daskelm.inputs.rows import Rows
from daskelm.inputs.source import Part, Source
from daskelm.numerics.arrays import HostArray
from daskelm.numerics.threads import one_blas_thread, thread_count, thread_pool

R = TypeVar("R")
TASKS_PER_THREAD = 4  # evens out threads that run at different speeds


@dataclass(frozen=True)
class Visit:
    """A task's turn at one part."""

    index: int
    part: Part
    chunks: tuple[HostArray, ...]

    def read(self) -> Rows:
        return self.part.read(*self.chunks)


class Job(Protocol[R]):
    """What a pass computes. It must not change itself or its arguments, so that tasks can retry."""

    def run(self, visits: Iterator[Visit]) -> R: ...

    def merge(self, first: R, second: R) -> R: ...


@dataclass(frozen=True)
class Effort:
    """Limits on how a job is spread."""

    max_threads: int | None = None
    min_task_rows: int = 1  # below which starting and merging a task would dominate
    result_bytes: int = 0


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, if any."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if is_instance(owner, "distributed", "Client") else None


def parallelism() -> int:
    """How many tasks can run at once."""
    client = current_client()
    if client is None:
        return thread_count()
    return sum(client.nthreads().values()) or 16  # an adaptive cluster grows with the work


def run_pass(job: Job[R], source: Source, label: str, effort: Effort | None = None) -> R:
    effort = effort or Effort()
    with track(label, source.n_rows) as advance:
        scheduler = None if source.in_memory else get_scheduler()
        if scheduler is None or scheduler is dask.threaded.get:
            if len(source.parts) <= 1 and not source.collections:
                return job.run(_visits(list(enumerate(source.parts)), (), advance))
            return _run_in_threads(job, source, effort, advance)
        tasks = _share_out(source, effort, parallelism())
        graph, leaves, root = _build_graph(job, source, tasks, None)
        client = current_client()
        result: R = (
            scheduler(graph, root)
            if client is None
            else _run_on_cluster(
                client, graph, root, dict(zip(leaves, tasks, strict=True)), advance
            )
        )
        return result


_Share = list[tuple[int, Part]]


def _run_in_threads(job: Job[R], source: Source, effort: Effort, advance: Advance) -> R:
    failed = threading.Event()

    def advance_or_stop(n_rows: int) -> None:
        if failed.is_set():
            raise InterruptedError
        advance(n_rows)

    n_threads = min(thread_count(), effort.max_threads or thread_count())
    tasks = _share_out(source, effort, n_threads)
    graph, _, root = _build_graph(job, source, tasks, advance_or_stop)
    with thread_pool(n_threads) as pool:
        try:
            result: R = dask.threaded.get(graph, root, pool=pool)
        except BaseException:
            failed.set()
            raise
    return result


def _run_on_cluster(
    client: Any, graph: dict[Any, Any], root: Hashable, leaves: dict[str, _Share], advance: Advance
) -> Any:
    from distributed import as_completed, wait

    # Futures on small markers, not on the leaves, let the cluster release partial results.
    rows = {f"done-{leaf}": sum(p.n_rows or 0 for _, p in share) for leaf, share in leaves.items()}
    for marker, leaf in zip(rows, leaves, strict=True):
        graph[marker] = Task(marker, _discard, TaskRef(leaf))
    result, *markers = client.get(graph, [root, *rows], sync=False)
    try:
        for marker in as_completed(markers):
            if marker.status != "finished":
                wait(markers)  # let tasks that write finish before the caller cleans up
                break
            advance(rows[marker.key])
        return result.result()
    finally:
        client.cancel([result, *markers])


def _share_out(source: Source, effort: Effort, n_threads: int) -> list[_Share]:
    """Consecutive parts for each task: equal rows, and few Dask chunks held at once."""
    n_rows = source.n_rows
    if n_rows is None:
        return [[visit] for visit in enumerate(source.parts)]
    rounds = min(TASKS_PER_THREAD, max(1, n_rows // (n_threads * effort.min_task_rows)))
    quota = max(n_rows, 1) / (n_threads * rounds)
    held_row_bytes = sum(array.nbytes // max(n_rows, 1) for array in source.collections)
    most_held = max(PART_BYTES, effort.result_bytes)
    tasks: list[_Share] = []
    done, held, current = 0, 0, -1
    for index, part in enumerate(source.parts):
        rows = part.n_rows or 0
        held += rows * held_row_bytes
        slot = int((done + rows / 2) / quota)
        if slot != current or held > most_held:
            tasks.append([])
            held, current = rows * held_row_bytes, slot
        tasks[-1].append((index, part))
        done += rows
    return tasks


def _build_graph(
    job: Job[R], source: Source, tasks: Sequence[_Share], advance: Advance | None
) -> tuple[dict[Any, Any], list[str], str]:
    token = uuid4().hex
    graph = _source_graph(source)
    job_key = f"job-{token}"
    graph[job_key] = DataNode(job_key, job)  # holds the weights, once
    leaves = [f"{type(job).__name__.lower()}-{token}-{i}" for i in range(len(tasks))]
    for key, share in zip(leaves, tasks, strict=True):
        chunks = [TaskRef(chunk) for _, part in share for chunk in part.chunk_keys]
        graph[key] = Task(key, _Leaf(share, advance), TaskRef(job_key), *chunks)

    def merge(keys: Sequence[str]) -> str:
        if len(keys) == 1:
            return keys[0]
        halves = merge(keys[: len(keys) // 2]), merge(keys[len(keys) // 2 :])
        key = f"merge-{token}-{len(graph)}"
        graph[key] = Task(key, _merge, TaskRef(job_key), *map(TaskRef, halves))
        return key

    return graph, leaves, merge(leaves)


def _source_graph(source: Source) -> dict[Any, Any]:
    """Optimised together, so that a chunk behind both X and y is read once."""
    if not source.collections:
        return {}
    from dask.highlevelgraph import HighLevelGraph

    graphs = HighLevelGraph.merge(*(array.__dask_graph__() for array in source.collections))
    keys = [array.__dask_keys__() for array in source.collections]
    return dict(source.collections[0].__dask_optimize__(graphs, keys))


@dataclass(frozen=True)
class _Leaf:
    share: _Share
    advance: Advance | None

    def __call__(self, job: Job[R], *chunks: HostArray) -> R:
        with one_blas_thread():
            return job.run(_visits(self.share, chunks, self.advance))


def _visits(share: _Share, chunks: Sequence[HostArray], advance: Advance | None) -> Iterator[Visit]:
    remaining = iter(chunks)
    for index, part in share:
        yield Visit(index, part, tuple(islice(remaining, len(part.chunk_keys))))
        if advance:
            advance(part.n_rows or 0)


def _merge(job: Job[R], first: R, second: R) -> R:
    return job.merge(first, second)


def _discard(_: object) -> None:
    return None
