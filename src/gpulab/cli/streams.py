"""The standard streams, made fit for any text and for being closed."""

import io
import os
import sys
from typing import Any

from gpulab.text import printable

_STDIN, _STDOUT, _STDERR = range(3)


class ReaderGone(BaseException):
    """Standard output is a pipe whose reader has ended. Like Ctrl-C, this is no `Exception`."""


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _point_at_null(self.fileno())  # so that the clean-up can print
            if self.fileno() == _STDERR:
                return len(data)
            raise (ReaderGone if isinstance(error, BrokenPipeError) else error) from None


class _Output(io.TextIOWrapper):
    """Shows control characters, and those that the encoding lacks, as backslash escapes."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        buffer = io.BufferedWriter(_Descriptor(descriptor, "w", closefd=False))
        options: dict[str, Any] = {"line_buffering": True, "write_through": True}
        super().__init__(buffer, encoding, "backslashreplace", **options)
        #: Where rich writes, since its colours are control characters. What it is given to print
        #: is escaped by `report.terminal`, or by Typer.
        self.rich_proxied_file = io.TextIOWrapper(buffer, encoding, "backslashreplace", **options)

    def write(self, text: str) -> int:
        super().write(printable(text))
        return len(text)


def _point_at_null(descriptor: int) -> None:
    """Output is then dropped, and input still fails to be read."""
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


def prepare() -> None:
    """Replace the process's own streams. One that a caller has redirected is left alone."""
    for descriptor, stream in enumerate((sys.__stdin__, sys.__stdout__, sys.__stderr__)):
        if stream is None:  # closed, so the next file to be opened would take its place
            _point_at_null(descriptor)
    if sys.stdin is sys.__stdin__:
        sys.stdin = os.fdopen(
            _STDIN, encoding=_encoding(sys.stdin), errors="replace", closefd=False
        )
    if sys.stdout is sys.__stdout__:
        sys.stdout = _Output(_STDOUT, _encoding(sys.stdout))
    if sys.stderr is sys.__stderr__:
        sys.stderr = _Output(_STDERR, _encoding(sys.stderr))


def _encoding(stream: object) -> str:
    return getattr(stream, "encoding", "utf-8")
