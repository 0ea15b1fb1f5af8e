"""Predict the memory and disk that a job needs, and refuse it before any row is read."""

import sys
from dataclasses import dataclass

import dask
from dask.utils import format_bytes, parse_bytes

from daskelm.data.containers.chunking import PART_BYTES
from daskelm.engine.graphs import Effort
from daskelm.engine.reduction import current_client
from daskelm.errors import DiskFullError, MemoryLimitError
from daskelm.linalg.arrays import TARGET_RUN
from daskelm.linalg.threads import thread_count
from daskelm.store.folders import Folder

_INTERPRETER_BYTES = 300 * 2**20
_ALWAYS_FITS = 2**30  # below which asking the system is not worth its import time
_TREE_PARTIALS = 4
_THREAD_ADDRESS_BYTES = 128 * 2**20  # its stack, malloc's arena and BLAS's buffer, mostly unused


@dataclass(frozen=True)
class Footprint:
    """The sizes that decide the memory of a pass and its solve. The row count is not one."""

    n_nodes: int
    n_features: int
    n_targets: int
    n_folds: int
    keeps_hidden: bool = False

    @property
    def _matrix_bytes(self) -> int:
        return 8 * self.n_nodes * (self.n_nodes + self.n_targets)

    @property
    def summary_bytes(self) -> int:
        return self.n_folds * self._matrix_bytes

    @property
    def task_bytes(self) -> int:
        """A part being decoded, the weights, tiles of H and of the targets, and the sums."""
        tile_rows = 2048 * 3 + (2 * 8192 if self.keeps_hidden else 0)
        inputs = min(2048 * self.n_features, 2**22)
        targets = (2048 + self.n_nodes) * min(self.n_targets, TARGET_RUN)
        tiles = 8 * (tile_rows * self.n_nodes + 3 * (targets + inputs))
        weights = 8 * self.n_nodes * self.n_features
        return 3 * PART_BYTES + weights + tiles + self.summary_bytes + 4 * self.n_nodes**2

    @property
    def _is_field(self) -> bool:
        """Then one task has the only sums, and shares out the targets among its threads."""
        return self.n_targets > max(4 * TARGET_RUN, self.n_nodes)

    def peak_bytes(self, n_threads: int) -> int:
        if self._is_field:
            beside = self._matrix_bytes * (1 if self.n_folds == 1 else 3)
            return _INTERPRETER_BYTES + self.task_bytes + beside
        waiting = self.summary_bytes * (_TREE_PARTIALS if n_threads > 1 else 2)
        solving = self.summary_bytes + self._matrix_bytes * (3 if self.n_folds == 1 else 5)
        weights = 8 * self.n_nodes * self.n_features
        return _INTERPRETER_BYTES + weights + max(n_threads * self.task_bytes + waiting, solving)

    def effort(self) -> Effort:
        """How widely the job can be spread. Raises if even one thread would not fit."""
        max_threads = None
        if self.peak_bytes(thread_count()) > _ALWAYS_FITS or dask.config.get(
            "daskelm.memory-limit", None
        ):
            limit = memory_limit()
            self._require(self.peak_bytes(1), limit, "this machine has")
            max_threads = max(1, 2 + (limit - self.peak_bytes(2)) // self.task_bytes)
            if worker_limit := _smallest_worker():
                needed = _INTERPRETER_BYTES + max(self.task_bytes, 3 * self.summary_bytes)
                self._require(needed, worker_limit, "a worker has")
        if (room := _room_under_ulimit()) is not None:
            self._require(self.peak_bytes(1), room, "this process's ulimit leaves")
            more = (room - self.peak_bytes(2)) // (self.task_bytes + _THREAD_ADDRESS_BYTES)
            max_threads = max(1, min(max_threads or thread_count(), 2 + more))
        max_threads = 1 if self._is_field else max_threads
        return Effort(max_threads, 64 * self.n_nodes * self.n_folds, self.summary_bytes)

    def _require(self, needed: int, limit: int, holder: str) -> None:
        if needed > limit:
            folds = f" in {self.n_folds} folds" if self.n_folds > 1 else ""
            advice = (
                f"the square of the nodes: use fewer nodes{' or folds' * bool(folds)}, or more "
                'memory, or solver="blocked", which keeps the matrix in a store'
            )
            if self.n_targets > self.n_nodes:
                advice = (
                    f"the nodes times the targets: use fewer nodes{' or folds' * bool(folds)}, "
                    "more memory, or a model for each region"
                )
            raise MemoryLimitError(
                f"{self.n_nodes:,} nodes and {self.n_targets:,} target(s){folds} need about "
                f"{format_bytes(needed)} of memory, but {holder} {format_bytes(limit)}. Memory "
                f"grows with {advice}."
            )


def memory_limit() -> int:
    """The machine's, or its container's or batch job's, unless Dask's configuration sets one."""
    if configured := dask.config.get("daskelm.memory-limit", None):
        return int(parse_bytes(configured))
    from distributed.system import MEMORY_LIMIT

    return int(MEMORY_LIMIT)


def require_room_for_rows(needed: int) -> None:
    room = _room_under_ulimit()
    if (room is not None and needed > room // 4) or (
        needed > _ALWAYS_FITS and needed > memory_limit() // 4
    ):
        raise MemoryLimitError(
            f"This model keeps its rows but may not write to its store, so it would hold "
            f'{format_bytes(needed)} of new rows in memory. Load it with mode="r+".'
        )


def require_disk(root: Folder, needed: int, remedy: str) -> None:
    if needed > (free := root.free_bytes()):
        raise DiskFullError(
            f"{root} needs about {format_bytes(needed)} more, but its disk has "
            f"{format_bytes(int(free))} free. {remedy}"
        )


def _room_under_ulimit() -> int | None:
    """`ulimit -v` and `-d` also count what libraries have mapped and never touch."""
    if sys.platform != "linux":  # where alone they are enforced
        return None
    import resource

    soft = {"vms": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}
    soft = {name: resource.getrlimit(kind)[0] for name, kind in soft.items()}
    if not (limits := {name: n for name, n in soft.items() if n != resource.RLIM_INFINITY}):
        return None
    import psutil

    used = psutil.Process().memory_info()
    untouched = {name: max(0, getattr(used, name) - used.rss) for name in limits}
    return max(
        0, int(min(limits[name] - untouched[name] for name in limits)) - _THREAD_ADDRESS_BYTES
    )


def _smallest_worker() -> int:
    client = current_client()
    workers = client.scheduler_info()["workers"].values() if client else ()
    return min((worker["memory_limit"] or 0 for worker in workers), default=0)
