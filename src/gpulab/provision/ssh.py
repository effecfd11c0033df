"""What gpulab adds to pyinfra's SSH connector."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from pyinfra.api import Host

T = TypeVar("T")
R = TypeVar("R")

#: pyinfra's own default would trust any key that it has not seen before.
DEFAULTS = {"ssh_strict_host_key_checking": "yes"}

# One pool for the process: pyinfra gives each thread a gevent hub, which is never closed.
_POOL = ThreadPoolExecutor(32, thread_name_prefix="ssh")


def on_each(work: Callable[[T], R], hosts: Sequence[T]) -> list[R]:
    """Work on all these hosts at once. An error on one is raised when all have ended."""
    started = [_POOL.submit(work, host) for host in hosts]
    try:
        wait(started)
    finally:  # after Ctrl-C, start no more
        for future in started:
            future.cancel()
    return [future.result() for future in started]


def transport(host: Host) -> Any:
    """paramiko's transport, if the host has been connected."""
    client = getattr(host.connector, "client", None)
    return client and client.get_transport()


def close(host: Host) -> None:
    """pyinfra's `disconnect` leaves the connection open."""
    host.connector.disconnect()
    if found := transport(host):
        found.close()
    host.connected = False
