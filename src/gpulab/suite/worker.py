"""The process that drives one lab for `run --jobs`. pyinfra's state allows one lab a process.

A worker receives a `RunRequest` with its lab's name, then the index of one task at a time, then
None. It sends each task's events and then None, and at the end its `Report`, or the error that
stopped it. If the connection closes, for whatever reason, it cleans up as after Ctrl-C.
"""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from gpulab.labs.temporary import temporary_lab
from gpulab.runner.results import Event, Note, Report
from gpulab.scenario import loader
from gpulab.spec.lab import LabSpec
from gpulab.suite import sequential
from gpulab.support.errors import GpulabError, InputError, LabError

Message = Event | Report | GpulabError | None


@dataclass(frozen=True)
class RunRequest:
    """The arguments of `sequential.run`, in a form that can be pickled."""

    #: The lab that the command names.
    spec: LabSpec
    folders: Sequence[Path]
    control: bool
    named: Collection[str]
    repeat: int


class Worker:
    def __init__(self, connection: Connection[Message, int | None], printed: IO[bytes]) -> None:
        self._connection = connection
        #: The file that stands in for standard output.
        self._printed = printed
        self._indexes: SimpleQueue[int | None] = SimpleQueue()

    def serve(self, request: RunRequest, lab_name: str) -> None:
        signal.signal(signal.SIGTERM, _interrupt_once)
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._send(self._run(request, lab_name))
        except InputError as error:
            self._send(InputError(str(error)))
        except (GpulabError, OSError) as error:
            self._send(LabError(str(error)))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def _run(self, request: RunRequest, lab_name: str) -> Report:
        scenarios = [loader.load(folder) for folder in request.folders]
        tasks = self._assigned_tasks(
            sequential.tasks(scenarios, request.control, request.named, request.repeat)
        )
        if lab_name == request.spec.name:
            return sequential.run_tasks(request.spec, tasks, self._emit)
        with temporary_lab(request.spec, "job", keep_target=True, name=lab_name) as spec:
            return sequential.run_tasks(spec, tasks, self._emit, restore=False)

    def _assigned_tasks(self, tasks: Sequence[sequential.Task]) -> Iterator[sequential.Task]:
        for index in iter(self._indexes.get, None):
            yield tasks[index]
            self._send(None)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._indexes.put(self._connection.recv())
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _emit(self, event: Event) -> None:
        """What a scenario prints travels with its events, to keep its place among them."""
        sys.stdout.flush()
        self._printed.seek(0)
        if printed := self._printed.read().decode(errors="replace"):
            self._printed.seek(0)
            self._printed.truncate()
            self._send(Note(printed.removesuffix("\n")))
        self._send(event)

    def _send(self, message: Message) -> None:
        with suppress(OSError):  # the command is gone, and the clean-up must go on
            self._connection.send(message)


def _interrupt_once(*_: object) -> None:
    # Not SIG_IGN, which the programs that the clean-up starts would inherit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, EOFError), tempfile.TemporaryFile(buffering=0) as printed:
        os.dup2(printed.fileno(), sys.stdout.fileno())
        sys.stdout = os.fdopen(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
        connection = Connection(int(sys.argv[1]))
        os.set_inheritable(connection.fileno(), False)  # so that it closes when this process ends
        Worker(connection, printed).serve(*connection.recv())
