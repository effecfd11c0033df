"""Replaces files so that each is either wholly old or wholly new."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpulab.errors import InputError
from gpulab.fractions.migrate.sources import SourceFile

_FSYNC_THREADS = 16


@dataclass(frozen=True)
class Replacement:
    source: SourceFile
    old: bytes
    new: bytes


def replace_all(replacements: Sequence[Replacement]) -> None:
    """Put every new file on disk beside its old one, and only then rename them into place."""
    staged: list[Path] = []
    done = 0
    try:
        for replacement in replacements:
            with _as_input_error(replacement, done):
                _stage(replacement, staged)
        # In parallel, so that the file system commits many files in each wait for the disk.
        with ThreadPoolExecutor(_FSYNC_THREADS) as pool:
            list(pool.map(_flush, replacements, staged))
        for replacement in replacements:
            with _as_input_error(replacement, done):
                if replacement.source.real.read_bytes() != replacement.old:
                    message = (
                        "this file changed while gpulab ran, so no file was written; run again"
                    )
                    raise InputError(message, replacement.source.path)
        for replacement, staging in zip(replacements, staged, strict=True):
            with _as_input_error(replacement, done):
                staging.replace(replacement.source.real)
            done += 1
    finally:
        for staging in staged[done:]:
            staging.unlink(missing_ok=True)


def _stage(replacement: Replacement, staged: list[Path]) -> None:
    real = replacement.source.real
    if not real.is_file():
        message = "--write needs a regular file; to migrate standard input, pass - instead"
        raise InputError(message, replacement.source.path)
    handle, name = tempfile.mkstemp(dir=real.parent, prefix=".gpulab-", suffix=".part")
    staged.append(Path(name))
    with os.fdopen(handle, "wb") as file:
        file.write(replacement.new)
    old, new = real.stat(), staged[-1].stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.chown(name, old.st_uid, old.st_gid)
    shutil.copystat(real, name)  # the mode, and extended attributes such as an ACL
    os.utime(name)  # but not the time, or make and rsync would miss the change


def _flush(replacement: Replacement, staging: Path) -> None:
    with _as_input_error(replacement, 0), staging.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def _as_input_error(replacement: Replacement, done: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        state = f"files written before it: {done}" if done else "no file was written"
        message = f"cannot replace the file, keeping its owner and mode: {error.strerror}; {state}"
        raise InputError(message, replacement.source.path) from None
