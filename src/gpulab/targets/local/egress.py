"""The API server's only way into the cluster's network: HTTP CONNECT on a Unix socket.

A Service that a controller on this machine backs is connected to that controller. Everything
else is refused, so nothing ever dials the made-up address of a node or a pod.
"""

import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

#: From a Service's `address:port` to a function that connects to its backend.
Routes = Mapping[str, Callable[[], socket.socket]]


class Egress(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)
        super().__init__(path, _Tunnel)
        self.routes: Routes = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reach(self, address: str) -> socket.socket:
        if address not in self.routes:
            raise ConnectionRefusedError(f"no running controller serves {address}")
        return self.routes[address]()


class _Tunnel(socketserver.StreamRequestHandler):
    server: Egress
    rbufsize = 0  # whatever follows the request belongs to the tunnel

    def handle(self) -> None:
        request = self.rfile.readline().decode(errors="replace").split()
        while self.rfile.readline().strip():
            pass
        try:
            backend = self.server.reach(request[1])
        except (LookupError, OSError):
            self.wfile.write(b"HTTP/1.1 503 No running controller serves this address\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        splice(self.connection, backend)


def splice(one: socket.socket, other: socket.socket) -> None:
    """Carry bytes both ways until either side closes."""

    def carry(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    with one, other:
        for end in (one, other):
            if end.family == socket.AF_INET:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=carry, args=(other, one), daemon=True)
        back.start()
        carry(one, other)
        back.join()
