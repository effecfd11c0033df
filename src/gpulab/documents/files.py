"""The bytes of a user's file or pipe, up to the limit."""

import errno
import os
import select
import stat
from pathlib import Path
from typing import BinaryIO

from gpulab.documents.limits import MAX_MIB, TooLarge
from gpulab.errors import InputError

#: How long a named pipe may have no writer, as in `generate > pipe & gpulab ... pipe`.
_WRITER_SECONDS = 2


def read_bytes(path: Path, most_mib: int = MAX_MIB) -> bytes:
    try:
        # Without O_NONBLOCK, opening a named pipe waits for a writer that may never come.
        with open(path, "rb", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)) as file:
            found = os.fstat(file.fileno())
            if found.st_size > most_mib * 2**20:
                raise TooLarge(path, most_mib)
            if stat.S_ISREG(found.st_mode) and found.st_size:
                return file.read()
            os.set_blocking(file.fileno(), True)
            if stat.S_ISFIFO(found.st_mode):
                return _read_pipe(file, path, most_mib)
            if not stat.S_ISREG(found.st_mode) and not path.samefile(os.devnull):
                raise InputError("this is a device, not a file", path)
            return read_stream(file, path, most_mib)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None


def _read_pipe(pipe: BinaryIO, path: Path, most_mib: int) -> bytes:
    ready, _, _ = select.select([pipe], [], [], _WRITER_SECONDS)
    # The read waits for a writer that is slow, and ends at once if there is none.
    if not (raw := read_stream(pipe, path, most_mib)) and not ready:
        raise InputError("this is a pipe that nothing writes to", path)
    return raw


def read_stream(stream: BinaryIO, name: Path, most_mib: int = MAX_MIB) -> bytes:
    try:
        raw = stream.read(most_mib * 2**20 + 1)
    except OSError as error:
        why = "it is closed" if error.errno == errno.EBADF else error.strerror
        raise InputError(f"cannot read it: {why}", name) from None
    if len(raw) > most_mib * 2**20:
        raise TooLarge(name, most_mib)
    return raw
