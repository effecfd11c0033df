"""One run of the command, over files and folders or over a stream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from gpulab.errors import InputError
from gpulab.fractions.migrate import sources
from gpulab.fractions.migrate.diffs import unified
from gpulab.fractions.migrate.findings import Level, TextResult
from gpulab.fractions.migrate.mentions import list_mentions
from gpulab.fractions.migrate.rewrite import Refused, concerns, migrate_text
from gpulab.fractions.migrate.rules import Form
from gpulab.fractions.migrate.sources import SourceFile, TooLarge
from gpulab.fractions.migrate.writing import Replacement, replace_all

_STDIN = Path("<stdin>")


@dataclass
class BatchReport:
    #: For standard output: the diff, or the filtered stream.
    output: bytearray = field(default_factory=bytearray)
    #: For standard error: the findings, then a summary.
    messages: list[str] = field(default_factory=list)
    exit_code: int = 0


@dataclass
class _Run:
    form: Form
    write: bool
    check: bool
    report: BatchReport = field(default_factory=BatchReport)
    outcomes: list[tuple[Path, TextResult]] = field(default_factory=list)
    replacements: list[Replacement] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    files: int = 0

    def stream(self, stdin: BinaryIO) -> None:
        content = sources.read(stdin, _STDIN)
        self.files, outcome = 1, TextResult(content.text)
        try:
            outcome = migrate_text(content.text, self.form)
        except Refused as error:  # it still passes through, since the pipe may hold the only copy
            self.errors.append(InputError(error.reason, _STDIN, error.line))
        self.outcomes.append((_STDIN, outcome))
        if not self.check:
            self.report.output += content.encode(outcome.text)

    def file(self, source: SourceFile) -> None:
        if source.outside and source.real.is_dir():
            self._warn(source, "not searched: it links to a folder outside; name it to search it")
            return
        try:
            content = sources.read_file(source.path)
            outcome = self._migrate(source, content.text)
        except Refused as error:
            self.errors.append(InputError(error.reason, source.path, error.line))
            return
        except InputError as error:
            if isinstance(error, TooLarge) and not (source.named or source.manifest):
                self._warn(source, f"not searched: it is larger than {sources.MAX_MIB} MiB")
            else:
                self.errors.append(error)
            return
        self.files += 1
        if outcome.findings:
            self.outcomes.append((source.path, outcome))
        if outcome.edits and self.write:
            old, new = content.encode(content.text), content.encode(outcome.text)
            self.replacements.append(Replacement(source, old, new))
            if source.path.stat().st_nlink > 1:
                self._warn(source, "it has other hard links, and writing parts it from them")
        if outcome.edits and not self.check:
            diff = unified(str(source.path), content.text, outcome.edits)
            self.report.output += diff.encode("utf-8", "surrogateescape")

    def _migrate(self, source: SourceFile, text: str) -> TextResult:
        if source.outside:
            return list_mentions(text, "is behind a link that leads outside; name the link itself")
        if not (source.named or source.manifest):
            return list_mentions(text, "is in a file that is not YAML or JSON; edit it by hand")
        if source.named and source.manifest:
            return migrate_text(text, self.form)
        # Any other file is parsed only if there is cause, and may be broken if it sets nothing.
        if not concerns(text, self.form):
            return TextResult(text)
        try:
            return migrate_text(text, self.form)
        except Refused as error:
            if error.over_limit:
                raise
            return TextResult(text)

    def _warn(self, source: SourceFile, message: str) -> None:
        self.report.messages.append(f"{source.path}: {Level.WARNING}: {message}")

    def finish(self, filtered: bool) -> BatchReport:
        report, written = self.report, self.write and not self.errors
        if written:
            replace_all(self.replacements)
        elif self.write:
            report.output.clear()
        counts: Counter[Level] = Counter()
        for path, outcome in self.outcomes:
            for finding in outcome.findings:
                counts[finding.level] += 1
                if finding.level is not Level.CHANGE or self.check:
                    line = finding.line_after if written else finding.line
                    report.messages.append(f"{path}:{line}: {finding.level}: {finding.message}")
        report.messages += (f"error: {error}" for error in self.errors)
        done = written or (filtered and not self.check)
        summary = (
            f"{_count(self.files, 'file')} read: {_count(counts[Level.CHANGE], 'limit')} "
            f"{'migrated' if done else 'to migrate'}, {counts[Level.PERSON]} for a person."
        )
        if self.write and self.errors:
            summary += " No file was written."
        elif counts[Level.CHANGE] and not done and not filtered:
            summary += " Apply with --write."
        report.messages.append(summary)
        if self.errors:
            report.exit_code = InputError.exit_code
        elif counts[Level.PERSON] or (self.check and counts[Level.CHANGE]):
            report.exit_code = 1
        return report


def migrate(
    paths: Sequence[str], form: Form, *, write: bool, check: bool, stdin: BinaryIO
) -> BatchReport:
    """Migrate files and folders, or `stdin` for `-`. Bad input anywhere stops every write."""
    if write and check:
        raise InputError("give --write or --check, not both")
    if "" in paths:  # an unset shell variable, which Path would read as this folder
        raise InputError("a path is empty; for this folder, give .")
    run, filtered = _Run(form, write=write, check=check), "-" in paths
    if not filtered:
        for source in sources.find([Path(path) for path in paths]):
            run.file(source)
    elif write or len(paths) > 1:
        raise InputError("- filters standard input, so it takes neither --write nor other paths")
    else:
        run.stream(stdin)
    return run.finish(filtered=filtered)


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
