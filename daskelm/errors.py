"""The errors that daskelm raises on purpose. Each extends the built-in that callers expect."""


class DaskelmError(Exception):
    """An error whose message names its cause and its remedy."""


class InputError(DaskelmError, ValueError):
    """The data or an argument cannot be used."""


class PrecisionError(DaskelmError, ValueError):
    """An update would cost accuracy, and the rows cannot be read again to restore it."""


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
