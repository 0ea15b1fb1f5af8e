"""End a command as tidily on SIGTERM and SIGHUP as on Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    handled = [each for each in _ENDINGS if signal.getsignal(each) == signal.SIG_DFL]  # not nohup's

    def unwind(number: int, frame: object) -> None:
        for each in handled:  # a second one would cut the clean-up short
            signal.signal(each, lambda *_: None)
        raise SystemExit(128 + number)

    for each in handled:
        signal.signal(each, unwind)
    try:
        yield
    finally:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
