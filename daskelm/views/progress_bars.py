"""A progress bar for passes that take long enough to want one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

from daskelm.engine.progress import Advance

_DELAY_SECONDS = 0.3


class _Rows(TextColumn):
    def render(self, task: Task) -> Text:
        rows, total = sum(task.fields["done"]), task.fields["n_rows"]
        speed = f", {rows / task.elapsed:,.0f}/s" if task.elapsed else ""
        return Text(f"{rows:,}{'' if total is None else f' of {total:,}'} rows{speed}")


@contextmanager
def progress_bar(label: str, n_rows: int | None, n_parts: int | None) -> Iterator[Advance]:
    """Drawn on standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), _Rows(""), TimeRemainingColumn()
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    done: list[int] = []
    task = progress.add_task(label, total=n_rows or n_parts, n_rows=n_rows, done=done)

    def advance(rows: int) -> None:
        done.append(rows)
        progress.advance(task, rows if n_rows else 1)

    delayed = threading.Timer(_DELAY_SECONDS, progress.start if console.is_terminal else bool)
    delayed.start()
    try:
        yield advance
    finally:
        delayed.cancel()
        delayed.join()
        if progress.live.is_started:
            progress.stop()
