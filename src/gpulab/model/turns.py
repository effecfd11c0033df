"""The lock on which commands that change a lab take turns. The kernel frees a killed holder's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpulab.model import progress
from gpulab.model.spec import lab_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock


@contextmanager
def turn(lab: str) -> Iterator[None]:
    """Be the only command that changes this lab."""
    lock = _take(lab)
    try:
        yield
    finally:
        lock.release()


def keep_turn(lab: str) -> None:
    """Take the turn until this process ends, unless it has it already."""
    if not _lock(lab_folder(lab)).is_locked:
        _take(lab)


def _take(lab: str) -> BaseFileLock:
    lock = _lock(lab_folder(lab))
    progress.acquire(lock, f"Waiting for another command that is changing lab '{lab}'")
    return lock


@cache
def _lock(folder: Path) -> BaseFileLock:
    from filelock import FileLock

    # Beside the lab's folder, not in it: `down` deletes that folder while it holds the lock.
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(folder.with_name(f"{folder.name}.lock"), mode=0o600, thread_local=False)
