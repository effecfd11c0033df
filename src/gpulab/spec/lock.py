"""The lock held by a command that changes a lab. The kernel releases it if the holder dies."""

from __future__ import annotations

import atexit
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpulab import progress
from gpulab.spec.lab import lab_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock


def lab_lock(lab_name: str) -> AbstractContextManager[object]:
    """The lab's lock, for use in `with`."""
    waiting = f"Waiting for another command that is changing lab '{lab_name}'"
    return progress.acquire(_lock(lab_folder(lab_name)), waiting)


def hold_lab_lock(lab_name: str) -> None:
    """Take the lock until this process ends, unless it holds it already."""
    if not _lock(lab_folder(lab_name)).is_locked:
        held = ExitStack()
        held.enter_context(lab_lock(lab_name))
        atexit.register(held.close)


@cache
def _lock(folder: Path) -> BaseFileLock:
    from filelock import FileLock

    # Beside the lab's folder, not in it: `down` deletes that folder while it holds the lock.
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(folder.with_name(f"{folder.name}.lock"), mode=0o600, thread_local=False)


def is_locked(lab_name: str) -> bool:
    """Whether a command, this one included, is changing the lab."""
    if (lock := _lock(lab_folder(lab_name))).is_locked:
        return True
    try:
        with lock.acquire(timeout=0):
            return False
    except TimeoutError:
        return True
