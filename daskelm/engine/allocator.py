"""Let a Dask worker reuse the memory that it frees.

Dask starts workers with MALLOC_TRIM_THRESHOLD_ set. glibc then stops adapting: it gets every array
over 128 KiB from the system and gives it straight back, so each tile is faulted in anew.
"""

import ctypes
import os
import platform
from functools import cache

_DASK_DEFAULT = "65536"  # any other value is the user's choice
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MMAP_BYTES = 2**25  # the most that glibc adapts to by itself, and it then trims at twice that


@cache
def reuse_freed_memory() -> None:
    is_glibc = platform.libc_ver()[0] == "glibc"
    if is_glibc and os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_DEFAULT:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _MMAP_BYTES)
