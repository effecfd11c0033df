"""The result of migrating a text, and its findings."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate
from pathlib import Path

from gpulab.fractions.migrate.edits import LINE_END, Edit, apply


class Level(StrEnum):
    CHANGE = "change"
    WARNING = "warning"
    PERSON = "needs a person"


class NeedsPerson(Exception):
    """A change cannot be made without guessing. The message gives the reason and the fix."""


@dataclass(frozen=True)
class Finding:
    """A change, warning or problem, located by its offset in the text."""

    at: int
    level: Level
    message: str
    #: The dotted path of the pod template that the finding is about, if any.
    template: str | None = None

    def __lt__(self, other: "Finding") -> bool:
        return (self.at, self.level, self.message) < (other.at, other.level, other.message)


@dataclass(frozen=True)
class LineFinding:
    """A finding located by its line, before and after the migration."""

    level: Level
    message: str
    line: int
    #: Where that line is in the migrated text.
    line_after: int


@dataclass(frozen=True)
class TextResult:
    text: str
    edits: Sequence[Edit] = ()
    findings: Sequence[LineFinding] = ()

    def at(self, level: Level) -> list[LineFinding]:
        return [finding for finding in self.findings if finding.level is level]


@dataclass(frozen=True)
class FileFinding:
    file: Path
    #: None for a finding about the whole file.
    line: int | None
    level: Level
    message: str

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.line else self.file
        return f"{where}: {self.level}: {self.message}"


def line_starts(text: str, line_end: re.Pattern[str] = LINE_END) -> list[int]:
    return [0, *(found.end() for found in line_end.finditer(text))]


def build_result(text: str, edits: Sequence[Edit], findings: Iterable[Finding]) -> TextResult:
    """Apply `edits`, which are in order, and give each finding its line numbers."""
    migrated = apply(text, edits)
    ordered = sorted(set(findings))
    if not ordered:
        return TextResult(migrated, edits)
    before, after = line_starts(text), line_starts(migrated)
    ends = [edit.end for edit in edits]
    shifts = [0, *accumulate(len(edit.text) - (edit.end - edit.start) for edit in edits)]
    located = []
    for finding in ordered:
        passed = bisect_right(ends, finding.at)
        at = min(finding.at, edits[passed].start) if passed < len(edits) else finding.at
        lines = bisect_right(before, finding.at), bisect_right(after, at + shifts[passed])
        located.append(LineFinding(finding.level, finding.message, *lines))
    return TextResult(migrated, edits, list(dict.fromkeys(located)))
