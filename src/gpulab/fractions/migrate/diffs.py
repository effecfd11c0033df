"""A unified diff made from the edits themselves.

difflib would have to find them again, which takes quadratic time on many similar manifests.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulab.fractions.migrate.edits import Edit, apply
from gpulab.fractions.migrate.findings import line_starts

_CONTEXT = 3
# Only a line feed ends a line for patch and git.
_LINE_FEED = re.compile("\n")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass
class _Change:
    """The lines from `first` up to `end`, and what takes their place."""

    first: int
    end: int
    lines: list[str]


def unified(name: str, text: str, edits: Sequence[Edit]) -> str:
    """The diff of `edits`, which are in order, in the form that `patch -p0` takes."""
    if not edits:
        return ""
    old = _LINE.findall(text)
    hunks: list[list[_Change]] = []
    for change in _changes(text, old, edits):
        if hunks and change.first - hunks[-1][-1].end <= 2 * _CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    label = f"{name}\t" if " " in name else name
    parts, shift = [f"--- {label}\n+++ {label}\n"], 0
    for hunk in hunks:
        first, end = max(hunk[0].first - _CONTEXT, 0), min(hunk[-1].end + _CONTEXT, len(old))
        growth = sum(len(change.lines) - (change.end - change.first) for change in hunk)
        size = end - first
        parts.append(f"@@ -{first + 1},{size} +{first + 1 + shift},{size + growth} @@\n")
        shift += growth
        for change in hunk:
            parts += _marked(" ", old[first : change.first])
            parts += _marked("-", old[change.first : change.end]) + _marked("+", change.lines)
            first = change.end
        parts += _marked(" ", old[first:end])
    return "".join(parts)


def _changes(text: str, old: list[str], edits: Sequence[Edit]) -> Iterator[_Change]:
    starts = line_starts(text, _LINE_FEED)[: len(old)]
    groups: list[tuple[_Change, list[Edit]]] = []
    for edit in edits:
        first, end = bisect_right(starts, edit.start) - 1, bisect_right(starts, edit.end)
        if not groups or first >= groups[-1][0].end:
            groups.append((_Change(first, end, []), []))
        groups[-1][0].end = end
        groups[-1][1].append(edit)
    for change, group in groups:
        stop = starts[change.end] if change.end < len(starts) else None
        lines = change.lines = _LINE.findall(apply(text, group, starts[change.first], stop))
        while lines and change.first < change.end and lines[-1] == old[change.end - 1]:
            lines.pop()
            change.end -= 1
        while lines and change.first < change.end and lines[0] == old[change.first]:
            del lines[0]
            change.first += 1
        yield change


def _marked(sign: str, lines: list[str]) -> list[str]:
    unended = "\n\\ No newline at end of file\n"
    return [sign + line + ("" if line.endswith("\n") else unended) for line in lines]
