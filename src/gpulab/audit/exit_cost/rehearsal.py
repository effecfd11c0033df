"""Leaving, as a team would: run it, take out what stops it, and run it again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpulab.audit.exit_cost import ledger
from gpulab.audit.exit_cost.blame import Failure, asked, causes
from gpulab.audit.exit_cost.outcomes import End, Outcome
from gpulab.audit.exit_cost.portable import POD_SPECS, fresh, portable, without
from gpulab.audit.exit_cost.sources import kind_of
from gpulab.audit.exit_cost.surfaces import Scanned
from gpulab.audit.exit_cost.trials import Trials
from gpulab.audit.exit_cost.vendors import Vendor
from gpulab.audit.findings import Finding
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, name
from gpulab.model.documents import Obj

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
# The API server answers for a group alone too, with something other than its kinds.
_API_VERSION = re.compile(r"v1|[\w.-]+/v\w+")
#: So many workloads are seen through all their rounds before the next ones start.
_STRIDE = 32


@dataclass
class _Attempt:
    scanned: Scanned
    obj: Obj
    #: The fields that were taken out so far.
    removed: list[str] = field(default_factory=list)


def rehearse(
    kube: Kube, capacity: int, files: Sequence[Scanned], vendor: Vendor
) -> Iterator[Finding]:
    trials, serves = Trials(kube, capacity), cache(kube.serves)
    workloads = []
    for scanned in files:
        document = scanned.document
        if (kind := kind_of(document)) is None:
            continue
        if not _API_VERSION.fullmatch(kind.api_version) or not serves(kind):
            words = f"the cluster has no {kind.name} in {kind.api_version}"
            if vendor.owns(kind.group):
                yield ledger.failure(document, document.line("kind"), Failure.MISSING_CRD, words)
            else:
                yield ledger.not_tried(document, f"{words}, which is not this scheduler's")
        elif kind in POD_SPECS:
            workloads.append(scanned)
        elif scanned.ties or kind == _PRIORITY_CLASS:
            attempt = _Attempt(scanned, fresh(document.body))
            if objection := trials.offer(attempt.obj, keep=kind == _PRIORITY_CLASS):
                yield from _stopped(attempt, objection, vendor)
    classes = set(map(name, kube.items(_PRIORITY_CLASS)))
    # Should time run out, it is on those that never name the scheduler.
    workloads.sort(key=lambda each: not each.ties)
    for start in range(0, len(workloads), _STRIDE):
        chosen = workloads[start : start + _STRIDE]
        attempts = [_Attempt(each, portable(each, vendor, classes)) for each in chosen]
        yield from _rounds(trials, attempts, vendor)


def _rounds(trials: Trials, attempts: Sequence[_Attempt], vendor: Vendor) -> Iterator[Finding]:
    while attempts:
        tried = [each.obj for each in attempts]
        for attempt, seen in zip(attempts, trials.run(tried), strict=True):
            yield from (_ran if seen.end is End.RAN else _stopped)(attempt, seen, vendor)
        attempts = [each for each, obj in zip(attempts, tried, strict=True) if each.obj != obj]


def _stopped(attempt: _Attempt, seen: Outcome, vendor: Vendor) -> Iterator[Finding]:
    """Report what stopped it, and take that out."""
    document, before = attempt.scanned.document, attempt.obj
    for cause in causes(attempt.scanned, seen, vendor):
        if (mended := without(attempt.obj, cause.keys)) != attempt.obj:
            attempt.obj = mended
            attempt.removed.append(str(cause.keys[-1]))
            yield ledger.failure(document, cause.line, cause.failure, seen.words)
    if attempt.obj is before:
        yield ledger.not_tried(document, seen.words + _once(attempt))


def _ran(attempt: _Attempt, seen: Outcome, vendor: Vendor) -> Iterator[Finding]:
    document, words = attempt.scanned.document, seen.words + _once(attempt)
    lost = asked(attempt.scanned, vendor)
    for feature, tie in lost.items():
        yield ledger.loss(document, tie, feature, words, attempt.removed)
    if not lost:
        yield ledger.ran(document, words)


def _once(attempt: _Attempt) -> str:
    fields = ", ".join(dict.fromkeys(attempt.removed))
    return f" (with {fields} taken out)" if fields else ""
