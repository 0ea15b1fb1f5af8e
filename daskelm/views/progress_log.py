"""Timed lines on the progress of long work, for the log of a batch job."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from threading import Event, Thread

from daskelm.engine.progress import Advance, displayed_by

FIRST_SECONDS = 10.0
_LONGEST_SECONDS = 60.0


@dataclass
class _Pass:
    label: str
    n_rows: int | None
    n_parts: int | None
    start: float = field(default_factory=time.monotonic)
    done: list[int] = field(default_factory=list)  # any thread can append

    def __str__(self) -> str:
        rows, n_done = sum(self.done), len(self.done)
        if self.n_rows is None and self.n_parts:
            share, text = n_done / self.n_parts, f"{rows:,} rows, {n_done} of {self.n_parts} parts"
        else:
            total = f" of {self.n_rows:,}" if self.n_rows else ""
            share, text = rows / (self.n_rows or float("inf")), f"{rows:,}{total} rows"
        if share:
            left = (time.monotonic() - self.start) * max(0, 1 / share - 1)
            text += f", about {timedelta(seconds=round(left))} left"
        return f"{self.label}: {text}"


@contextmanager
def progress_log() -> Iterator[None]:
    """On standard error, and ever less often. The timer spans the passes, which may be short."""
    passes: list[_Pass] = []
    over = Event()

    @contextmanager
    def display(label: str, n_rows: int | None, n_parts: int | None) -> Iterator[Advance]:
        passes.append(current := _Pass(label, n_rows, n_parts))
        try:
            yield current.done.append
        finally:
            passes.pop()

    def log() -> None:
        pause = FIRST_SECONDS
        while not over.wait(pause):
            state = next(iter(passes), "Working, between passes over the rows")
            print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {state}", file=sys.stderr, flush=True)
            pause = min(1.5 * pause, _LONGEST_SECONDS)

    Thread(target=log, name="daskelm-log", daemon=True).start()
    try:
        with displayed_by(display):
            yield
    finally:
        over.set()
