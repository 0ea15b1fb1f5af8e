"""Notice when tasks wait on a cluster that has no workers. Dask itself would wait in silence."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from daskelm.errors import ClusterError

logger = logging.getLogger("daskelm")

_POLL_SECONDS = 0.5
_FIRST_REPORT_SECONDS = 4.0  # a worker takes a second or two to start
_LONGEST_SILENCE_SECONDS = 120.0
_watched: WeakSet[Any] = WeakSet()


@contextmanager
def watching(client: Any, outlook: Callable[[], str] = str) -> Iterator[None]:
    """Log a warning now and then while there is work and no worker.

    `outlook` says what is known of the workers to come. If it raises ClusterError, the work is
    cancelled, and the block fails with that error.
    """
    if client in _watched:
        yield
        return
    _watched.add(client)
    watcher = _Watcher(client, outlook)
    watcher.start()
    try:
        yield
    except Exception:
        if watcher.failure:
            raise watcher.failure from None
        raise
    finally:
        watcher.stopped.set()
        _watched.discard(client)


class _Watcher(threading.Thread):
    def __init__(self, client: Any, outlook: Callable[[], str]) -> None:
        super().__init__(name="daskelm-watcher", daemon=True)
        self.client, self.outlook = client, outlook
        self.stopped = threading.Event()
        self.failure: ClusterError | None = None

    def run(self) -> None:
        since, due = time.monotonic(), _FIRST_REPORT_SECONDS
        while not self.stopped.wait(_POLL_SECONDS):
            with suppress(OSError, RuntimeError):  # the caller learns of a lost scheduler anyway
                if not (waiting := self._waiting()) or self.client.nthreads():
                    since, due = time.monotonic(), _FIRST_REPORT_SECONDS
                elif (waited := time.monotonic() - since) >= due:
                    due += min(due, _LONGEST_SILENCE_SECONDS)
                    self._report(waited)
                if self.failure:
                    self._cancel(waiting)

    def _waiting(self) -> list[Any]:
        futures = self.client.futures.copy()
        return [key for key, state in futures.items() if state.status in ("pending", "lost")]

    def _report(self, waited: float) -> None:
        try:
            news = f"The cluster has had no workers for {waited:.0f} s. {self.outlook()}"
            logger.warning("%s Still waiting.", news.strip())
        except ClusterError as error:
            self.failure = error

    def _cancel(self, keys: list[Any]) -> None:
        from distributed import Future

        self.client.cancel([Future(key, self.client) for key in keys], force=True)
