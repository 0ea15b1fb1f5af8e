"""From a device's name to its backend."""

from typing import Any

from daskelm.errors import InputError
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.cpu import CPU


def backend_for(device: Any) -> Backend:
    if isinstance(device, Backend):
        return device
    if device == "cpu":
        return CPU
    if device == "cuda":
        from daskelm.linalg.backends.cuda import cuda_backend

        return cuda_backend()
    raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}.")
