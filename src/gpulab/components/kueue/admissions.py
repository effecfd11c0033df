"""A job controller's work on Kueue's Workloads: making, starting and requeueing them."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import count

from gpulab.components.kueue.api import WORKLOAD
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import Ref, new, uid

#: On a pod whose room Kueue has counted already, through its Workload's topology assignment.
BY_TOPOLOGY = {"kueue.x-k8s.io/podset-unconstrained-topology": "true"}

_BATCH = 32
_POD_SET = {"name": "main", "template": {"spec": {"containers": [{"name": "x", "image": IMAGE}]}}}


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


def release_quota(kube: Kube, ref: Ref, *, requeue: bool) -> Obj:
    """Give up an evicted Workload's quota, now that its pods are gone."""
    conditions = {
        "QuotaReserved": _condition(False, "Pending"),
        "Admitted": _condition(False, "NoReservation"),
        "Requeued": _condition(requeue, "Preempted"),
    }
    return _edit(kube, ref, conditions, admission=None)


def requeue(kube: Kube, ref: Ref) -> Obj:
    return _edit(kube, ref, {"Requeued": _condition(True, "Preempted")})


def set_admission_time(kube: Kube, ref: Ref, number: int) -> Obj:
    """Give the `number`th admission a second of its own: Kueue evicts the latest first."""
    moment = datetime.fromtimestamp(number, UTC)
    return _edit(kube, ref, {"QuotaReserved": {"lastTransitionTime": _written(moment)}})


def _condition(holds: bool, reason: str) -> Obj:
    since = _written(datetime.now(UTC))
    message = "Preempted to accommodate another workload"
    return {"status": str(holds), "reason": reason, "message": message, "lastTransitionTime": since}


def _written(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _edit(kube: Kube, ref: Ref, changes: Mapping[str, Obj], **fields: object) -> Obj:
    """A patch replaces all the conditions, so it is made again if Kueue wrote one meanwhile."""
    while True:
        workload = kube.call("GET", kube.path(ref))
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


class PrecreatedWorkloads:
    """Workloads that are made before their jobs arrive, so that Kueue keeps the order of arrival.

    Kueue orders Workloads by the second of their creation, and then by UID, which is random. So
    they are made in batches, in no queue, and handed out in that very order.
    """

    def __init__(self, kube: Kube, wanted: Counter[str], *, distinct_seconds: bool) -> None:
        """`wanted` counts by namespace. With `distinct_seconds`, no two share a second."""
        self._kube, self._wanted = kube, wanted
        self._batch = 1 if distinct_seconds else _BATCH
        self._ready: defaultdict[str, list[Obj]] = defaultdict(list)
        self._numbers = count(1)
        self._last_second = 0.0

    def take(self, namespace: str) -> Ref:
        """A Workload that Kueue puts after all those taken before from this namespace."""
        if not (ready := self._ready[namespace]):
            time.sleep(max(0, self._last_second + 1 - time.time()))
            for _ in range(min(self._batch, self._wanted[namespace])):
                ref = Ref(WORKLOAD, f"workload-{next(self._numbers)}", namespace)
                ready.append(self._kube.create(new(ref, spec={"podSets": [_POD_SET]})))
            ready.sort(key=lambda workload: (_second(workload), uid(workload)), reverse=True)
            self._last_second = _second(ready[0])
        self._wanted[namespace] -= 1
        return Ref.of(ready.pop())


def _second(workload: Obj) -> float:
    return datetime.fromisoformat(workload["metadata"]["creationTimestamp"]).timestamp()
