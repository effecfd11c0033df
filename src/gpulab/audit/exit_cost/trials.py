"""Running each manifest in the lab, and again without each field that stops it."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from gpulab.audit.exit_cost import findings
from gpulab.audit.exit_cost.causes import FIX_FOR_LOSS, Blocker, Failure, causes, requested_features
from gpulab.audit.exit_cost.pod_sets import (
    PodSet,
    TrialOutcome,
    TrialResult,
    gpus,
    how_tried,
    needs_operator,
    outcome,
    pod_sets,
    submitted,
)
from gpulab.audit.exit_cost.portable import fresh, portable, without
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import kind_of
from gpulab.audit.findings import Finding
from gpulab.components.tenancy import plain_pod
from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube, ensure_default_service_account
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import (
    EVENT,
    NAMESPACE,
    POD,
    Kind,
    Ref,
    ended,
    name,
    namespace,
    new,
    phase,
)
from gpulab.support import timeouts
from gpulab.support.text import counted
from gpulab.support.waiting import wait_for

#: With the lab's start and end, and a last batch, this keeps an audit within two minutes.
_TIME_LIMIT = 2 * timeouts.EXPECT
_SETTLE_TIMEOUT = timeouts.EXPECT / 2
_OUT_OF_TIME = TrialResult(TrialOutcome.UNKNOWN, "the audit's time ran out; give it fewer files")

#: The index of a workload, and that of one of its pod sets.
_Key = tuple[int, int]

# The API server answers for a group alone too, with something other than its kinds.
_API_VERSION = re.compile(r"v1|[\w.-]+/v\w+")
#: This many workloads finish all their rounds before the next ones start.
_CHUNK = 32


class Trials:
    def __init__(self, kube: Kube, capacity: int) -> None:
        self._kube, self._capacity = kube, capacity
        self._numbers = count(1)
        self._deadline = time.monotonic() + _TIME_LIMIT

    def try_create(self, obj: Obj, keep: bool = False) -> TrialResult | None:
        """Create an object that is not a workload, and return the API server's refusal, if any.

        Unless `keep`, it is a dry run: a webhook or a quota of the user's would take effect.
        """
        if time.monotonic() > self._deadline:
            return _OUT_OF_TIME
        if self._kube.resource(Kind.of(obj)).namespaced:
            obj = _in_namespace(obj, "default")
        try:
            self._kube.create(obj, dry_run=not keep)
        except ApiError as error:
            return None if error.code == 409 else _refusal(error)
        return None

    def run(self, workloads: Sequence[Obj]) -> list[list[TrialResult]]:
        """Return each workload's results, by pod set. One that finds no room is rerun alone."""
        parts = [
            {(index, part): obj for part, obj in enumerate(submitted(workload))}
            for index, workload in enumerate(workloads)
        ]
        outcomes: dict[_Key, TrialResult] = {}
        for batch in self._batches(parts):
            outcomes |= self._run_batch({key: obj for own in batch for key, obj in own.items()})
            for own in batch:
                if len(batch) > 1 and any(outcomes[key].no_room for key in own):
                    outcomes |= self._run_batch(own)
        return [[outcomes[key] for key in own] for own in parts]

    def _batches(self, parts: Sequence[dict[_Key, Obj]]) -> Iterator[list[dict[_Key, Obj]]]:
        batch: list[dict[_Key, Obj]] = []
        used = 0
        for own in parts:
            needed = sum(map(gpus, own.values()))
            if batch and used + needed > self._capacity:
                yield batch
                batch, used = [], 0
            batch.append(own)
            used += needed
        if batch:
            yield batch

    def _run_batch(self, batch: Mapping[_Key, Obj]) -> dict[_Key, TrialResult]:
        if time.monotonic() > self._deadline:
            return dict.fromkeys(batch, _OUT_OF_TIME)
        outcomes, roots = {}, {}
        for key, workload in batch.items():
            placed = _in_namespace(workload, self._create_namespace())
            try:
                roots[key] = Ref.of(self._kube.create(placed))
            except ApiError as error:
                outcomes[key] = _refusal(error)
        if not roots:
            return outcomes
        self._wait_for_results(roots)
        # A pod counts as ignored only if the lab has since run a newer one.
        canary = self._run_canary()
        outcomes |= self._read_results(roots, last=True)
        self._remove([*roots.values(), canary])
        return outcomes

    def _create_namespace(self) -> str:
        name = f"trial-{next(self._numbers)}"
        self._kube.create(new(Ref(NAMESPACE, name)))
        ensure_default_service_account(self._kube, name)
        return name

    def _wait_for_results(self, roots: Mapping[_Key, Ref]) -> None:
        waiting, deadline = dict(roots), time.monotonic() + _SETTLE_TIMEOUT

        def busy() -> str | None:
            for key in self._read_results(waiting, last=False):
                del waiting[key]
            return (
                "their pods are still starting" if waiting and time.monotonic() < deadline else None
            )

        wait_for("the workloads", busy, _SETTLE_TIMEOUT + timeouts.REQUEST)

    def _read_results(self, roots: Mapping[_Key, Ref], last: bool) -> dict[_Key, TrialResult]:
        outcomes = {}
        for key, ref in roots.items():
            pods = self._kube.items(POD, ref.namespace)
            events = [] if pods else self._kube.items(EVENT, ref.namespace)
            if (root := self._kube.get(ref)) is None:
                outcomes[key] = TrialResult(TrialOutcome.UNKNOWN, "it was evicted", no_room=True)
            elif found := outcome(root, pods, events, last=last):
                outcomes[key] = found
        return outcomes

    def _run_canary(self) -> Ref:
        pod = _in_namespace(plain_pod("canary", 0), self._create_namespace())
        pod["spec"]["priorityClassName"] = "system-node-critical"  # it runs on full nodes too
        ref = Ref.of(self._kube.create(pod))

        def waits() -> str | None:
            found = phase(self._kube.get(ref) or {})
            return None if found == "Running" else f"it is {found}, so the lab runs nothing"

        wait_for("a plain pod", waits, timeouts.EXPECT)
        return ref

    def _remove(self, roots: Sequence[Ref]) -> None:
        for ref in roots:
            self._kube.delete(ref)
        namespaces = {ref.namespace for ref in roots}

        def held() -> str | None:
            pods = (pod for pod in self._kube.items(POD) if namespace(pod) in namespaces)
            return None if all(map(ended, pods)) else "they are still running"

        wait_for("the pods of a trial to go", held, timeouts.DELETE)


def _in_namespace(obj: Obj, where: str) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"namespace": where}}


def _refusal(error: ApiError) -> TrialResult:
    if error.code >= 500 or error.code in (401, 429):
        raise error
    return TrialResult(TrialOutcome.REFUSED, str(error))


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
                yield findings.failure(document, missing, message)
            elif needs_operator(document.body):
                yield findings.not_tried(document, f"{message}, and it has no pod template to try")
            else:
                yield findings.not_tried(document, f"{message}, which is not this scheduler's")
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
                yield findings.failure(document, blocker, result.message + _stand_in_note(attempt))
    if attempt.obj is before:
        message = stops[0][1].message + _removed_note(attempt) + _stand_in_note(attempt)
        yield findings.not_tried(document, message)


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
        fix = FIX_FOR_LOSS[feature]
        yield findings.finding(
            "silent-loss", feature, scanned.document, evidence + note, ref.line, fix, **data
        )
    if not lost:
        if not scanned.namespace_seen:
            note += "; its Namespace, which may give it a queue, is not in the files"
        line = scanned.document.line("kind")
        yield findings.finding("no-loss", "ran", scanned.document, message + note, line)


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
