"""The same findings, by workload and by fix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpulab.audit.exit_cost.pod_sets import is_workload
from gpulab.audit.exit_cost.sources import kind_of, namespace_of, title
from gpulab.audit.findings import Finding
from gpulab.documents import Document
from gpulab.text import counted

#: The checks that judge a workload, the worst first.
_RESULTS = ("hard-failure", "silent-loss", "not-tried", "no-loss")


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


def lines(workloads: Sequence[WorkloadCost], fixes: Sequence[FixCost]) -> Iterator[str]:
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
