"""A container's process in a root folder and a network of its own, where it runs as it is.

This is for programs whose ports or paths are fixed upstream. jail.py is the other side.
"""

import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from gpulab.artifacts.oci import ImageConfig
from gpulab.observe.snapshot import Snapshot
from gpulab.support import timeouts
from gpulab.support.paths import write_private
from gpulab.support.processes import CommandFailed, for_python, run
from gpulab.targets.local.container import TOKEN_MOUNT, ApiAccess, Container
from gpulab.targets.local.egress import splice

_JAIL = (sys.executable, "-I", "-S", str(Path(__file__).with_name("jail.py")))
_PROGRAM_FOLDER = "/.gpulab"
_OWN_PATHS = ("/dev", "/proc", "/tmp", "/etc/hosts", TOKEN_MOUNT, _PROGRAM_FOLDER)
_HOST_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")


def not_ready_reason() -> str | None:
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
    _channel_lock: threading.Lock = field(default_factory=threading.Lock)

    def start(
        self, program: Path, source: str, cluster: Snapshot, access: ApiAccess, log: BinaryIO
    ) -> subprocess.Popen[bytes]:
        mounted = {
            "token": access.token,
            "ca.crt": access.ca.decode(),
            "namespace": access.namespace,
        }
        for name, content in mounted.items():
            write_private(self.on_host(f"{TOKEN_MOUNT}/{name}"), content)
        write_private(self.root / "dev" / "null", "")
        inside = f"{_PROGRAM_FOLDER}/{self.program.name}"
        if source == "image":
            image = ImageConfig.read(program.parents[1])
            mounts = self._make_mount_points(program.parents[1] / "root", "/")
            _link(self.on_host(inside), image.program)  # so that its process has the program's name
        else:
            image = ImageConfig("", inside, {}, "/")
            write_private(self.on_host(inside), "")
            mounts = {inside: program}
            if source == "custom":  # it may be linked against this machine's libraries
                mounts |= self._make_mount_points(Path("/"), "/", only=_HOST_LIBRARIES)
        (self.root / "proc").mkdir(exist_ok=True)
        names = " ".join(address.partition(":")[0] for address in self.program.reaches)
        write_private(self.on_host("/etc/hosts"), f"127.0.0.1 localhost {names}\n")
        env = image.env | self.declared_env(cluster)
        env |= {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(access.port),
        }
        env, libraries = for_python(env)
        channel, theirs = socket.socketpair()
        channel.settimeout(timeouts.REQUEST)
        self._sockets.append(channel)
        with theirs:
            command = [*_JAIL, str(theirs.fileno()), str(self.root), str(access.port)]
            command += [image.workdir, libraries]
            command += [str(path) for pair in mounts.items() for path in pair]
            command += ["--", inside, *self.declared_arguments(cluster)]
            options = {"pass_fds": [theirs.fileno()], "stdout": log, "stderr": log}
            process = self.spawn(command, execs=2, env=env, cwd=self.root, **options)
        with suppress(OSError):  # it has exited, and its log says why
            api_server = partial(socket.create_connection, ("127.0.0.1", access.port))
            self._serve(self._receive(), api_server)
            for address in self.program.reaches:
                listener = self._new_socket()
                listener.bind(("127.0.0.1", int(address.partition(":")[2])))
                listener.listen()
                self._serve(listener, partial(access.reach, address))
        return process

    def _make_mount_points(
        self, root: Path, folder: str, only: Sequence[str] = ("/",)
    ) -> dict[str, Path]:
        """Make mount points and links for the files of `root`, and return what to mount on each.

        The pod's own paths hide the image's, and are never reached through one of its links.
        """
        own = [*_OWN_PATHS, *(mount["mountPath"] for mount in self._mounts())]
        mounts: dict[str, Path] = {}
        for source in sorted((root / folder.lstrip("/")).iterdir()):
            path = PurePosixPath(folder, source.name)
            wanted = any(path.is_relative_to(allowed) for allowed in only)
            below = [PurePosixPath(other) for other in (own if wanted else only)]
            if path in map(PurePosixPath, own):
                continue
            if any(other.is_relative_to(path) for other in below):
                if not source.is_symlink() and source.is_dir():
                    mounts |= self._make_mount_points(root, str(path), only)
            elif wanted and source.is_symlink():
                _link(self.on_host(str(path)), str(source.readlink()))
            elif wanted:
                mounts[str(path)] = source
                if source.is_dir():
                    self.on_host(str(path)).mkdir(parents=True, exist_ok=True)
                else:
                    write_private(self.on_host(str(path)), "")
        return mounts

    def close(self) -> None:
        for opened in self._sockets:
            with opened, suppress(OSError):
                opened.shutdown(socket.SHUT_RDWR)

    def port(self, number_or_name: int | str) -> int | None:
        return self.declared_port(number_or_name)

    def dial(self, port: int) -> socket.socket:
        inside = self._new_socket()
        try:
            inside.connect(("127.0.0.1", port))
        except OSError:
            inside.close()
            raise
        return inside

    def _serve(self, listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
        self._sockets.append(listener)
        threading.Thread(target=_forward, args=(listener, connect), daemon=True).start()

    def _new_socket(self) -> socket.socket:
        with self._channel_lock:
            self._sockets[0].sendall(b".")
            return self._receive()

    def _receive(self) -> socket.socket:
        _, descriptors, _, _ = socket.recv_fds(self._sockets[0], 1, 1)
        if not descriptors:
            raise ConnectionResetError("the sandbox is gone")
        return socket.socket(fileno=descriptors[0])


def _link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def _forward(listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
    """Forward each connection to a listener out of the sandbox, which has no other way out."""
    with suppress(OSError):  # until the listener is closed
        while True:
            inside, _ = listener.accept()
            try:
                threading.Thread(target=splice, args=(inside, connect()), daemon=True).start()
            except OSError:
                inside.close()
