"""The findings of the exit-cost audit, and their counts by workload and by fix."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from gpulab.audit.exit_cost import causes
from gpulab.audit.exit_cost.causes import Blocker
from gpulab.audit.exit_cost.pod_sets import is_workload
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import kind_of, namespace_of, title
from gpulab.audit.findings import Finding
from gpulab.documents import Document
from gpulab.support.text import counted

#: The checks that judge a workload, the worst first.
_RESULTS = ("hard-failure", "silent-loss", "not-tried", "no-loss")

#: Each check, in the order of the report: the name of its count, and its rule.
_CHECKS = {
    "hard-failure": ("hard failures", "without the scheduler, it is refused or never starts"),
    "silent-loss": ("silent losses", "it ran, but nothing acts on what it asks of the scheduler"),
    "coupling": ("coupled surfaces", "a file refers to the scheduler"),
    "not-tried": ("not tried", "something else kept it from running, so its cost is unknown"),
    "no-loss": ("ran without loss", "it ran, and asks nothing of the scheduler"),
}
_BAD = ("hard-failure", "silent-loss")


@dataclass(frozen=True)
class WorkloadCost:
    file: str
    line: int
    object: str | None
    namespace: str | None
    #: The worst of its findings.
    check: str
    verdicts: Sequence[str]
    fixes: Sequence[str]


@dataclass(frozen=True)
class FixCost:
    fix: str
    verdicts: Sequence[str]
    objects: int
    #: Each `file:line` that needs it.
    places: Sequence[str]


def by_workload(findings: Sequence[Finding], documents: Sequence[Document]) -> list[WorkloadCost]:
    """A row for each workload that was judged, the worst first."""
    judged: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for found in findings:
        if found.check in _RESULTS:
            judged[_owner(found)].append(found)
    rows = []
    for document in (each for each in documents if kind_of(each) and is_workload(each.body)):
        file, named, namespace = str(document.path), title(document), namespace_of(document)
        own = judged.pop((file, named, namespace), None)
        if own:
            check = min((found.check for found in own), key=_RESULTS.index)
            verdicts = _distinct(found.verdict for found in own if found.check != "no-loss")
            fixes = _distinct(found.data["fix"] for found in own)
            line = document.line("kind")
            rows.append(WorkloadCost(file, line, named, namespace, check, verdicts, fixes))
    return sorted(rows, key=lambda row: _RESULTS.index(row.check))


def by_fix(findings: Sequence[Finding]) -> list[FixCost]:
    """The fix that most objects need comes first."""
    needing: dict[str, list[Finding]] = defaultdict(list)
    for found in findings:
        if found.data["fix"]:
            needing[str(found.data["fix"])].append(found)
    rows = [
        FixCost(
            fix,
            verdicts=_distinct(found.verdict for found in own),
            objects=len(set(map(_owner, own))),
            places=_distinct(found.subject for found in own),
        )
        for fix, own in needing.items()
    ]
    return sorted(rows, key=lambda row: -row.objects)


def rollup_lines(workloads: Sequence[WorkloadCost], fixes: Sequence[FixCost]) -> Iterator[str]:
    if fixes:
        yield "\nby fix"
    for fix in fixes:
        yield f"  {counted(fix.objects, 'object')} ({', '.join(fix.verdicts)}): {fix.fix}"
    if workloads:
        yield "\nby workload"
    for row in workloads:
        where = f" in {row.namespace}" if row.namespace else ""
        result = ", ".join(row.verdicts) or "ran without loss"
        yield f"  {row.object}{where} ({row.file}:{row.line}): {result}"


def _owner(found: Finding) -> tuple[object, ...]:
    return found.data["file"], found.data["object"], found.data["namespace"]


def _distinct(values: Iterable[object]) -> list[str]:
    return [str(value) for value in dict.fromkeys(values) if value]


def failure(document: Document, blocker: Blocker, message: str) -> Finding:
    fix = causes.fix_for_failure(blocker, document)
    return finding("hard-failure", blocker.failure, document, message, blocker.line, fix)


def couplings(scanned: Scanned) -> Iterator[Finding]:
    for ref in scanned.references:
        fix, text = causes.FOR_COUPLING.get(ref.surface), ref.text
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
            "by_workload": list(map(asdict, by_workload(findings, documents))),
            "by_fix": list(map(asdict, by_fix(findings))),
        },
    )


def summary(findings: Sequence[Finding], documents: Sequence[Document]) -> list[str]:
    lines = []
    for check, (name, _) in _CHECKS.items():
        counts = _verdicts(findings, check)
        parts = ", ".join(f"{verdict} {count}" for verdict, count in counts.most_common())
        detailed = parts and check in (*_BAD, "coupling")
        lines.append(f"{name}: {counts.total()}" + (f" ({parts})" if detailed else ""))
    workloads = by_workload(findings, documents)
    return [*lines, *rollup_lines(workloads, by_fix(findings))]


def _verdicts(findings: Sequence[Finding], check: str) -> Counter[str]:
    return Counter(found.verdict for found in findings if found.check == check)
