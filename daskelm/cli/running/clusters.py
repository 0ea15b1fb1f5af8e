"""Start or join the cluster that a command's options ask for. What starts is closed to others."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from daskelm.cli.options import Computing
from daskelm.engine.watching import watching
from daskelm.errors import InputError


@contextmanager
def running_on(options: Computing) -> Iterator[Any]:
    """Gives the client, or None for threads."""
    if options.scheduler and (options.cluster or options.workers):
        raise InputError("--scheduler joins a running cluster. Leave out --cluster and --workers.")
    limit = _checked_limit(options.memory_limit)
    with ExitStack() as stack:
        if not (options.cluster or options.workers):
            stack.enter_context(dask.config.set({"daskelm.memory-limit": limit} if limit else {}))
        if not (options.cluster or options.workers or options.scheduler):
            yield None
            return
        from distributed import Client

        from daskelm.cli.running.queues import Queue

        target: Any = options.scheduler
        queue = Queue(options.cluster) if options.cluster else None
        if target is None:
            fewest, most = _worker_range(options.workers or "1")
            if queue:
                target = stack.enter_context(queue.cluster(limit))
            else:
                target = stack.enter_context(_local(fewest, most, limit))
            target.scale(most) if fewest == most else target.adapt(minimum=fewest, maximum=most)
        client = stack.enter_context(Client(target))
        with watching(client, queue.outlook if queue else str):
            yield client


def _local(fewest: int, most: int, limit: int | None) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=fewest,
        threads_per_worker=max(1, CPU_COUNT // most),
        memory_limit=limit or 1 / most,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def _worker_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())
    fewest, most = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < most >= fewest:
        raise InputError(f"--workers takes a number, or a range such as 2-20, not {text!r}.")
    return fewest, most


def _checked_limit(text: str | None) -> int | None:
    try:
        return int(parse_bytes(text)) if text else None
    except ValueError:
        raise InputError(f"--memory-limit takes a size, such as 4GiB, not {text!r}.") from None
