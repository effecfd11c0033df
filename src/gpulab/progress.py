"""Talking to the user during a command. Progress goes to standard error, apart from results."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

# All that a terminal acts on, but for tabs and line ends: controls, and changes of direction.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with its control characters as backslash escapes."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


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
