"""Whether the scheduler's absence is what stopped an object, and at which of its fields."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from gpulab.audit.exit_cost.outcomes import End, Outcome
from gpulab.audit.exit_cost.portable import CRON_JOB, POD_SPECS, REQUIRED_NODES, size, submitted
from gpulab.audit.exit_cost.sources import Keys
from gpulab.audit.exit_cost.surfaces import Scanned, Tie
from gpulab.audit.exit_cost.vendors import Feature, Vendor
from gpulab.kube.objects import JOB, Kind


class Failure(StrEnum):
    MISSING_CRD = "missing-crd"
    REFUSED_FIELD = "refused-field"
    MISSING_CLASS = "missing-priority-class"
    UNANSWERED = "unanswered-scheduler"
    HELD = "never-admitted"
    NO_NODE = "no-such-node"


@dataclass(frozen=True)
class Cause:
    failure: Failure
    line: int
    #: The field to take out, to see what happens next.
    keys: Keys


def causes(scanned: Scanned, seen: Outcome, vendor: Vendor) -> Iterator[Cause]:
    """None, if it would have ended like this with the scheduler too."""
    document, kind = scanned.document, Kind.of(scanned.document.body)
    pod_spec = POD_SPECS.get(kind, ())
    job: Keys = ("spec", "jobTemplate") if kind == CRON_JOB else ()

    def at(failure: Failure, *keys: str | int) -> Iterator[Cause]:
        tie = next((tie for tie in scanned.ties if tie.keys[: len(keys)] == keys), None)
        if tie:
            yield Cause(failure, tie.line, keys)

    if seen.end is End.REFUSED and "no PriorityClass with name" in seen.words:
        yield from at(Failure.MISSING_CLASS, *pod_spec, "priorityClassName")
    elif seen.end is End.REFUSED:
        for path in re.findall(r'unknown field "([^"]+)"', seen.words):
            keys = (*job, *(int(k) if k.isdecimal() else k for k in re.findall(r"[^.\[\]]+", path)))
            if keys[-1] in vendor.fields or any(tie.keys == keys for tie in scanned.ties):
                yield Cause(Failure.REFUSED_FIELD, document.line(*keys), keys)
    elif seen.end is End.UNANSWERED:
        yield from at(Failure.UNANSWERED, *pod_spec, "schedulerName")
    elif seen.end is End.UNMANAGED:
        yield from at(Failure.UNANSWERED, *job, "spec", "managedBy")
    elif seen.end is End.GATED:
        yield from at(Failure.HELD, *pod_spec, "schedulingGates")
    elif seen.end is End.SUSPENDED and vendor.admits_jobs and _queue(scanned):
        keys = (*job, "spec", "suspend")
        yield Cause(Failure.HELD, document.line(*keys), keys)
    elif seen.end is End.UNSCHEDULABLE:
        if "node affinity/selector" in seen.words:
            yield from at(Failure.NO_NODE, *pod_spec, "nodeSelector")
            yield from at(Failure.NO_NODE, *pod_spec, *REQUIRED_NODES)
        for tie in scanned.ties:
            if re.search(rf"Insufficient {re.escape(str(tie.keys[-1]))}[,.]", seen.words):
                yield Cause(Failure.NO_NODE, tie.line, tie.keys)


def asked(scanned: Scanned, vendor: Vendor) -> dict[Feature, Tie]:
    """The features that a workload asks of the scheduler, each with the first place that does."""
    found: dict[Feature, Tie] = {}
    for tie in scanned.ties:
        if tie.feature:
            found.setdefault(tie.feature, tie)
    workload = submitted(scanned.document.body)
    several = Kind.of(workload) == JOB and size(workload) > 1
    if vendor.admits_jobs and several and (queue := _queue(scanned)):
        found.setdefault(Feature.GANG, queue)
    return found


def _queue(scanned: Scanned) -> Tie | None:
    return next((tie for tie in scanned.ties if tie.feature is Feature.QUOTA), None)
