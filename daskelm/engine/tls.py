"""Keep a cluster's healthy TLS connections open when another one breaks.

CPython leaves a broken pipe in OpenSSL's queue of errors, which each thread shares among its
connections. Any read or write that would have had to wait then fails with that error too.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any


def ignore_stale_tls_errors() -> None:
    """In a process that is part of a cluster."""
    if iostream := sys.modules.get("tornado.iostream"):
        _mend(iostream.SSLIOStream)


@cache
def _mend(stream: Any) -> None:
    stream.read_from_fd = _tried_afresh(stream.read_from_fd)
    stream.write_to_fd = _tried_afresh(stream.write_to_fd)


def _tried_afresh(transfer: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(transfer)
    def attempt(*arguments: Any) -> Any:
        try:
            return transfer(*arguments)
        except ConnectionError:  # a real one comes again, or as the end of the stream
            _clear_errors()
            return transfer(*arguments)

    return attempt


def _clear_errors() -> None:
    """`ssl` has no call for this, but does it on refusing a list of ciphers."""
    import ssl

    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
