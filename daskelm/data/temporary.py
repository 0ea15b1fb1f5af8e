"""Temporary files and folders that do not outlive the process, however it ends."""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import dask

# A library must leave signal handlers to its caller, and SIGKILL has none. So a small process
# waits for its input to close, as it does when this one ends. A batch system signals both.
_SWEEPER = """
import json, os, shutil, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for path in filter(os.path.exists, map(json.loads, sys.stdin.readlines())):
    shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else os.remove(path)
"""


def remove_at_exit(path: str | os.PathLike[str]) -> None:
    """Delete this file or folder, if it is still there, when the process ends or is killed."""
    _sweeper().write(f"{json.dumps(os.path.abspath(path))}\n".encode())


@contextmanager
def temporary_folder(
    parent: str | os.PathLike[str] | None = None, prefix: str = "daskelm-"
) -> Iterator[Path]:
    """Closed to other users. By default, in Dask's temporary directory."""
    parent = parent or dask.config.get("temporary-directory", None)
    with TemporaryDirectory(prefix=prefix, dir=parent) as folder:
        remove_at_exit(folder)
        yield Path(folder)


class TemporaryFile:
    """The path for a file in Dask's temporary directory, which lasts as long as this object.

    A copy that is sent to a worker only knows the path.
    """

    def __init__(self) -> None:
        stack = ExitStack()
        self.path = str(stack.enter_context(temporary_folder()) / "rows")
        weakref.finalize(self, stack.close)


@cache
def _sweeper() -> IO[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _SWEEPER],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin
    return process.stdin
