"""The findings of this audit, and their counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gpulab.audit.exit_cost import fixes, rollups
from gpulab.audit.exit_cost.causes import Blocker
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import kind_of, namespace_of, title
from gpulab.audit.findings import Finding
from gpulab.documents import Document

#: Each check, in the order of the report: the name of its count, and its rule.
_CHECKS = {
    "hard-failure": ("hard failures", "without the scheduler, it is refused or never starts"),
    "silent-loss": ("silent losses", "it ran, but nothing acts on what it asks of the scheduler"),
    "coupling": ("coupled surfaces", "a file refers to the scheduler"),
    "not-tried": ("not tried", "something else kept it from running, so its cost is unknown"),
    "no-loss": ("ran without loss", "it ran, and asks nothing of the scheduler"),
}
_BAD = ("hard-failure", "silent-loss")


def failure(document: Document, blocker: Blocker, message: str) -> Finding:
    fix = fixes.for_failure(blocker, document)
    return finding("hard-failure", blocker.failure, document, message, blocker.line, fix)


def couplings(scanned: Scanned) -> Iterator[Finding]:
    for ref in scanned.references:
        fix, text = fixes.FOR_COUPLING.get(ref.surface), ref.text
        yield finding("coupling", ref.surface, scanned.document, text, ref.line, fix, text=text)


def not_tried(document: Document, message: str) -> Finding:
    return finding("not-tried", "not-tried", document, message, document.line("kind"))


def finding(
    check: str,
    verdict: str,
    document: Document,
    message: str,
    line: int,
    fix: str | None = None,
    **more: object,
) -> Finding:
    named = title(document)
    place = {"file": str(document.path), "line": line, "namespace": namespace_of(document)}
    return Finding(
        check=check,
        rule=_CHECKS[check][1],
        evidence=f"{named}: {message}" if named else message,
        verdict=str(verdict),
        subject=f"{document.path}:{line}",
        bad=check in _BAD,
        data={**place, "object": named, "fix": fix, **more},
    )


def position(found: Finding) -> tuple[object, ...]:
    return list(_CHECKS).index(found.check), found.data["file"], found.data["line"]


def total(findings: Sequence[Finding], documents: Sequence[Document]) -> Finding:
    """Every count and both roll-ups, for a program to read."""
    files = len({document.path for document in documents})
    objects = sum(kind_of(document) is not None for document in documents)
    counts = {check: dict(_verdicts(findings, check)) for check in _CHECKS}
    totals = {name.replace(" ", "_"): sum(counts[c].values()) for c, (name, _) in _CHECKS.items()}
    return Finding(
        check="total",
        rule="counts of findings, which are no estimate of effort",
        evidence=", ".join(f"{name.replace('_', ' ')} {count}" for name, count in totals.items()),
        verdict="counted",
        subject=f"files {files}, objects {objects}",
        data={
            "files": files,
            "objects": objects,
            **totals,
            "verdicts": counts,
            "by_workload": list(map(asdict, rollups.by_workload(findings, documents))),
            "by_fix": list(map(asdict, rollups.by_fix(findings))),
        },
    )


def summary(findings: Sequence[Finding], documents: Sequence[Document]) -> list[str]:
    lines = []
    for check, (name, _) in _CHECKS.items():
        counts = _verdicts(findings, check)
        parts = ", ".join(f"{verdict} {count}" for verdict, count in counts.most_common())
        detailed = parts and check in (*_BAD, "coupling")
        lines.append(f"{name}: {counts.total()}" + (f" ({parts})" if detailed else ""))
    workloads = rollups.by_workload(findings, documents)
    return [*lines, *rollups.lines(workloads, rollups.by_fix(findings))]


def _verdicts(findings: Sequence[Finding], check: str) -> Counter[str]:
    return Counter(found.verdict for found in findings if found.check == check)
