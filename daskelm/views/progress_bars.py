"""A bar for each call that takes long enough to want one, in a notebook's cell or on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from itertools import chain, repeat
from traceback import walk_stack
from typing import Any

from daskelm.engine.progress import Display, Progress, displayed_by, is_wanted

FIRST_SECONDS = 0.5
_REDRAW_SECONDS = 0.25
type Draw = Callable[[Progress], None]


@contextmanager
def progress_bar() -> Iterator[None]:
    """Also a decorator. The bar is gone when the work ends."""
    if (display := _display()) and is_wanted() and not _is_one_of_many():
        with displayed_by(display, chain([FIRST_SECONDS], repeat(_REDRAW_SECONDS))):
            yield
    else:
        yield


def progress_html(progress: Progress) -> str:
    value = "" if (share := progress.share) is None else f' value="{share:.3f}"'
    bar = f'<progress{value} style="width: 9em; margin-right: .6em"></progress>'
    return f'<div class="daskelm-progress">{bar}{escape(str(progress))}</div>'


def _display() -> Display | None:
    ipython: Any = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _in_cell
    return _on_terminal if sys.stderr and sys.stderr.isatty() else None


def _is_one_of_many() -> bool:
    """Searches and cross-validation run their fits through joblib, and Dask's in threads."""
    if threading.current_thread() is not threading.main_thread():
        return True
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(None))
    return any(name.startswith(("joblib.", "multiprocessing.")) for name in modules)


@contextmanager
def _in_cell() -> Iterator[Draw]:
    """Plain HTML, which needs no widgets and leaves no state in the notebook."""
    output = sys.modules["IPython"].display.display({"text/html": ""}, raw=True, display_id=True)

    def draw(progress: Progress) -> None:
        output.update({"text/plain": str(progress), "text/html": progress_html(progress)}, raw=True)

    try:
        yield draw
    finally:
        output.update({}, raw=True)


@contextmanager
def _on_terminal() -> Iterator[Draw]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def draw(progress: Progress) -> None:
        line, share = Table.grid(padding=(0, 1)), progress.share
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=16)
        line.add_row(bar, Text(str(progress)))
        live.update(line, refresh=True)

    # What is printed meanwhile goes above the bar, unless it is bound for a pipe.
    with Live(
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as live:
        yield draw
