"""Timed lines on the progress of long work, for the log of a batch job."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from daskelm.engine.progress import Progress, displayed_by, is_wanted

FIRST_SECONDS = 10.0
_LONGEST_SECONDS = 60.0


def progress_log() -> AbstractContextManager[None]:
    """On standard error, and ever less often."""
    return displayed_by(lambda: nullcontext(_log), _pauses()) if is_wanted() else nullcontext()


def _log(progress: Progress) -> None:
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {progress}", file=sys.stderr, flush=True)


def _pauses() -> Iterator[float]:
    pause = FIRST_SECONDS
    while True:
        yield pause
        pause = min(1.5 * pause, _LONGEST_SECONDS)
