"""How far the work has come. The work notes it here, and a display looks now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import timedelta
from threading import Event, Lock, Thread

import dask

type Advance = Callable[[int], None]  # takes a number of finished rows, from any thread


@dataclass
class Stage:
    """Where only the parts are known in advance, each of them is one call of `advance`."""

    label: str
    n_rows: int | None
    n_parts: int | None
    rows_done: int = 0
    parts_done: int = 0
    start: float = field(default_factory=time.monotonic)
    _lock: Lock = field(default_factory=Lock)

    def advance(self, n_rows: int) -> None:
        with self._lock:
            self.rows_done += n_rows
            self.parts_done += 1

    @property
    def share(self) -> float | None:
        if self.n_rows:
            return min(1, self.rows_done / self.n_rows)
        return min(1, self.parts_done / self.n_parts) if self.n_parts else None

    def __str__(self) -> str:
        if self.n_rows:
            facts = [f"{self.rows_done:,} of {self.n_rows:,} rows"]
        else:
            facts = [f"{self.rows_done:,} rows"] if self.rows_done else []
            facts += [f"{self.parts_done:,} of {self.n_parts:,} parts"] if self.n_parts else []
        if share := self.share:
            left = (time.monotonic() - self.start) * (1 / share - 1)
            facts.append(f"about {timedelta(seconds=round(left))} left")
        return ": ".join(filter(None, [self.label, ", ".join(facts)]))


@dataclass
class Progress:
    stages: list[Stage] = field(default_factory=list)  # each is within the one before
    remark: str = ""
    start: float = field(default_factory=time.monotonic)

    @property
    def share(self) -> float | None:
        """Of the outermost stage that knows its own."""
        return next((stage.share for stage in self.stages if stage.share is not None), None)

    def __str__(self) -> str:
        now, stages = time.monotonic(), self.stages.copy()
        lasting = stages[:1] + [stage for stage in stages[1:] if now - stage.start > 1]
        text = "; ".join(map(str, lasting)) or "Working"
        text += f" ({self.remark})" if self.remark else ""
        return f"{text} [{timedelta(seconds=round(now - self.start))}]"


_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def track(label: str, n_rows: int | None = None, n_parts: int | None = None) -> Iterator[Advance]:
    stages, stage = (_progress.get() or Progress()).stages, Stage(label, n_rows, n_parts)
    stages.append(stage)
    try:
        yield stage.advance
    finally:
        stages.pop()


def remark(text: str) -> None:
    """To be shown beside the stages, until the next remark."""
    (_progress.get() or Progress()).remark = text


def is_wanted() -> bool:
    """Whether the setting allows a display, and none is up already."""
    return _progress.get() is None and bool(dask.config.get("daskelm.progress", True))


type Display = Callable[[], AbstractContextManager[Callable[[Progress], None]]]


@contextmanager
def displayed_by(display: Display, pauses: Iterator[float]) -> Iterator[None]:
    """Open the display after the first pause, and draw on it after each, in a thread.

    So short work shows nothing, and work that cannot report is still seen to go on.
    """
    progress, over = Progress(), Event()

    def follow() -> None:
        if over.wait(next(pauses)):
            return
        with display() as draw:
            draw(progress)
            while not over.wait(next(pauses)):
                draw(progress)

    # Jupyter finds the cell that a thread writes to in its context.
    thread = Thread(target=copy_context().run, args=[follow], name="daskelm-progress", daemon=True)
    thread.start()
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)
        over.set()
        thread.join()
