"""Word of slow work. It goes to standard error, so that standard output stays a result."""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


def say(message: str) -> None:
    print(f"... {message}", file=sys.stderr, flush=True)


@cache
def say_once(message: str) -> None:
    say(message)


def acquire(lock: BaseFileLock, waiting: str) -> None:
    """Take a lock, and say why if that means a wait."""
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        say(waiting)
        lock.acquire()
