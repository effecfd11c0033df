"""Whether the scheduler's absence is what stopped an object, and what to do about it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gpulab.audit.exit_cost.pod_sets import (
    PodSet,
    TrialOutcome,
    TrialResult,
    needs_operator,
    pod_sets,
    run_keys,
)
from gpulab.audit.exit_cost.portable import REQUIRED_NODES
from gpulab.audit.exit_cost.references import Scanned, Surface, VendorReference
from gpulab.audit.exit_cost.sources import Keys
from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Document
from gpulab.kube.objects import CRON_JOB, JOB, Kind

FIX_FOR_LOSS = {
    Feature.QUOTA: "give the namespace a ResourceQuota, which refuses pods and lends nothing",
    Feature.GANG: "use another gang scheduler, or let the workload start with some of its pods",
    Feature.PRIORITY: "give the pods a PriorityClass of your own",
    Feature.TOPOLOGY: "place the pods with node affinity or pod affinity",
    Feature.FRACTION: "request a whole GPU, a time-sliced one or a MIG slice",
}
#: The other couplings do no harm, or have a failure or a loss of their own.
FOR_COUPLING = {
    Surface.RBAC: "remove the scheduler's roles, accounts and API groups from RBAC",
    Surface.METRIC: "rewrite the queries of the scheduler's metrics",
}


class Failure(StrEnum):
    MISSING_CRD = "missing-crd"
    REFUSED_FIELD = "refused-field"
    MISSING_CLASS = "missing-priority-class"
    UNANSWERED = "unanswered-scheduler"
    HELD = "never-admitted"
    NO_NODE = "no-such-node"


@dataclass(frozen=True)
class Blocker:
    failure: Failure
    line: int
    #: The field to take out, to see what happens next.
    keys: Keys


def causes(
    scanned: Scanned, pod_set: PodSet | None, result: TrialResult, vendor: VendorNames
) -> Iterator[Blocker]:
    """Yields nothing if the object, or its pod set, would have ended so with the scheduler too."""
    document = scanned.document
    pod_spec, run = pod_set.spec_keys if pod_set else (), run_keys(document.body)
    job: Keys = ("spec", "jobTemplate") if Kind.of(document.body) == CRON_JOB else ()

    def at(failure: Failure, *keys: str | int) -> Iterator[Blocker]:
        if ref := next((ref for ref in scanned.references if ref.keys[: len(keys)] == keys), None):
            yield Blocker(failure, ref.line, keys)

    if result.end is TrialOutcome.REFUSED and "no PriorityClass with name" in result.message:
        yield from at(Failure.MISSING_CLASS, *pod_spec, "priorityClassName")
    elif result.end is TrialOutcome.REFUSED:
        for path in re.findall(r'unknown field "([^"]+)"', result.message):
            keys = (*job, *(int(k) if k.isdecimal() else k for k in re.findall(r"[^.\[\]]+", path)))
            if keys[-1] in vendor.fields or any(ref.keys == keys for ref in scanned.references):
                yield Blocker(Failure.REFUSED_FIELD, document.line(*keys), keys)
    elif result.end is TrialOutcome.UNANSWERED:
        yield from at(Failure.UNANSWERED, *pod_spec, "schedulerName")
    elif result.end is TrialOutcome.UNMANAGED:
        yield from at(Failure.UNANSWERED, *run, "managedBy")
    elif result.end is TrialOutcome.GATED:
        yield from at(Failure.HELD, *pod_spec, "schedulingGates")
    elif result.end is TrialOutcome.SUSPENDED and vendor.admits_jobs and _queue(scanned):
        keys = (*run, "suspend")
        yield Blocker(Failure.HELD, document.line(*keys), keys)
    elif result.end is TrialOutcome.UNSCHEDULABLE:
        if "node affinity/selector" in result.message:
            yield from at(Failure.NO_NODE, *pod_spec, "nodeSelector")
            yield from at(Failure.NO_NODE, *pod_spec, *REQUIRED_NODES)
        for ref in scanned.references:
            if re.search(rf"Insufficient {re.escape(str(ref.keys[-1]))}[,.]", result.message):
                yield Blocker(Failure.NO_NODE, ref.line, ref.keys)


def requested_features(scanned: Scanned, vendor: VendorNames) -> dict[Feature, VendorReference]:
    """The features that a workload asks of the scheduler, each with the first place that does."""
    found: dict[Feature, VendorReference] = {}
    for ref in scanned.references:
        if ref.feature:
            found.setdefault(ref.feature, ref)
    if queue := _queue(scanned):
        found[Feature.QUOTA] = queue
    body = scanned.document.body
    if sum(pod_set.count for pod_set in pod_sets(body)) > 1:
        job = Kind.of(body) in (JOB, CRON_JOB)
        if queue and (needs_operator(body) or (job and vendor.admits_jobs)):
            found.setdefault(Feature.GANG, queue)
        for ref in scanned.references:
            if needs_operator(body) and ref.keys[-1] == "schedulerName":
                found.setdefault(Feature.GANG, ref)
    return found


def _queue(scanned: Scanned) -> VendorReference | None:
    own = (ref for ref in scanned.references if ref.feature is Feature.QUOTA)
    return next(own, scanned.inherited)


def fix_for_failure(blocker: Blocker, document: Document) -> str:
    value: Any = document.body
    if blocker.failure is Failure.MISSING_CRD:
        return f"replace or drop each {value['kind']}"
    if blocker.failure is Failure.MISSING_CLASS:
        for key in blocker.keys:
            value = value[key]
        return f"create the PriorityClass {value}"
    if blocker.failure is Failure.NO_NODE:
        return "stop requiring the scheduler's node labels and resources"
    return f"remove {blocker.keys[-1]}"
