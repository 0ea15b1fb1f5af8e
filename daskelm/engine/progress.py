"""Lets a display follow the passes over the rows."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]  # takes a number of finished rows, from any thread
# Takes a label, the rows to come and their parts. Where only those are known, each is one advance.
Display: TypeAlias = Callable[[str, int | None, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def displayed_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def track(
    label: str, n_rows: int | None, n_parts: int | None = None
) -> AbstractContextManager[Advance]:
    return (_display.get() or silently)(label, n_rows, n_parts)


def silently(
    label: str, n_rows: int | None, n_parts: int | None
) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
