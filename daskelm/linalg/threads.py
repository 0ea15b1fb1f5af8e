"""One BLAS thread per task, since the tasks themselves fill the cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

import dask
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

_MIDDLING = range(129, 2049)  # nodes


def thread_count() -> int:
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


class _SharedLimit:
    """BLAS's thread count is global: the first task in lowers it, and the last one out restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    @property
    def is_on(self) -> bool:
        return self._users > 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


one_blas_thread = _SharedLimit()


@contextmanager
def thread_pool(n_threads: int) -> Iterator[ThreadPoolExecutor]:
    """No thread is still at work when this exits, so a caller can clean up after an error."""
    with one_blas_thread():
        pool = ThreadPoolExecutor(n_threads, thread_name_prefix="daskelm")
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    n_threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [function(item) for item in items]
    with thread_pool(n_threads) as pool:
        return list(pool.map(function, items))


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T], n_threads: int) -> Iterator[R]:
    """Like `map`, but with up to `n_threads` results in the making while the caller works."""
    if not n_threads:
        yield from map(function, items)
        return
    with thread_pool(n_threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def blas_for(n_nodes: int) -> AbstractContextManager[None]:
    """The BLAS threads that suit one system of this size."""
    return one_blas_thread() if n_nodes in _MIDDLING and n_nodes <= 1024 else nullcontext()


def map_solves[T, R](function: Callable[[T], R], items: Sequence[T], n_nodes: int) -> list[R]:
    """Middling systems go one to a thread: BLAS shares out only large ones well."""
    if n_nodes not in _MIDDLING:
        return [function(item) for item in items]
    with one_blas_thread():
        return map_in_threads(function, items)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
