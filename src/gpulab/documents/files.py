"""Reading a user's file or pipe, and the limits that every reader keeps to."""

import errno
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gpulab.support.errors import InputError

MAX_MIB = 16
MAX_BYTES = MAX_MIB * 2**20
#: A file that holds a whole cluster: a dump, or a part of a capture.
MAX_BULK_MIB = 512
MAX_DEPTH = 100
#: In one document, with its aliases expanded. The file of a whole cluster has no such limit.
MAX_NODES = 2_000_000
#: In one file.
MAX_ALIASED_NODES = 1_000_000
#: A scalar counts once more for each this many characters, or aliases of it would cost nothing.
CHARACTERS_PER_NODE = 1024

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; flatten it"
TOO_MANY_NODES = f"a document has more than {MAX_NODES:,} nodes; split it"
TOO_MANY_ALIASES = (
    f"its aliases expand to more than {MAX_ALIASED_NODES:,} nodes; use fewer, or split it"
)


class TooLarge(InputError):
    def __init__(self, path: Path, max_mib: int = MAX_MIB) -> None:
        super().__init__(f"it is larger than the limit of {max_mib} MiB; split it", path)


@contextmanager
def collector_paused() -> Iterator[None]:
    """On a long List or a large cluster, half the time or more would go on that search."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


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
