"""Exec a program in new user, mount and network namespaces. It needs no privilege.

    python -I -S jail.py CHANNEL ROOT API_PORT WORKDIR LIBRARIES [TARGET SOURCE]... -- COMMAND...

Each SOURCE on this machine is mounted, read-only, at its TARGET within ROOT. LIBRARIES is the
program's own `LD_LIBRARY_PATH`, which may be empty.

Nothing leads out of that network. Over the socket CHANNEL, the supervisor gets a listener on
API_PORT there, and then a fresh socket there for each byte that it sends. This file runs by
itself, and imports little: a copy of the process stays behind to hand out those sockets.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

_NEW_NAMESPACES = 0x10000000 | 0x40000000 | 0x00020000  # user, network, mount
_BIND_RECURSIVELY = 0x1000 | 0x4000
_REMOUNT_READ_ONLY = 0x1000 | 0x20 | 0x1
#: The kernel refuses a remount that would drop one of these.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_SET_FLAGS, _UP = 0x8914, 0x1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _isolate() -> None:
    _check(_libc.unshare(_NEW_NAMESPACES))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _hand_out_sockets(channel: socket.socket) -> None:
    try:
        while channel.recv(1):
            with socket.socket() as fresh:
                socket.send_fds(channel, [b"."], [fresh.fileno()])
    finally:
        os._exit(0)


def _mount(source: str, target: str, flags: int) -> None:
    _check(_libc.mount(os.fsencode(source), os.fsencode(target), None, flags, None))


def main(
    channel_fd: str, root: str, api_port: str, workdir: str, libraries: str, *rest: str
) -> None:
    mounts, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    _isolate()
    with socket.socket(fileno=int(channel_fd)) as channel:
        with socket.create_server(("127.0.0.1", int(api_port))) as listener:
            socket.send_fds(channel, [b"."], [listener.fileno()])
        if os.fork() == 0:
            _hand_out_sockets(channel)
    for path in ("/proc", "/dev/null"):
        _mount(path, root + path, _BIND_RECURSIVELY)
    for target, source in zip(mounts[::2], mounts[1::2], strict=True):
        _mount(source, root + target, _BIND_RECURSIVELY)
        locked = os.statvfs(source).f_flag & _LOCKED_FLAGS
        _mount(source, root + target, _REMOUNT_READ_ONLY | locked)
    os.chroot(root)
    os.chdir(workdir)
    os.environ.pop("LD_LIBRARY_PATH", None)
    if libraries:
        os.environ["LD_LIBRARY_PATH"] = libraries
    os.execv(command[0], command)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        _isolate()  # only to show that this user may
