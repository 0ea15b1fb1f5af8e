"""The errors that daskelm raises on purpose. Each extends the built-in that callers expect."""

import re
from importlib import import_module
from typing import Any


class DaskelmError(Exception):
    """An error whose message names its cause and its remedy."""


class InputError(DaskelmError, ValueError):
    """The data or an argument cannot be used."""


class PrecisionError(DaskelmError, ValueError):
    """An update would cost accuracy, and the rows cannot be read again to restore it."""


class ConvergenceError(DaskelmError, ValueError):
    """An iteration has diverged."""


class MemoryLimitError(DaskelmError, MemoryError):
    """The job does not fit in memory."""


class DeviceError(DaskelmError, RuntimeError):
    """The requested device cannot be used."""


class StoreError(DaskelmError, OSError):
    """A store cannot be read or written."""


class StoreExistsError(StoreError, FileExistsError):
    """Writing would replace something."""


class NotAModelError(StoreError, FileNotFoundError, ValueError):
    """The path holds no daskelm model."""


class DamagedStoreError(StoreError):
    """A file of the store is missing or fails its checksum."""


class ConflictError(StoreError):
    """Another writer has changed the store since this model read it."""


class StaleModelError(ConflictError):
    """A later commit has deleted statistics or rows that this model has yet to read."""


class DiskFullError(StoreError):
    """The store's disk has too little room for the job."""


class ClusterError(DaskelmError, RuntimeError):
    """The cluster cannot be reached, or can get no workers."""


class MissingExtraError(DaskelmError, ImportError):
    """An optional library is not installed."""


def require_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f'This needs {module}. In the daskelm folder, run: pip install ".[{extra}]"'
        ) from None


def require_no_secret(location: str) -> None:
    """Locations are printed and stored, so one that could hold a credential is not even quoted."""
    if re.search(r"://([^/]*[:@][^?]*@|[^/]*@|.*\?.*=)", location):
        raise InputError(
            "A URL must not hold a password or a query, since it would be printed. Put "
            "credentials in the AWS_ environment variables, ~/.aws or fsspec's configuration."
        )
