import socket
import ssl
from contextlib import suppress
from types import SimpleNamespace

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream

from daskelm.engine.tls import ignore_stale_tls_errors


def connected(security):
    """The server's end and the client's, with the handshake done."""
    ours, theirs = socket.socketpair()
    for end in ours, theirs:
        end.setblocking(False)
    server = security.get_listen_args("scheduler")["ssl_context"].wrap_socket(
        ours, server_side=True, do_handshake_on_connect=False
    )
    client = security.get_connection_args("worker")["ssl_context"].wrap_socket(
        theirs, do_handshake_on_connect=False
    )
    for end in client, server, client:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    server.do_handshake()
    return server, client


def test_a_worker_that_hangs_up_breaks_no_other_connection():
    ignore_stale_tls_errors()
    security, buffer = Security.temporary(), bytearray(5)
    (healthy, worker), (broken, gone) = connected(security), connected(security)
    stream = SimpleNamespace(socket=healthy, _ssl_accepting=False)
    gone.close()
    with healthy, worker, broken:
        with pytest.raises(BrokenPipeError):
            broken.send(b"anyone?")
        assert SSLIOStream.read_from_fd(stream, buffer) is None  # nothing has come yet
        worker.sendall(b"hello")
        assert (SSLIOStream.read_from_fd(stream, buffer), buffer) == (5, b"hello")
