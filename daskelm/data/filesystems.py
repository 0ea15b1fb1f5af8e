"""fsspec's file systems, found anew in each process.

A pickled file system carries its options, with any secret from fsspec's configuration. So whatever
goes into a task holds a URL instead, and calls `file_system` where it runs.
"""

from typing import Any

from daskelm.errors import require_extra, require_no_secret


def file_system(url: str) -> tuple[Any, str]:
    """The file system, which fsspec caches, and the path within it."""
    from fsspec.core import url_to_fs  # a local store does without

    require_no_secret(url)
    on_s3 = url.startswith(("s3://", "s3a://")) and require_extra("s3fs", "s3")
    system, path = url_to_fs(url, **{"use_listings_cache": False} if on_s3 else {})
    return system, path
