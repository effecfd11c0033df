"""What a lab remembers between commands (`lab.json`), and the lock that commands take turns on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpulab.model import progress
from gpulab.model.documents import Obj
from gpulab.model.shape import Shape
from gpulab.model.spec import Choices, lab_folder
from gpulab.model.stored import Damaged, read_stored, write_stored

if TYPE_CHECKING:
    from filelock import BaseFileLock

_VERSION = 1


@dataclass(frozen=True)
class Record:
    inventory: str
    target: str
    choices: Choices = field(default_factory=Choices)


def read_record(lab: str, replacing: bool = False) -> Record | None:
    """To a command that is `replacing` or removing the record, a damaged one is none at all."""
    path = lab_folder(lab) / "lab.json"
    if not path.exists():
        return None
    try:
        return read_stored(path, _VERSION, _record, "run `gpulab up` with the lab's options")
    except Damaged:
        if replacing:
            return None
        raise


def _record(body: Obj) -> Record:
    shape, pins, values = (body["choices"][key] for key in ("shape", "pins", "values"))
    layers = {name: tuple(overrides) for name, overrides in values.items()}
    choices = Choices(Shape(**shape) if shape else None, pins, layers)
    return Record(body["inventory"], body["target"], choices)


def write_record(lab: str, record: Record) -> None:
    write_stored(lab_folder(lab) / "lab.json", _VERSION, asdict(record))


@cache
def _lock(folder: Path) -> BaseFileLock:
    from filelock import FileLock

    # Beside the lab's folder, not in it: `down` deletes that folder while it holds the lock.
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(folder.with_name(f"{folder.name}.lock"), mode=0o600, thread_local=False)


@contextmanager
def turn(lab: str) -> Iterator[None]:
    """Be the only command that changes this lab. The kernel frees the lock of a killed holder."""
    lock = _lock(lab_folder(lab))
    progress.acquire(lock, f"Waiting for another command that is changing lab '{lab}'")
    try:
        yield
    finally:
        lock.release()


def keep_turn(lab: str) -> None:
    """Take the turn until this process ends, unless it has it already."""
    lock = _lock(lab_folder(lab))
    if not lock.is_locked:
        progress.acquire(lock, f"Waiting for another command that is changing lab '{lab}'")
