"""A container's process in a root folder and a network of its own, where it runs as it is.

This is for programs whose ports or paths are fixed upstream. jail.py is the other side.
"""

from __future__ import annotations

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from gpulab.model import timeouts
from gpulab.model.paths import write_private
from gpulab.observe.snapshot import Snapshot
from gpulab.targets.local.container import TOKEN_MOUNT, Account, Container
from gpulab.targets.local.egress import splice
from gpulab.tools.processes import CommandFailed, run, spawn

_JAIL = (sys.executable, "-I", "-S", str(Path(__file__).with_name("jail.py")))


def obstacle() -> str | None:
    """Why this user cannot make a sandbox, if that is so."""
    try:
        run(_JAIL)
    except CommandFailed as error:
        return error.output.strip().rpartition("] ")[2]
    return None


@dataclass(frozen=True)
class Sandbox(Container):
    #: The channel to the jail, then the listener in it.
    _sockets: list[socket.socket] = field(default_factory=list)
    _asking: threading.Lock = field(default_factory=threading.Lock)

    def start(
        self, program: Path, cluster: Snapshot, account: Account, log: BinaryIO
    ) -> subprocess.Popen[bytes]:
        mounted = {
            "token": account.token,
            "ca.crt": account.ca.decode(),
            "namespace": account.namespace,
        }
        for name, content in mounted.items():
            write_private(self.on_host(f"{TOKEN_MOUNT}/{name}"), content)
        for mount_point in (program.name, "dev/null"):
            write_private(self.root / mount_point, "")
        (self.root / "proc").mkdir(exist_ok=True)
        env = self.declared_env(cluster) | {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(account.port),
        }
        channel, theirs = socket.socketpair()
        channel.settimeout(timeouts.REQUEST)
        self._sockets.append(channel)
        with theirs:
            command = [*_JAIL, str(theirs.fileno()), str(self.root), str(account.port)]
            command += [str(program), *self.declared_arguments(cluster)]
            options = {"pass_fds": [theirs.fileno()], "stdout": log, "stderr": log}
            process = spawn(command, env=env, cwd=self.root, **options)
        with suppress(OSError):  # it has exited, and its log says why
            self._sockets.append(listener := self._receive())
            threading.Thread(target=_forward, args=(listener, account.port), daemon=True).start()
        return process

    def close(self) -> None:
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def port(self, number_or_name: int | str) -> int | None:
        return self.declared_port(number_or_name)

    def dial(self, port: int) -> socket.socket:
        with self._asking:
            self._sockets[0].sendall(b".")
            inside = self._receive()
        try:
            inside.connect(("127.0.0.1", port))
        except OSError:
            inside.close()
            raise
        return inside

    def _receive(self) -> socket.socket:
        _, descriptors, _, _ = socket.recv_fds(self._sockets[0], 1, 1)
        if not descriptors:
            raise ConnectionResetError("the sandbox is gone")
        return socket.socket(fileno=descriptors[0])


def _forward(listener: socket.socket, port: int) -> None:
    """Connect the sandbox to the API server, and to nothing else."""
    with suppress(OSError):
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            threading.Thread(target=splice, args=ends, daemon=True).start()
