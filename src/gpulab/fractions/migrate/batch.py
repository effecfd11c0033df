"""Runs `gpulab fractions migrate` over files and folders, or over a stream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from gpulab.errors import InputError
from gpulab.fractions.migrate.diffs import unified
from gpulab.fractions.migrate.edits import apply
from gpulab.fractions.migrate.findings import FileFinding, Level, TextResult
from gpulab.fractions.migrate.mentions import list_mentions
from gpulab.fractions.migrate.reading import ManifestReader
from gpulab.fractions.migrate.rewrite import mentions_fractions, migrate_text
from gpulab.fractions.migrate.rules import Form
from gpulab.fractions.migrate.sources import DecodedText, SourceFile, holds_objects
from gpulab.fractions.migrate.writing import Replacement, replace_all
from gpulab.text import counted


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
            diff = unified(str(source.path), content.text, result.edits)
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
