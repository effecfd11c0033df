"""A job controller's work on Kueue's Workloads: making, starting and requeueing them."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import Ref, condition

#: On a pod whose room Kueue has counted already, through its Workload's topology assignment.
BY_TOPOLOGY = {"kueue.x-k8s.io/podset-unconstrained-topology": "true"}

PREEMPTED = "Preempted"


def pod_specs(workload: Obj, flavors: Mapping[str, Obj]) -> Iterator[Obj]:
    """The spec of each pod, held to the flavors and the nodes that it was admitted for."""
    (pod_set,) = workload["spec"]["podSets"]
    (assigned,) = workload["status"]["admission"]["podSetAssignments"]
    spec = pod_set["template"]["spec"]
    selector, tolerations = dict[str, str](), list(spec.get("tolerations", ()))
    for flavor in dict.fromkeys(assigned.get("flavors", {}).values()):
        selector |= flavors[flavor].get("nodeLabels", {})
        tolerations += flavors[flavor].get("tolerations", ())
    topology = assigned.get("topologyAssignment")
    for domain in _domains(topology) if topology else [{}] * pod_set["count"]:
        yield {"nodeSelector": selector | domain, "tolerations": tolerations}


def has_topology(workload: Obj) -> bool:
    return "topologyAssignment" in workload["status"]["admission"]["podSetAssignments"][0]


def _domains(topology: Obj) -> Iterator[Obj]:
    """The node labels for each pod. Kueue leaves out what a slice's domains have in common."""
    for part in topology["slices"]:
        counts = part["podCounts"]
        for index in range(part["domainCount"]):
            values = (_value(level, index) for level in part["valuesPerLevel"])
            pods = counts["universal"] if "universal" in counts else counts["individual"][index]
            yield from [dict(zip(topology["levels"], values, strict=True))] * pods


def _value(level: Obj, index: int) -> str:
    if "universal" in level:
        return str(level["universal"])
    parts = level["individual"]
    return f"{parts.get('prefix', '')}{parts['roots'][index]}{parts.get('suffix', '')}"


def release_quota(kube: Kube, workload: Obj, now: float, *, requeue: bool) -> Obj:
    """Give up an evicted Workload's quota, now that its pods are gone.

    After any eviction but a preemption, it is for Kueue to say when the Workload may wait again.
    """
    reason = condition(workload, "Evicted")["reason"]
    conditions = {
        "QuotaReserved": _condition(False, "Pending", now),
        "Admitted": _condition(False, "NoReservation", now),
        "Requeued": _condition(requeue and reason == PREEMPTED, reason, now),
        "PodsReady": _condition(False, "WaitForStart", now),
    }
    return _edit(kube, workload, conditions, admission=None)


def requeue(kube: Kube, workload: Obj, now: float) -> Obj:
    return _edit(kube, workload, {"Requeued": _condition(True, PREEMPTED, now)})


def report_ready(kube: Kube, workload: Obj, now: float, admitted: float | None) -> Obj:
    """Say that a Workload's pods run. With `admitted`, also give its admission that second."""
    changes = {"PodsReady": _condition(True, "Started", now)}
    if admitted is not None:
        changes["QuotaReserved"] = {"lastTransitionTime": _written(admitted)}
    return _edit(kube, workload, changes)


def _condition(holds: bool, reason: str, now: float) -> Obj:
    since = _written(now)
    return {"status": str(holds), "reason": reason, "message": "", "lastTransitionTime": since}


def _written(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _edit(kube: Kube, workload: Obj, changes: Mapping[str, Obj], **fields: object) -> Obj:
    """A patch replaces all the conditions, so it is made again if Kueue wrote one meanwhile."""
    ref = Ref.of(workload)
    while True:
        conditions = {found["type"]: found for found in workload["status"]["conditions"]}
        for name, change in changes.items():
            conditions[name] = conditions.get(name, {"type": name}) | change
        unchanged = {"resourceVersion": workload["metadata"]["resourceVersion"]}
        status = {"conditions": list(conditions.values()), **fields}
        try:
            return kube.patch(ref, {"metadata": unchanged, "status": status}, "status")
        except ApiError as error:
            if error.code != 409:
                raise
        workload = kube.call("GET", kube.path(ref))
