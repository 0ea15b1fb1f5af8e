"""Time the same actions under several checkouts of daskelm, each in a process of its own.

A case is a function that gives a context manager, which gives the actions by their names.
"""

import gc
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context

from benchmarks.timing import scratch, seconds

_BLAS_SPIN_SECONDS = 0.1  # for which the last action's idle threads would hold a core
_open_case, _actions = ExitStack(), {}  # in a version's process


@contextmanager
def version(checkout):
    """A process that imports daskelm from that checkout, and the benchmarks from this one."""
    with scratch() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
        (folder / "daskelm").symlink_to(checkout.resolve(strict=True) / "daskelm")
        sys.path.insert(0, str(folder))  # which the process inherits as it starts
        try:
            process.submit(_close).result()
        finally:
            sys.path.remove(str(folder))
        yield process


def time_in_turn(versions, case, least_seconds=0):
    """Each action's seconds, as a list for each version, with an entry for each round."""
    times = defaultdict(lambda: [[] for _ in versions])
    turns, end = list(enumerate(versions)), time.monotonic() + least_seconds
    while not times or time.monotonic() < end:
        names, *_ = [process.submit(_open, case).result() for process in versions]
        for name in names:
            for place, process in turns:
                times[name][place].append(process.submit(_time, name).result())
        for process in versions:
            process.submit(_close).result()
        turns.reverse()
    return times


def _open(case):
    _actions.update(_open_case.enter_context(case()))
    return list(_actions)


def _time(name):
    time.sleep(_BLAS_SPIN_SECONDS)
    return seconds(_actions[name])[0]


def _close():
    _actions.clear()
    _open_case.close()
    gc.collect()
    gc.freeze()  # or the collection before each action would take longer than a short one
