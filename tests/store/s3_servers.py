"""Two S3 servers on loopback, and a proxy that can delay, repeat or refuse a request."""

import os
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, SECRET = "dummy", "dummy-secret-key"


@contextmanager
def moto(folder):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@contextmanager
def minio(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", folder / "certs", folder / "data"]
    with subprocess.Popen(command, env=environment) as process:
        try:
            while not is_ready(port):
                assert process.poll() is None
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def is_ready(port):
    with suppress(OSError):
        return send(port, "GET", "/minio/health/cluster")[0] == 200


def send(port, method, path, body=None, headers=()):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        return reply.status, dict(reply.headers), reply.read()


class Proxy(ThreadingHTTPServer):
    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.n_faults = target, 0
        self.on_put("", None, times=0)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def on_put(self, ending, fault, times=1):
        """`fault(forward)` gives the reply, as (status, headers, body)."""
        self.ending, self.fault, self.times = ending, fault, times

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Expect"]

        def forward():
            return send(proxy.target, self.command, self.path, body, self.headers)

        is_chosen = self.command == "PUT" and self.path.endswith(proxy.ending)
        if is_faulty := is_chosen and proxy.n_faults < proxy.times:
            proxy.n_faults += 1
        status, headers, body = proxy.fault(forward) if is_faulty else forward()
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if name not in ("Connection", "Transfer-Encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
