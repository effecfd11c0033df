"""The files that a command writes, besides what it prints."""

from __future__ import annotations

import atexit
import errno
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpulab.errors import InputError
from gpulab.paths import user_path
from gpulab.report.html.recording import Recording
from gpulab.runner.events import Event, Listener

if TYPE_CHECKING:
    from gpulab.audit.compare import Comparison
    from gpulab.audit.findings import Audit
    from gpulab.runner.results import Report


def _file_option(flag: str, help: str) -> Any:
    return Option(flag, metavar="FILE", help=help, callback=lambda path: path and user_path(path))


JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
JsonFile = Annotated[Path | None, _file_option("--json", "Write JSON.")]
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
