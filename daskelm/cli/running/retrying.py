"""Run a command again when another writer has got in first."""

import random
import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from daskelm.errors import ConflictError

MAX_ATTEMPTS = 20
_LONGEST_PAUSE_SECONDS = 60.0


def retrying(command: Callable[..., None]) -> Callable[..., None]:
    """The command must open its model itself, and raise no ConflictError after its commit."""

    @wraps(command)
    def repeated(**values: Any) -> None:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            start = time.monotonic()
            try:
                return command(**values)
            except ConflictError as error:
                if attempt == MAX_ATTEMPTS:
                    raise ConflictError(f"Gave up after {attempt} attempts. {error}") from None
            print("Another writer got in first. Trying again.", file=sys.stderr)
            # Random, so that rivals part, and on the scale of the time that each one needs.
            taken = time.monotonic() - start
            time.sleep(random.uniform(0, min(attempt * taken, _LONGEST_PAUSE_SECONDS)))
        return None

    return repeated
