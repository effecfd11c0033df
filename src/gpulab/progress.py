"""Progress messages. They go to standard error, so that standard output holds only results."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


def say(message: str) -> None:
    print(f"... {message}", file=sys.stderr, flush=True)


@cache
def say_once(message: str) -> None:
    say(message)


def acquire(lock: BaseFileLock, waiting: str) -> AbstractContextManager[object]:
    """Take a lock, and say why if that means a wait. Use the result in `with` to release it."""
    try:
        return lock.acquire(timeout=0)
    except TimeoutError:
        say(waiting)
        return lock.acquire()
