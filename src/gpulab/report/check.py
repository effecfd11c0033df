"""What `gpulab check` found: for a terminal, as Markdown and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from gpulab.check.findings import CheckReport, Finding
from gpulab.components.rules import Severity
from gpulab.report.as_json import document
from gpulab.report.markdown import cell, code, table_row
from gpulab.support.text import counted, single_spaced

#: A terminal and Markdown show this many warnings of one rule. JSON has them all.
_MOST_WARNINGS = 3
#: A pull request's comment has room for this many rows.
_MOST_ROWS = 50


def place(finding: Finding) -> str:
    return ":".join(str(part) for part in (finding.file, finding.line) if part)


def lines(report: CheckReport) -> Iterator[str]:
    shown, more = _shown(report)
    for finding in shown:
        head = filter(None, (place(finding), finding.severity, finding.object))
        yield single_spaced(f"{': '.join(head)} [{finding.rule}]")
        yield f"  {single_spaced(finding.message)}"
        yield f"  fix: {single_spaced(finding.fix)}"
        yield ""
    yield from (*more, *map(single_spaced, _remarks(report)), _summary(report))


def markdown(report: CheckReport) -> str:
    shown, more = _shown(report)
    header = ("Severity", "Where", "Object", "What happens", "Fix", "Rule")
    rows = [
        table_row(
            (f.severity, code(place(f)), code(f.object), cell(f.message), cell(f.fix), f.rule)
        )
        for f in shown[:_MOST_ROWS]
    ]
    table = ["\n".join([table_row(header), table_row(["---"] * len(header)), *rows])] * bool(rows)
    more += [f"And {len(shown) - len(rows):,} more."] * (len(shown) > len(rows))
    return (
        "\n\n".join(
            [f"### gpulab check: {_summary(report)}", *table, *more, *map(cell, _remarks(report))]
        )
        + "\n"
    )


def check_json(report: CheckReport) -> str:
    return document(asdict(report))


def _shown(report: CheckReport) -> tuple[list[Finding], list[str]]:
    """The findings to show, and a sentence for each rule that has more."""
    seen, shown = Counter[str](), []
    for finding in report.findings:
        seen[finding.rule] += finding.severity is Severity.WARNING
        if seen[finding.rule] <= _MOST_WARNINGS:
            shown.append(finding)
    return shown, [
        f"{rule} has {counted(number - _MOST_WARNINGS, 'more warning')}, which --json lists."
        for rule, number in seen.items()
        if number > _MOST_WARNINGS
    ]


def _remarks(report: CheckReport) -> Iterator[str]:
    yield from (*report.notes, *report.tried)
    if report.tried:
        yield "These are the cases that were tried. They prove nothing about others."
    yield from (f"Cannot tell {doubt}." for doubt in report.undecided)


def _summary(report: CheckReport) -> str:
    errors, warnings = (counted(report.count(each), each) for each in Severity)
    checked = f"{counted(report.queues, 'queue')} on {counted(report.nodes, 'node')}"
    silenced = f"; {report.silenced:,} silenced" if report.silenced else ""
    return f"{errors} and {warnings} in {checked}{silenced}."
