"""A container's process in a root folder and a network of its own, where it runs as it is.

This is for programs whose ports or paths are fixed upstream. jail.py is the other side.
"""

from __future__ import annotations

import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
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
    #: The channel to the jail, then the listeners in it.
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
        names = " ".join(address.partition(":")[0] for address in self.program.reaches)
        write_private(self.on_host("/etc/hosts"), f"127.0.0.1 localhost {names}\n")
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
            api_server = partial(socket.create_connection, ("127.0.0.1", account.port))
            self._serve(self._receive(), api_server)
            for address in self.program.reaches:
                (listener := self._fresh()).bind(("127.0.0.1", int(address.partition(":")[2])))
                listener.listen()
                self._serve(listener, partial(account.reach, address))
        return process

    def close(self) -> None:
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def port(self, number_or_name: int | str) -> int | None:
        return self.declared_port(number_or_name)

    def dial(self, port: int) -> socket.socket:
        inside = self._fresh()
        try:
            inside.connect(("127.0.0.1", port))
        except OSError:
            inside.close()
            raise
        return inside

    def _serve(self, listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
        self._sockets.append(listener)
        threading.Thread(target=_forward, args=(listener, connect), daemon=True).start()

    def _fresh(self) -> socket.socket:
        with self._asking:
            self._sockets[0].sendall(b".")
            return self._receive()

    def _receive(self) -> socket.socket:
        _, descriptors, _, _ = socket.recv_fds(self._sockets[0], 1, 1)
        if not descriptors:
            raise ConnectionResetError("the sandbox is gone")
        return socket.socket(fileno=descriptors[0])


def _forward(listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
    """The only ways out of a sandbox."""
    with suppress(OSError):  # until the listener is closed
        while True:
            inside, _ = listener.accept()
            try:
                threading.Thread(target=splice, args=(inside, connect()), daemon=True).start()
            except OSError:
                inside.close()
