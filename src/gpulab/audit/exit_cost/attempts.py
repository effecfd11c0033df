"""Run each manifest, remove the field that stops it, and run it again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpulab.audit.exit_cost import checks, fixes
from gpulab.audit.exit_cost.causes import Blocker, Failure, causes, requested_features
from gpulab.audit.exit_cost.outcomes import TrialOutcome, TrialResult
from gpulab.audit.exit_cost.pod_sets import PodSet, how_tried, needs_operator, pod_sets
from gpulab.audit.exit_cost.portable import fresh, portable, without
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import kind_of
from gpulab.audit.exit_cost.trials import Trials
from gpulab.audit.findings import Finding
from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import name
from gpulab.kube.scheduling_fields import PRIORITY_CLASS
from gpulab.text import counted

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
    kube: Kube, capacity: int, files: Sequence[Scanned], vendor: VendorNames
) -> Iterator[Finding]:
    trials, serves = Trials(kube, capacity), cache(kube.serves)
    workloads = []
    for scanned in files:
        document = scanned.document
        if (kind := kind_of(document)) is None:
            continue
        if pod_sets(document.body):
            workloads.append(scanned)
        elif not _API_VERSION.fullmatch(kind.api_version) or not serves(kind):
            message = f"the cluster has no {kind.name} in {kind.api_version}"
            if vendor.owns(kind.group):
                missing = Blocker(Failure.MISSING_CRD, document.line("kind"), ("kind",))
                yield checks.failure(document, missing, message)
            elif needs_operator(document.body):
                yield checks.not_tried(document, f"{message}, and it has no pod template to try")
            else:
                yield checks.not_tried(document, f"{message}, which is not this scheduler's")
        elif scanned.references or kind == PRIORITY_CLASS:
            attempt = _Attempt(scanned, fresh(document.body))
            if refusal := trials.try_create(attempt.obj, keep=kind == PRIORITY_CLASS):
                yield from _failure_findings(attempt, [(None, refusal)], vendor)
    classes = set(map(name, kube.items(PRIORITY_CLASS)))
    # Those that never name the scheduler go last, in case time runs out.
    workloads.sort(key=lambda scanned: not (scanned.references or scanned.inherited))
    for start in range(0, len(workloads), _CHUNK):
        chosen = workloads[start : start + _CHUNK]
        attempts = [_Attempt(scanned, portable(scanned, vendor, classes)) for scanned in chosen]
        yield from _rounds(trials, attempts, vendor)


def _rounds(trials: Trials, attempts: Sequence[_Attempt], vendor: VendorNames) -> Iterator[Finding]:
    while attempts:
        tried = [attempt.obj for attempt in attempts]
        for attempt, results in zip(attempts, trials.run(tried), strict=True):
            yield from _findings(attempt, results, vendor)
        pairs = zip(attempts, tried, strict=True)
        attempts = [attempt for attempt, before in pairs if attempt.obj != before]


def _findings(
    attempt: _Attempt, results: Sequence[TrialResult], vendor: VendorNames
) -> Iterator[Finding]:
    ends = zip(pod_sets(attempt.obj), results, strict=True)
    stops = [(pod_set, result) for pod_set, result in ends if result.end is not TrialOutcome.RAN]
    # A pod set that only lacks room, beside one that ran, is a gang that started in part.
    if len(stops) < len(results) and all(result.no_room for _, result in stops):
        blocked = any(any(causes(attempt.scanned, *stop, vendor)) for stop in stops)
        stops = stops if blocked else []
    return (
        _failure_findings(attempt, stops, vendor)
        if stops
        else _loss_findings(attempt, results, vendor)
    )


def _failure_findings(
    attempt: _Attempt, stops: Sequence[tuple[PodSet | None, TrialResult]], vendor: VendorNames
) -> Iterator[Finding]:
    """Report what stopped it, and take that out."""
    document, before = attempt.scanned.document, attempt.obj
    for pod_set, result in stops:
        for blocker in causes(attempt.scanned, pod_set, result, vendor):
            if (repaired := without(attempt.obj, blocker.keys)) != attempt.obj:
                attempt.obj = repaired
                attempt.removed.append(str(blocker.keys[-1]))
                yield checks.failure(document, blocker, result.message + _stand_in_note(attempt))
    if attempt.obj is before:
        message = stops[0][1].message + _removed_note(attempt) + _stand_in_note(attempt)
        yield checks.not_tried(document, message)


def _loss_findings(
    attempt: _Attempt, results: Sequence[TrialResult], vendor: VendorNames
) -> Iterator[Finding]:
    scanned, note = attempt.scanned, _stand_in_note(attempt)
    ends = list(zip(pod_sets(attempt.obj), results, strict=True))
    wanted = sum(result.wanted or pod_set.count for pod_set, result in ends)
    message = f"{sum(result.running for result in results)} of {wanted} pods ran"
    message += _removed_note(attempt)
    lost = requested_features(scanned, vendor)
    for feature, ref in lost.items():
        evidence = f"{message}; nothing acts on {ref.text}"
        data: dict[str, object] = {"removed": list(attempt.removed)}
        if feature is Feature.FRACTION:
            data["without_gpu"] = bare = _without_gpu(scanned, ends)
            if bare:
                evidence += f", so {counted(bare, 'pod')} got no GPU at all"
        fix = fixes.FOR_LOSS[feature]
        yield checks.finding(
            "silent-loss", feature, scanned.document, evidence + note, ref.line, fix, **data
        )
    if not lost:
        if not scanned.namespace_seen:
            note += "; its Namespace, which may give it a queue, is not in the files"
        line = scanned.document.line("kind")
        yield checks.finding("no-loss", "ran", scanned.document, message + note, line)


def _without_gpu(scanned: Scanned, ends: Sequence[tuple[PodSet, TrialResult]]) -> int:
    """How many pods ran with no GPU. A role that asks for no fraction may never have had one."""
    fractions = [ref.keys for ref in scanned.references if ref.feature is Feature.FRACTION]
    asking = [
        result
        for pod_set, result in ends
        if len(ends) == 1 or any(keys[: len(pod_set.keys)] == pod_set.keys for keys in fractions)
    ]
    return sum(result.without_gpu for result in asking)


def _removed_note(attempt: _Attempt) -> str:
    fields = ", ".join(dict.fromkeys(attempt.removed))
    return f" (with {fields} taken out)" if fields else ""


def _stand_in_note(attempt: _Attempt) -> str:
    how = how_tried(attempt.obj)
    return f"; {how}" if how else ""
