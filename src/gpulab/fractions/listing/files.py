"""Runs `gpulab fractions list` over files and folders, or over a stream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from gpulab.errors import InputError
from gpulab.fractions.listing.parsed import parsed_rows
from gpulab.fractions.listing.rows import FractionRow, Need
from gpulab.fractions.listing.unparsed import may_ask, searched_rows
from gpulab.fractions.migrate.findings import FileFinding
from gpulab.fractions.migrate.reading import ManifestReader
from gpulab.fractions.migrate.rules import Form
from gpulab.text import counted

_TOTALS = {
    Need.NOTHING: "to resubmit unchanged",
    Need.MIGRATE: "to migrate",
    Need.COPY: "to suspend and copy",
    Need.PERSON: "for a person",
    Need.UNKNOWN: "unknown",
}


@dataclass(frozen=True)
class Listing:
    files: int
    rows: list[tuple[Path, FractionRow]]
    #: The files and folders that were not searched.
    warnings: list[FileFinding]
    errors: list[InputError]

    @property
    def exit_code(self) -> int:
        if self.errors:
            return InputError.exit_code
        return 1 if any(row.needs is Need.PERSON for _, row in self.rows) else 0

    @property
    def messages(self) -> list[str]:
        """For standard error: what was not read, then a summary."""
        counts = Counter(row.needs for _, row in self.rows)
        totals = [f"{counts[need]:,} {words}" for need, words in _TOTALS.items() if counts[need]]
        if self.errors:
            totals.append(counted(len(self.errors), "error"))
        summary = f"{counted(self.files, 'file')} read: {', '.join(totals) or 'no fractions'}."
        return [*map(str, self.warnings), *(f"error: {error}" for error in self.errors), summary]


def list_fractions(paths: Sequence[str], form: Form | None, stdin: BinaryIO) -> Listing:
    """The requests in files and folders, or in `stdin` for `-`, judged as `migrate` would."""
    reader = ManifestReader(may_ask, partial(parsed_rows, form=form), searched_rows)
    rows = [(source.path, row) for source, _, found in reader.read(paths, stdin) for row in found]
    return Listing(reader.files, rows, reader.warnings, reader.errors)
