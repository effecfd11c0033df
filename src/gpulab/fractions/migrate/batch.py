"""One run of `migrate`, over files and folders or over a stream, and its diff.

The diff is made from the edits. difflib would have to find them again, which takes quadratic time
on many similar manifests.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from gpulab.fractions.migrate.edits import Edit, apply
from gpulab.fractions.migrate.files import (
    DecodedText,
    ManifestReader,
    Replacement,
    SourceFile,
    holds_objects,
    replace_all,
)
from gpulab.fractions.migrate.findings import FileFinding, Level, TextResult, line_starts
from gpulab.fractions.migrate.rewrite import list_mentions, mentions_fractions, migrate_text
from gpulab.fractions.migrate.rules import Form
from gpulab.support.errors import InputError
from gpulab.support.text import counted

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


def unified_diff(name: str, text: str, edits: Sequence[Edit]) -> str:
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


@dataclass
class BatchReport:
    #: For standard output: the diff, or the filtered stream.
    output: bytearray = field(default_factory=bytearray)
    #: For standard error: the findings, then a summary.
    messages: list[str] = field(default_factory=list)
    exit_code: int = 0
    files: int = 0
    #: Whether the changes were made: in the files, or in the filtered stream.
    applied: bool = False
    findings: list[FileFinding] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)


@dataclass
class _BatchRun:
    reader: ManifestReader[TextResult]
    write: bool
    check: bool
    filtered: bool
    output: bytearray = field(default_factory=bytearray)
    results: list[tuple[Path, TextResult]] = field(default_factory=list)
    replacements: list[Replacement] = field(default_factory=list)

    def add(self, source: SourceFile, content: DecodedText, result: TextResult) -> None:
        if result.findings:
            self.results.append((source.path, result))
        if self.check:
            return
        if self.filtered:
            self.output += content.encode(apply(content.text, result.edits))
        elif result.edits:
            diff = unified_diff(str(source.path), content.text, result.edits)
            self.output += diff.encode("utf-8", "surrogateescape")
        if result.edits and self.write:
            old, new = content.encode(content.text), content.encode(result.text)
            self.replacements.append(Replacement(source, old, new))
            if source.path.stat().st_nlink > 1:
                self.reader.warn(source, "writing this file breaks its hard links")

    def finish(self) -> BatchReport:
        errors = self.reader.errors
        written = self.write and not errors
        if written:
            replace_all(self.replacements)
        elif self.write:
            self.output.clear()
        findings = self.reader.warnings + [
            FileFinding(
                path, found.line_after if written else found.line, found.level, found.message
            )
            for path, result in self.results
            for found in result.findings
        ]
        counts = Counter(finding.level for finding in findings)
        applied = written or (self.filtered and not self.check)
        messages = [
            str(found) for found in findings if found.level is not Level.CHANGE or self.check
        ]
        messages += (f"error: {error}" for error in errors)
        messages.append(self._summary(counts, applied))
        left = counts[Level.PERSON] or (self.check and counts[Level.CHANGE])
        exit_code = InputError.exit_code if errors else 1 if left else 0
        return BatchReport(
            self.output, messages, exit_code, self.reader.files, applied, findings, errors
        )

    def _summary(self, counts: Counter[Level], applied: bool) -> str:
        summary = (
            f"{counted(self.reader.files, 'file')} read: {counted(counts[Level.CHANGE], 'limit')} "
            f"{'migrated' if applied else 'to migrate'}, {counts[Level.PERSON]} for a person."
        )
        if self.write and self.reader.errors:
            return f"{summary} No file was written."
        if counts[Level.CHANGE] and not applied and not self.filtered:
            return f"{summary} Apply with --write."
        return summary


def migrate(
    paths: Sequence[str],
    form: Form | None,
    *,
    write: bool,
    check: bool,
    stdin: BinaryIO,
    report: Path | None = None,
) -> BatchReport:
    """Migrate files and folders, or `stdin` for `-`. Bad input anywhere stops every write.

    `report` is where the caller will write its report, which is therefore not searched.
    """
    if write and check:
        raise InputError("give --write or --check, not both")
    filtered = "-" in paths
    if filtered and (write or len(paths) > 1):
        raise InputError("- filters standard input, so it takes neither --write nor other paths")
    if report and holds_objects(report):  # as after `--json a.yaml b.yaml`
        message = "the report would overwrite this manifest; give --json another file"
        raise InputError(message, report)
    reader = ManifestReader(mentions_fractions, partial(migrate_text, form=form), list_mentions)
    run = _BatchRun(reader, write=write, check=check, filtered=filtered)
    for source, content, result in reader.read(paths, stdin, report):
        run.add(source, content, result)
    return run.finish()
