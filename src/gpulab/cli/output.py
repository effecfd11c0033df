"""Where a command's output goes: the standard streams, and the report files."""

from __future__ import annotations

import atexit
import errno
import io
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpulab.report.html.chapters import Recording
from gpulab.runner.results import Event, Listener
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path
from gpulab.support.text import printable

if TYPE_CHECKING:
    from gpulab.audit.compare import Comparison
    from gpulab.audit.findings import Audit
    from gpulab.runner.results import Report

_STDIN, _STDOUT, _STDERR = range(3)
# GitHub's runner obeys a line of a job's log that starts with `::name`, or has `##[name` in it.
_COMMAND_AT_START = re.compile(r"^([^\S\n]*):(?=:[a-zA-Z])", re.MULTILINE)
_COMMAND_ANYWHERE = re.compile(r"##\[(?=[a-zA-Z])")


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


class _LogText(io.TextIOWrapper):
    """Escapes a character of each workflow command, in a way that leaves JSON's meaning alone."""

    def write(self, text: str) -> int:
        escaped = _COMMAND_AT_START.sub(r"\1\\u003a", text)
        super().write(_COMMAND_ANYWHERE.sub(r"##\\u005b", escaped))
        return len(text)


class _Output(_LogText):
    """Shows control characters, and those that the encoding lacks, as backslash escapes."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        buffer = io.BufferedWriter(_Descriptor(descriptor, "w", closefd=False))
        options: dict[str, Any] = {"line_buffering": True, "write_through": True}
        super().__init__(buffer, encoding, "backslashreplace", **options)
        #: Where rich writes, since its colours are control characters. What it is given to print
        #: is escaped by `report.terminal`, or by Typer.
        self.rich_proxied_file = _LogText(buffer, encoding, "backslashreplace", **options)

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


def prepare_streams() -> None:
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


def _file_option(flag: str, help: str) -> Any:
    return Option(flag, metavar="FILE", help=help, callback=lambda path: path and user_path(path))


JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
JsonFile = Annotated[Path | None, _file_option("--json", "Write JSON.")]
MarkdownFile = Annotated[
    Path | None, _file_option("--markdown", "Write a comment for a pull request.")
]
JunitFile = Annotated[Path | None, _file_option("--junit", "Write JUnit XML.")]
HtmlFile = Annotated[Path | None, _file_option("--html", "Write a page with maps and a timeline.")]


class Reports:
    """Made before a long run, so that a file that cannot be written is found out then."""

    def __init__(
        self, show: Listener, html: Path | None, others: Mapping[Callable[[Any], str], Path | None]
    ) -> None:
        self._show, self._recording = show, Recording() if html else None
        wanted = {**others, self._page: html}
        self._files = {render: path for render, path in wanted.items() if path}
        for path in self._files.values():
            writable(path)
            if _is_source(path):  # as after `--json a.yaml b.yaml`
                raise InputError("a report would replace this file; give it another", path)
        if len({path.resolve() for path in self._files.values()}) < len(self._files):
            raise InputError("two reports would go to one file; give each its own")

    def event(self, event: Event) -> None:
        if self._recording:
            self._recording.event(event)
        self._show(event)

    def write(self, found: object) -> None:
        for render, path in self._files.items():
            path.write_text(render(found), "utf-8", "backslashreplace")

    def _page(self, found: Report | Audit | Comparison) -> str:
        from gpulab.report.html.page import page

        return page(found, self._recording.chapters if self._recording else ())


def _is_source(path: Path) -> bool:
    """Whether this is someone's YAML or Python, and not an earlier report under such a name."""
    if path.suffix.lower() not in (".py", ".yaml", ".yml") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(1) not in b"{<"


def writable(path: Path | None) -> None:
    """Raise if a report cannot be written there."""
    if path is None:
        return
    try:
        if path.is_fifo():
            # This fails if there is no reader. Closing it now would end the reader's input.
            atexit.register(os.close, os.open(path, os.O_WRONLY | os.O_NONBLOCK))
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.resolve().unlink()  # not a link to it
    except OSError as error:
        why = "nothing reads this pipe" if error.errno == errno.ENXIO else error.strerror
        raise InputError(f"cannot write a report here: {why}", path) from None
