"""Run a pass over a source: here, in threads, or on the user's scheduler or cluster."""

import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.task_spec import Task, TaskRef

from daskelm.data.containers.recognition import is_instance
from daskelm.data.source import Source
from daskelm.engine.graphs import Effort, Graph, Job, chunks_of, graphs_for
from daskelm.engine.progress import Advance, track
from daskelm.engine.tls import ignore_stale_tls_errors
from daskelm.engine.watching import watching
from daskelm.linalg.threads import thread_count, thread_pool

_CLUSTER_TASK_PARTS = 8  # short tasks lose little to a dead worker, and let new workers join in


def _chosen_scheduler() -> Any:
    """Dask would import `distributed` to look for a client, which takes a sixth of a second."""
    may_have_one = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return get_scheduler() if may_have_one else None


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, if any."""
    owner = getattr(_chosen_scheduler(), "__self__", None)
    if not is_instance(owner, "distributed", "Client"):
        return None
    ignore_stale_tls_errors()
    return owner


def parallelism() -> int:
    """How many tasks can run at once."""
    client = current_client()
    if client is None:
        return thread_count()
    return sum(client.nthreads().values()) or 16  # an adaptive cluster grows with the work


def run_pass[R](job: Job[R], source: Source, label: str, effort: Effort | None = None) -> R:
    effort = effort or Effort()
    with track(label, source.n_rows, len(source.parts)) as advance:
        scheduler = None if source.in_memory or not source.parts else _chosen_scheduler()
        if scheduler is None or scheduler is dask.threaded.get:
            if len(source.parts) <= 1 and not any(part.chunk_keys for part in source.parts):
                return job.run(chunks_of(source.numbered(), (), advance))
            return _run_in_threads(job, source, effort, advance)
        client = current_client()
        run: Callable[[Graph], R] = (
            partial(_run_on_cluster, client, advance) if client else partial(_run_on, scheduler)
        )
        effort = replace(effort, max_task_parts=_CLUSTER_TASK_PARTS)
        return reduce(job.merge, map(run, graphs_for(job, source, effort, parallelism(), None)))


def run_each[R](
    actions: Sequence[Callable[[], R]], label: str, *, locally: bool = False
) -> list[R]:
    """Independent pieces of work, wherever passes run. Their results come back in order."""
    source = Source(tuple(map(WorkItem, actions)), 1, in_memory=locally)
    return run_pass(_RunEach(), source, label)


@dataclass(frozen=True)
class WorkItem:
    """A part that is some work, not rows."""

    work: Callable[..., Any]
    n_rows = None  # so that each is a task of its own
    chunk_keys = ()

    def read(self, *chunks: Any) -> Any:
        return self.work


class _RunEach:
    def run(self, chunks: Any) -> list[Any]:
        return [chunk.part.work() for chunk in chunks]

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return first + second


def _run_in_threads[R](job: Job[R], source: Source, effort: Effort, advance: Advance) -> R:
    failed = threading.Event()

    def advance_or_stop(n_rows: int) -> None:
        if failed.is_set():
            raise InterruptedError
        advance(n_rows)

    n_threads = min(thread_count(), effort.max_threads or thread_count())
    graphs = graphs_for(job, source, effort, n_threads, advance_or_stop)
    with thread_pool(n_threads) as pool:
        try:
            run: Callable[[Graph], R] = partial(_run_on, partial(dask.threaded.get, pool=pool))
            return reduce(job.merge, map(run, graphs))
        except BaseException:
            failed.set()
            raise


def _run_on(scheduler: Callable[..., Any], graph: Graph) -> Any:
    return scheduler(graph.tasks, graph.root)


def _run_on_cluster(client: Any, advance: Advance, graph: Graph) -> Any:
    from distributed import as_completed

    # Futures on small markers, not on the leaves, let the cluster release partial results.
    markers = {f"done-{leaf}": leaf for leaf in graph.leaves}
    tasks = graph.tasks | {m: Task(m, itemgetter(1), TaskRef(leaf)) for m, leaf in markers.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it is the weights
        result, *futures = client.get(tasks, [graph.root, *markers], sync=False)
    pending = set(futures)
    try:
        with watching(client):
            done = as_completed(futures, client.loop, with_results=True, raise_errors=False)
            # After an error too, so that tasks that write finish before the caller cleans up.
            for marker, n_rows in done:
                if marker.status not in ("error", "cancelled"):
                    advance(n_rows)
                    pending.remove(marker)
                    marker.release()  # or losing its worker would have its task run again
            return result.result()
    finally:
        client.cancel([result, *pending])
