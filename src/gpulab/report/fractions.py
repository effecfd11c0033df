"""What `fractions list` and `fractions migrate` found, for a person and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from gpulab.fractions.listing import FractionRow, Listing, Need
from gpulab.fractions.migrate import BatchReport, Level
from gpulab.fractions.migrate.findings import FileFinding
from gpulab.report.as_json import document
from gpulab.support.text import one_line

_LABELS = {
    Need.NOTHING: "needs no change",
    Need.MIGRATE: "needs migrating",
    Need.COPY: "needs a copy",
    Need.PERSON: "needs a person",
    Need.UNKNOWN: "unknown",
}
_LEVELS = {Level.CHANGE: "change", Level.WARNING: "warning", Level.PERSON: "person"}


def listing_text(listing: Listing) -> str:
    lines = (line for path, row in listing.rows for line in _lines(path, row))
    return "".join(f"{one_line(line)}\n" for line in lines)


def _lines(path: Path, row: FractionRow) -> Iterator[str]:
    name = "/".join(filter(None, (row.namespace, row.name)))
    subject = " ".join(filter(None, (row.kind, name, row.part and f"({row.part})")))
    asks = ", ".join(f"{key}={value}" if value else key for key, value in row.asks.items())
    yield ": ".join(filter(None, (f"{path}:{row.line}", subject, asks)))
    yield from (f"  {_LABELS[row.needs]}: {detail}" for detail in row.details)
    yield from (f"  warning: {warning}" for warning in row.warnings)


def listing_json(listing: Listing) -> str:
    return document(
        {
            "files": listing.files,
            "fractions": [{"file": str(path), **asdict(row)} for path, row in listing.rows],
            "findings": list(map(_finding, listing.warnings)),
            "errors": list(map(str, listing.errors)),
        }
    )


def migration_json(report: BatchReport) -> str:
    return document(
        {
            "files": report.files,
            "applied": report.applied,
            "findings": list(map(_finding, report.findings)),
            "errors": list(map(str, report.errors)),
        }
    )


def _finding(finding: FileFinding) -> dict[str, object]:
    return {
        "file": str(finding.file),
        "line": finding.line,
        "level": _LEVELS[finding.level],
        "message": finding.message,
    }
