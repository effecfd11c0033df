"""Making several calls at once, each in a process of its own: pyinfra allows one lab a process.

A worker receives a call, and sends that call's events. Its last message is None, or the error
that stopped it. It cleans up on SIGTERM, and once it finds that its connection is closed.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeVar

from gpulab.support.errors import GpulabError, InputError, LabError

_Event = TypeVar("_Event")


def call_all(
    calls: Sequence[Callable[[Callable[[_Event], None]], None]],
    at_once: int,
    receive: Callable[[int, _Event], None],
) -> None:
    """`receive` gets each event with the index of its call. An error in one call stops them all."""
    if min(at_once, len(calls)) <= 1:
        for index, call in enumerate(calls):
            call(partial(receive, index))
        return
    waiting = deque(enumerate(calls))
    active: dict[Any, tuple[int, subprocess.Popen[bytes]]] = {}
    try:
        while waiting or active:
            while waiting and len(active) < at_once:
                index, call = waiting.popleft()
                connection, process = _start_worker()
                active[connection] = index, process
                connection.send(call)
            for ready in wait(list(active)):
                index, process = active[ready]
                if (message := _next_message(ready)) is None:
                    del active[ready]
                    process.wait()
                elif isinstance(message, GpulabError):
                    raise message
                else:
                    receive(index, message)
    finally:
        for connection, (_, process) in active.items():
            process.terminate()
            connection.close()
        for _, process in active.values():
            process.wait()


def _start_worker() -> tuple[Connection[Any, Any], subprocess.Popen[bytes]]:
    ours, theirs = Pipe()
    with theirs:
        # -P: a folder named like one of our imports must not shadow it.
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        return ours, subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # or Ctrl-C would stop it twice
        )


def _next_message(connection: Any) -> Any:
    try:
        return connection.recv()
    except (EOFError, OSError):
        return LabError("the process of one of the runs died")


def _serve(connection: Connection[Any, Any]) -> None:
    try:
        connection.recv()(connection.send)
        connection.send(None)
    except InputError as error:
        connection.send(InputError(str(error)))
    except (GpulabError, OSError) as error:
        connection.send(LabError(str(error)))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.set_inheritable(int(sys.argv[1]), False)  # so that it closes when this process ends
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
