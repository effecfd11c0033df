"""An audit's evidence, and a comparison of versions: for a terminal, and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from gpulab.audit.compare import Comparison
from gpulab.audit.findings import Audit
from gpulab.report.as_json import document
from gpulab.support.text import columns


def evidence(audit: Audit) -> Iterator[Text | str]:
    """Each check with its rule, then a row for each finding: verdict, subject, what was seen."""
    versions = ", ".join(f"{name} {version}" for name, version in audit.versions.items())
    yield Text.assemble((f"{audit.audit} audit of {audit.scheduler}", "bold"), f" ({versions})")
    yield from audit.summary
    sections: dict[tuple[str, str], list[list[Text | str]]] = {}
    for finding in audit.findings:
        verdict = Text(finding.verdict, "red" if finding.bad else "bold")
        row: list[Text | str] = [" ", verdict, finding.subject or "", finding.evidence]
        section = sections.setdefault((finding.check, finding.rule), [])
        section.append(row)
        if finding.saved:
            section.append([" ", "look", "", finding.saved])
    for (check, rule), rows in sections.items():
        yield Text.assemble("\n", (check, "bold"), f": {rule}")
        yield from columns(rows)


def audit_json(audit: Audit) -> str:
    return document(asdict(audit))


def table(comparison: Comparison) -> Iterator[Text | str]:
    rows: list[list[Text | str]] = [
        [Text(title, "bold") for title in (comparison.component, *comparison.reports)]
    ]
    for row in comparison.rows:
        statuses = (result.status for result in row.results.values())
        remark = "differs" if row.differs else ""
        rows.append([row.scenario, *statuses, remark if row.compared else "not compared"])
    yield from columns(rows)
    for row in (row for row in comparison.rows if row.differs or not row.compared):
        for version, result in row.results.items():
            yield f"\n{row.scenario} on {version}: {result.status}, {result.message}".rstrip(", ")


def comparison_json(comparison: Comparison) -> str:
    rows = [
        asdict(row) | {"differs": row.differs, "compared": row.compared} for row in comparison.rows
    ]
    versions = list(comparison.reports)
    return document({"component": comparison.component, "versions": versions, "rows": rows})
