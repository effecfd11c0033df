"""Picking loopback ports."""

import random
import socket

# Below the range that the kernel hands to outgoing connections, so that a port stays free
# between our look at it and the program's own bind.
_RANGE = range(20000, 32000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    return next(filter(is_free, random.sample(_RANGE, len(_RANGE))))


class PortMap(dict[int, int]):
    """From container ports to the loopback ports that stand in for them, picked on first use."""

    def __missing__(self, container_port: int) -> int:
        return self.setdefault(container_port, free_port())
