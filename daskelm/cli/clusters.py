"""Start or join the cluster that a command's options ask for. What starts is closed to others."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from daskelm.cli.options import Computing
from daskelm.errors import InputError, require_extra

QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}
_PRIVATE = "127.0.0.1:0"
# Dask's default has workers return each freed tile to the system, and fault the next one in.
_REUSE_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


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

        target = options.scheduler
        if target is None:
            fewest, most = _worker_range(options.workers or "1")
            if options.cluster:
                target = stack.enter_context(_queue(options.cluster, limit, stack))
            else:
                stack.enter_context(dask.config.set(_REUSE_MEMORY))
                target = stack.enter_context(_local(fewest, most, limit))
            target.scale(most) if fewest == most else target.adapt(minimum=fewest, maximum=most)
        yield stack.enter_context(Client(target))


def _local(fewest: int, most: int, limit: int | None) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=fewest,
        threads_per_worker=max(1, CPU_COUNT // most),
        memory_limit=limit or 1 / most,
        host="127.0.0.1",
        dashboard_address=_PRIVATE,
    )


def _queue(name: str, limit: int | None, stack: ExitStack) -> Any:
    if name not in QUEUES:
        raise InputError(f"--cluster must be one of {', '.join(QUEUES)}, not {name!r}.")
    kind = getattr(require_extra("dask_jobqueue", "jobqueue"), QUEUES[name])
    require_extra("cryptography", "jobqueue")

    def configured(key: str) -> Any:
        return dask.config.get(f"jobqueue.{name}.{key}", None)

    if not (configured("cores") and (limit or configured("memory"))):
        raise InputError(
            f"Say how large a job is: set jobqueue.{name}.cores and jobqueue.{name}.memory in "
            "~/.config/dask/jobqueue.yaml, with your queue and account."
        )
    # The jobs read their TLS keys from here, so it must be on a shared file system.
    parent = configured("shared-temp-directory") or Path.cwd()
    keys = stack.enter_context(TemporaryDirectory(prefix=".daskelm-", dir=parent))
    return kind(
        security=True,
        shared_temp_directory=keys,
        scheduler_options={"dashboard_address": _PRIVATE} | (configured("scheduler-options") or {}),
        worker_extra_args=[
            "--dashboard-address",
            _PRIVATE,
            *(configured("worker-extra-args") or ()),
        ],
        **{
            "memory": f"{limit * (configured('processes') or 1)}B",
            "processes": configured("processes") or 1,
        }
        if limit
        else {},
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
