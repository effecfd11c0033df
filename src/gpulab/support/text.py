"""Helpers for text that people read: counts, lists of names, durations, escapes and columns."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

# Every layer imports this module, so rich is imported only by the functions that need it.
if TYPE_CHECKING:
    from rich.text import Text

#: The width of a pipe or a file, where a line is never wrapped.
UNLIMITED = sys.maxsize
#: How many names a shortened list shows.
MOST_NAMED = 3
_GAP = 2
_HANGING_INDENT = 4
#: The last cell of a row wraps inside its own column only if that column is at least this wide.
_NARROWEST_COLUMN = 30
# All that a terminal acts on, but for tabs and line ends: controls, and changes of direction.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plural(noun: str, count: object) -> str:
    """`GPU` for a count of 1, and otherwise `GPUs`."""
    return noun if count == 1 else f"{noun}s"


def counted(count: float, noun: str) -> str:
    """`1 job`, `1,200 jobs` or `0.33 GPUs`."""
    rounded = round(count, 2)
    return f"{rounded:,}".removesuffix(".0") + f" {plural(noun, rounded)}"


def some(names: Iterable[str], joint: str = "and", total: int = 0) -> str:
    """`a`, `a and b`, or `a, b, c and 7 more`. Give `total` if `names` are only the first few."""
    shown = list(names)
    total = max(total, len(shown))
    if total > min(len(shown), MOST_NAMED + 1):  # a fourth name is as short as "1 more"
        shown = shown[:MOST_NAMED]
        shown.append(f"{total - len(shown):,} more")
    return f" {joint} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def some_lines(lines: Sequence[str], most: int) -> list[str]:
    """The first `most` lines and then `and 7 more`, or all the lines if that is no longer."""
    more = len(lines) - most
    return [*lines[:most], f"and {more:,} more"] if more > 1 else list(lines)


def duration(seconds: float) -> str:
    """`90 s`, `2.5 min`, `36 h` or `3 d`: in the largest unit that gives at least 2."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def printable(text: str) -> str:
    """`text` with its control characters as backslash escapes. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """`text` with every invisible character as a backslash escape, tabs and line ends too."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(rows: Iterable[Sequence[Text | str]], width: int = UNLIMITED) -> list[Text]:
    """Rows as lines, with their cells aligned. A row that is wider than `width` is wrapped."""
    from rich.cells import cell_len
    from rich.text import Text

    table = list(rows)
    sizes = [[cell_len(str(cell)) for cell in row] for row in table]
    # One very long name must not push every other row over the edge.
    column_widths = [
        max((size for size in column if size <= width // 2), default=0)
        for column in zip_longest(*sizes, fillvalue=0)
    ]
    lines = []
    for row, row_sizes in zip(table, sizes, strict=True):
        parts: list[Text | str] = []
        position = last_cell_at = 0
        for cell, size, column_width in zip(row, row_sizes, column_widths, strict=False):
            if size:
                last_cell_at = position
            if size or column_width:
                padding = max(column_width - size, 0) + _GAP
                parts += (cell, " " * padding)
                position += size + padding
        line = Text.assemble(*parts)
        line.rstrip()
        is_roomy = width - last_cell_at >= _NARROWEST_COLUMN
        lines += wrap(line, width, last_cell_at if is_roomy else _HANGING_INDENT)
    return lines


def wrap(line: Text, width: int, indent: int = _HANGING_INDENT) -> list[Text]:
    """Lines no wider than `width`, all but the first indented. Only white space is ever lost."""
    from rich.cells import cell_len
    from rich.text import Text

    escaped = printable(line.plain).expandtabs()
    if all(cell_len(part) <= width for part in escaped.split("\n")):
        return [line]
    if escaped != line.plain:  # the styles' offsets do not fit the escaped text
        line = Text(escaped)
    lines: list[Text] = []
    start, margin = 0, 0
    while start < len(escaped):
        end = _line_end(escaped, start, width - margin)
        lines.append(Text.assemble(" " * margin, line[start:end]))
        lines[-1].rstrip()
        start = len(escaped) - len(escaped[end:].lstrip(" \n"))
        margin = min(indent, max(width - 2, 0))
    return lines


def _line_end(text: str, start: int, room: int) -> int:
    """Where a line that begins at `start` ends: after its last whole word, if one fits."""
    from rich.cells import cell_len

    rest = text[start:].partition("\n")[0]
    fitting = rest[: max(room, 1)]
    while len(fitting) > 1 and cell_len(fitting) > room:
        fitting = fitting[:-1]
    words = rest[: len(fitting) + 1].rpartition(" ")[0]
    return start + len(words if fitting != rest and words.strip() else fitting)


def single_spaced(text: str) -> str:
    """As one printable line."""
    return " ".join(printable(text).split())
