"""Workers as the jobs of a batch system, through dask-jobqueue."""

import getpass
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os.path import expanduser, expandvars
from pathlib import Path
from typing import Any

import dask
from distributed import Security, Status

from daskelm.data.temporary import temporary_folder
from daskelm.engine.tls import ignore_stale_tls_errors
from daskelm.errors import ClusterError, InputError, require_extra

_PRIVATE = "127.0.0.1:0"


@dataclass(frozen=True)
class _System:
    cluster_class: str
    listing: str  # a command whose lines start with the ids of the user's unfinished jobs
    logs: str  # what it calls a job's log


_SYSTEMS = {
    "slurm": _System(
        "SLURMCluster", "squeue --noheader --format=%i --user={user}", "slurm-{id}.out"
    ),
    "pbs": _System("PBSCluster", "qstat -u {user}", "*.e{id}"),
    "sge": _System("SGECluster", "qstat -u {user}", "*.e{id}"),
    "lsf": _System("LSFCluster", "bjobs -u {user}", "the mail on job {id}"),
}


@dataclass
class Queue:
    """A batch system, and the jobs that a command has submitted to it."""

    name: str
    jobs: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.name not in _SYSTEMS:
            raise InputError(f"--cluster must be one of {', '.join(_SYSTEMS)}, not {self.name!r}.")

    @contextmanager
    def cluster(self, memory_limit: int | None) -> Iterator[Any]:
        kind = getattr(
            require_extra("dask_jobqueue", "jobqueue"), _SYSTEMS[self.name].cluster_class
        )
        require_extra("cryptography", "jobqueue")
        if not (self._setting("cores") and (memory_limit or self._setting("memory"))):
            raise InputError(
                f"Say how large a job is: set jobqueue.{self.name}.cores and "
                f"jobqueue.{self.name}.memory in ~/.config/dask/jobqueue.yaml, with your queue and "
                "account."
            )
        processes = self._setting("processes") or 1
        size = (
            {"memory": f"{memory_limit * processes}B", "processes": processes}
            if memory_limit
            else {}
        )
        scheduler = {"dashboard_address": _PRIVATE} | (self._setting("scheduler-options") or {})
        # The jobs read their TLS keys from here, so it must be on a shared file system.
        parent = Path(
            expanduser(expandvars(self._setting("shared-temp-directory") or "."))
        ).resolve()
        with temporary_folder(parent, prefix=".daskelm-") as keys:
            security = _security_in(keys)
            ignore_stale_tls_errors()
            arguments = ["--dashboard-address", _PRIVATE]
            for option, path in security.get_tls_config_for_role("worker").items():
                if option != "ciphers":  # dask-jobqueue would pass these too, but unquoted
                    arguments += [f"--tls-{option.replace('_', '-')}", shlex.quote(path)]
            with kind(
                job_cls=self._recorded(kind.job_cls),
                security=security,
                scheduler_options=scheduler,
                worker_extra_args=[*arguments, *(self._setting("worker-extra-args") or ())],
                **size,
            ) as cluster:
                yield cluster

    def outlook(self) -> str:
        """How many jobs may yet give a worker. Raises ClusterError if none can."""
        jobs = [*self.jobs]
        ids = [job.job_id for job in jobs if job.job_id]
        refusals = [job.refusal for job in jobs if job.refusal]
        if not jobs or len(ids) + len(refusals) < len(jobs):
            return "Jobs are being submitted."
        if not ids:
            raise ClusterError(f"No job could be submitted to {self.name}. {refusals[0]}")
        if (listed := self._listed()) is None:
            return f"The state of {len(ids)} job(s) is unknown."
        if alive := listed.intersection(ids):
            return f"{len(alive)} job(s) are queued or starting."
        folder = self._setting("log-directory")
        logs = f"in {folder}" if folder else _SYSTEMS[self.name].logs.format(id=ids[-1])
        raise ClusterError(
            f"Every job has ended ({', '.join(ids[-10:])}), so there are no workers. Their logs "
            f"say why: see {logs}. Then run the command again."
        )

    def _listed(self) -> set[str] | None:
        command = shlex.split(_SYSTEMS[self.name].listing.format(user=getpass.getuser()))
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
        except OSError, subprocess.SubprocessError:
            return None
        return {*re.findall(r"^\s*(\d+)", done.stdout, re.MULTILINE)}

    def _recorded(self, base: Any) -> type:
        """dask-jobqueue forgets a job that has died, and only logs one that was refused."""
        jobs = self.jobs

        class Job(base):  # type: ignore[misc]
            refusal = ""

            def __init__(self, *arguments: Any, **options: Any) -> None:
                super().__init__(*arguments, **options | {"security": None})

            async def start(self) -> None:
                jobs.append(self)
                try:
                    await super().start()
                except (OSError, RuntimeError) as error:
                    self.refusal = str(error).rpartition("stderr:")[2].strip()
                    self.status = Status.running  # which the cluster asserts

            async def close(self) -> None:
                await super().close()
                self.status = Status.closed  # likewise

        return Job

    def _setting(self, key: str) -> Any:
        return dask.config.get(f"jobqueue.{self.name}.{key}", None)


def _security_in(folder: Path) -> Security:
    """With keys in our own files: dask-jobqueue's print tracebacks once their folder is gone."""
    made: Any = Security.temporary()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    key.write_text(made.tls_worker_key)
    certificate.write_text(made.tls_worker_cert)
    files = {"tls_ca_file": str(certificate)}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_key": str(key), f"tls_{role}_cert": str(certificate)}
    return Security(require_encryption=True, **files)
