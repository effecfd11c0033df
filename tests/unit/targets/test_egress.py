import os
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from gpulab.targets.local.egress import Egress

PATIENCE = 10
OK = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.fixture(scope="module")
def egress():
    # Not tmp_path: the path of a Unix socket holds about 100 bytes.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "egress")
        path.touch()  # as a killed supervisor leaves it
        with Egress(str(path)) as server:
            yield server
            server.shutdown()


@pytest.fixture
def controller(egress):
    """A loopback server, and the only one that has a route."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        egress.routes = {address(server): partial(socket.create_connection, server.getsockname())}
        yield server


def address(server):
    return "{}:{}".format(*server.getsockname())


def connect(server):
    return f"CONNECT {address(server)} HTTP/1.1\r\nHost: {address(server)}\r\n\r\n".encode()


def ask(egress, request):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect(egress.server_address)
    client.sendall(request)
    return client


def read(connection, size=-1):
    connection.settimeout(PATIENCE)
    with connection.makefile("rb") as stream:
        return stream.read(size)


def test_a_routed_address_is_tunnelled_both_ways_until_it_closes(egress, controller):
    answer = os.urandom(1 << 20)
    with ask(egress, connect(controller) + b"hello") as client, ThreadPoolExecutor(1) as pool:
        received = pool.submit(read, client)
        with controller.accept()[0] as backend:
            assert read(backend, 5) == b"hello"
            backend.sendall(answer)
        assert received.result() == OK + answer


def test_a_client_that_leaves_frees_the_controller(egress, controller):
    with ask(egress, connect(controller)) as client:
        assert read(client, len(OK)) == OK
    with controller.accept()[0] as backend:
        assert read(backend) == b""


def test_an_address_with_no_route_is_refused_and_never_dialled(egress, controller):
    with socket.create_server(("127.0.0.1", 0)) as other, ask(egress, connect(other)) as client:
        assert read(client).startswith(b"HTTP/1.1 503 ")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_route_whose_controller_does_not_listen_is_refused(egress):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        egress.routes = {address(deaf): partial(socket.create_connection, deaf.getsockname())}
        with ask(egress, connect(deaf)) as client:
            assert read(client).startswith(b"HTTP/1.1 503 ")


@pytest.mark.parametrize("request_", [b"\r\n\r\n", b"CONNECT\r\n\r\n", b"\xff \xfe\r\n\r\n"])
def test_a_garbled_request_is_refused(egress, controller, request_):
    with ask(egress, request_) as client:
        assert read(client).startswith(b"HTTP/1.1 503 ")
