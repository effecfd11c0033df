"""An audit's evidence, and a comparison of versions: for a terminal, and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby

from rich.text import Text

from gpulab.audit.compare import Comparison
from gpulab.audit.findings import Audit
from gpulab.report.as_json import document
from gpulab.report.gpu_map import columns


def evidence(audit: Audit) -> Iterator[Text | str]:
    """Each check with its rule, then a row for each finding: verdict, subject, what was seen."""
    versions = ", ".join(f"{name} {version}" for name, version in audit.versions.items())
    yield Text.assemble((f"{audit.audit} audit of {audit.scheduler}", "bold"), f" ({versions})")
    yield from audit.summary
    checks = list(dict.fromkeys(finding.check for finding in audit.findings))
    in_order = sorted(audit.findings, key=lambda finding: checks.index(finding.check))
    for (check, rule), findings in groupby(in_order, lambda finding: (finding.check, finding.rule)):
        rows: list[list[Text | str]] = [
            [
                " ",
                Text(each.verdict, "red" if each.bad else "bold"),
                each.subject or "",
                each.evidence,
            ]
            for each in findings
        ]
        yield Text.assemble("\n", (check, "bold"), f": {rule}")
        yield from columns(rows)


def audit_json(audit: Audit) -> str:
    return document(asdict(audit))


def table(comparison: Comparison) -> Iterator[Text | str]:
    head: list[Text | str] = [
        Text(each, "bold") for each in (comparison.component, *comparison.reports)
    ]
    rows: list[list[Text | str]] = [
        [row.scenario, *(each.status for each in row.results.values()), "differs" * row.differs]
        for row in comparison.rows
    ]
    yield from columns([head, *rows])
    for row in (row for row in comparison.rows if row.differs):
        for version, result in row.results.items():
            yield f"\n{row.scenario} on {version}: {result.status}, {result.message}".rstrip(", ")


def comparison_json(comparison: Comparison) -> str:
    rows = [asdict(row) | {"differs": row.differs} for row in comparison.rows]
    versions = list(comparison.reports)
    return document({"component": comparison.component, "versions": versions, "rows": rows})
