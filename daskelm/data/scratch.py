"""A temporary file that lasts as long as a lazy collection needs it."""

import weakref
from contextlib import ExitStack

from daskelm.data.temporary import temporary_folder


class TemporaryFile:
    """The path for a file in Dask's temporary directory, which lasts as long as this object.

    A copy that is sent to a worker only knows the path.
    """

    def __init__(self) -> None:
        stack = ExitStack()
        self.path = str(stack.enter_context(temporary_folder()) / "rows")
        weakref.finalize(self, stack.close)
