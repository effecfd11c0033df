"""Run each manifest, remove the field that stops it, and run it again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpulab.audit.exit_cost import checks
from gpulab.audit.exit_cost.causes import Failure, asked, causes
from gpulab.audit.exit_cost.outcomes import End, TrialResult
from gpulab.audit.exit_cost.portable import POD_SPECS, fresh, portable, without
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import kind_of
from gpulab.audit.exit_cost.trials import Trials
from gpulab.audit.findings import Finding
from gpulab.components.markers import Markers
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, name

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
# The API server answers for a group alone too, with something other than its kinds.
_API_VERSION = re.compile(r"v1|[\w.-]+/v\w+")
#: This many workloads finish all their rounds before the next ones start.
_CHUNK = 32


@dataclass
class _Attempt:
    scanned: Scanned
    obj: Obj
    #: The fields that were taken out so far.
    removed: list[str] = field(default_factory=list)


def try_manifests(
    kube: Kube, capacity: int, files: Sequence[Scanned], markers: Markers
) -> Iterator[Finding]:
    trials, serves = Trials(kube, capacity), cache(kube.serves)
    workloads = []
    for scanned in files:
        document = scanned.document
        if (kind := kind_of(document)) is None:
            continue
        if not _API_VERSION.fullmatch(kind.api_version) or not serves(kind):
            message = f"the cluster has no {kind.name} in {kind.api_version}"
            if markers.owns(kind.group):
                yield checks.failure(document, Failure.MISSING_CRD, message, document.line("kind"))
            else:
                yield checks.not_tried(document, f"{message}, which is not this scheduler's")
        elif kind in POD_SPECS:
            workloads.append(scanned)
        elif scanned.references or kind == _PRIORITY_CLASS:
            attempt = _Attempt(scanned, fresh(document.body))
            if refusal := trials.try_create(attempt.obj, keep=kind == _PRIORITY_CLASS):
                yield from _stopped(attempt, refusal, markers)
    classes = set(map(name, kube.items(_PRIORITY_CLASS)))
    # Those that never name the scheduler go last, in case time runs out.
    workloads.sort(key=lambda scanned: not scanned.references)
    for start in range(0, len(workloads), _CHUNK):
        chosen = workloads[start : start + _CHUNK]
        attempts = [_Attempt(scanned, portable(scanned, markers, classes)) for scanned in chosen]
        yield from _rounds(trials, attempts, markers)


def _rounds(trials: Trials, attempts: Sequence[_Attempt], markers: Markers) -> Iterator[Finding]:
    while attempts:
        tried = [attempt.obj for attempt in attempts]
        for attempt, result in zip(attempts, trials.run(tried), strict=True):
            yield from (_ran if result.end is End.RAN else _stopped)(attempt, result, markers)
        pairs = zip(attempts, tried, strict=True)
        attempts = [attempt for attempt, before in pairs if attempt.obj != before]


def _stopped(attempt: _Attempt, result: TrialResult, markers: Markers) -> Iterator[Finding]:
    """Report what stopped it, and take that out."""
    document, before = attempt.scanned.document, attempt.obj
    for blocker in causes(attempt.scanned, result, markers):
        if (repaired := without(attempt.obj, blocker.keys)) != attempt.obj:
            attempt.obj = repaired
            attempt.removed.append(str(blocker.keys[-1]))
            yield checks.failure(document, blocker.failure, result.message, blocker.line)
    if attempt.obj is before:
        yield checks.not_tried(document, result.message + _removed_note(attempt))


def _ran(attempt: _Attempt, result: TrialResult, markers: Markers) -> Iterator[Finding]:
    document, message = attempt.scanned.document, result.message + _removed_note(attempt)
    lost = asked(attempt.scanned, markers)
    for feature, ref in lost.items():
        evidence, removed = f"{message}; nothing acts on {ref.text}", list(attempt.removed)
        yield checks.finding("silent-loss", feature, document, evidence, ref.line, removed=removed)
    if not lost:
        yield checks.finding("no-loss", "ran", document, message, document.line("kind"))


def _removed_note(attempt: _Attempt) -> str:
    fields = ", ".join(dict.fromkeys(attempt.removed))
    return f" (with {fields} taken out)" if fields else ""
