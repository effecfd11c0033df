"""Talking to the user during a command. Progress goes to standard error, apart from results."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpulab.support.text import printable

if TYPE_CHECKING:
    from filelock import BaseFileLock


def say(message: str) -> None:
    # Escaped here too, since pyinfra, pytest and the workers of --jobs have their own streams.
    print(f"... {printable(message)}", file=sys.stderr, flush=True)


@cache
def say_once(message: str) -> None:
    say(message)


def read_answer() -> str:
    """The next line of standard input. It is empty if that has ended or is closed."""
    try:
        return sys.stdin.readline() if sys.stdin else ""
    except (OSError, ValueError):
        return ""


@contextmanager
def acquire(lock: BaseFileLock, waiting: str) -> Iterator[None]:
    """Hold a lock, and say why if that means a wait. Its file exists only while it is held."""
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        say(waiting)
        lock.acquire()
    try:
        yield
    finally:
        # Before the release, when the file cannot be another holder's. A waiter that then locks
        # the deleted file starts again: filelock checks for that.
        if lock.lock_counter == 1:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()
