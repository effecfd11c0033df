"""What a lab remembers between commands (`lab.json`), and the lock of a command that changes it."""

from __future__ import annotations

import atexit
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpulab.documents.stored import Damaged, read_stored, write_stored
from gpulab.spec.lab import Choices, LabSpec, lab_folder
from gpulab.support import progress
from gpulab.support.errors import InputError
from gpulab.support.validation import parser

if TYPE_CHECKING:
    from filelock import BaseFileLock

_VERSION = 3
_FIX = "run `gpulab up` with the lab's options"


@dataclass(frozen=True)
class LabState:
    inventory: str
    target: str
    choices: Choices = field(default_factory=Choices)


def read_lab_state(lab_name: str, *, replacing: bool = False) -> LabState | None:
    """None if there is no file, or if it is damaged and the caller is `replacing` it."""
    path = lab_folder(lab_name) / "lab.json"
    if not path.exists():
        return None
    try:
        return read_stored(path, _VERSION, parser(LabState), _FIX)
    except Damaged:
        if replacing:
            return None
        raise


def is_gone(inventory: str) -> bool:
    """Whether an inventory is a file of the user's that is no longer at its path."""
    return Path(inventory).is_absolute() and not Path(inventory).is_file()


def inventory_gone(lab_name: str, inventory: str) -> InputError:
    message = (
        f"lab '{lab_name}' was made from this inventory, which is gone; "
        f"put it back, or give its new path: --name {lab_name} -i PATH"
    )
    return InputError(message, Path(inventory))


def require_inventory(spec: LabSpec) -> None:
    """A lab whose inventory is gone can be read and removed, but not converged."""
    if is_gone(spec.inventory):
        raise inventory_gone(spec.name, spec.inventory)


def write_lab_state(lab_name: str, state: LabState) -> None:
    write_stored(lab_folder(lab_name) / "lab.json", _VERSION, asdict(state))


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
