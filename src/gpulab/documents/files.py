"""The bytes of a user's file or pipe, up to the limit."""

import errno
import os
from pathlib import Path
from typing import BinaryIO

from gpulab.documents.limits import MAX_MIB, TooLarge
from gpulab.errors import InputError


def read_bytes(path: Path, max_mib: int = MAX_MIB) -> bytes:
    try:
        # Without O_NONBLOCK, opening a named pipe waits for a writer that may never come.
        with open(path, "rb", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            content = read_stream(file, path, max_mib)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    if not content and path.is_fifo():  # or the values that it should hold would go unmissed
        raise InputError("nothing was written to this pipe", path)
    return content


def read_stream(stream: BinaryIO, name: Path, max_mib: int = MAX_MIB) -> bytes:
    try:
        content = stream.read(max_mib * 2**20 + 1)
    except OSError as error:
        why = "it is closed" if error.errno == errno.EBADF else error.strerror
        raise InputError(f"cannot read it: {why}", name) from None
    if len(content) > max_mib * 2**20:
        raise TooLarge(name, max_mib)
    return content
