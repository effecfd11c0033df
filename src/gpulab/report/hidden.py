"""What `status` says of the parts that it leaves out."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from gpulab.labs.status import Overview
from gpulab.labs.view import View
from gpulab.report.terminal import Terminal
from gpulab.text import UNLIMITED, columns, wrap


def lines(view: View, asked_for: str | None = None, width: int = UNLIMITED) -> list[Text]:
    """What the view leaves out. That it shows only the namespace `asked_for` is not said."""
    narrowed = view.namespace not in (None, asked_for)
    found = [Text(f"Workloads of namespace {view.namespace} only.")] if narrowed else []
    if view.hidden:
        found.append(Text("Not shown, because you lack these rights:", "yellow"))
    found = [wrapped for line in found for wrapped in wrap(line, width)]
    found += columns(([f"  {part.what}", ", ".join(part.needs)] for part in view.hidden), width)
    return [Text(), *found] if found else []


def announced(frames: Iterable[Overview], terminal: Terminal) -> Iterator[Overview]:
    """The frames, with these lines printed before the first and whenever they change."""
    said: list[Text] = []
    for frame in frames:
        if (now := lines(frame.picture, width=terminal.width)) != said:
            terminal.print(*now[1:], "")
            said = now
        yield frame
