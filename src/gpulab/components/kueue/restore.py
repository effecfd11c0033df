"""How a copy of a cluster gets back the workloads of Kueue."""

import re
from collections.abc import Hashable, Sequence
from copy import deepcopy

from gpulab.components.kueue.api import CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE_LABEL, WORKLOAD
from gpulab.components.restore import PodRole, Restoring, StandIn, events_about, marks
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import requests
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, condition, is_true, labels, name, namespace, owners, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import nest

_PREFIX = "kueue.x-k8s.io/"
_FLAVOR = Kind(WORKLOAD.api_version, "ResourceFlavor")
_CHECK = Kind(WORKLOAD.api_version, "AdmissionCheck")
_POD_SET = f"{_PREFIX}podset"
#: The labels and annotations by which Kueue manages pods themselves, as opposed to their job.
_OF_PODS = re.compile(f"{_PREFIX}(managed|queue-name|role-hash|prebuilt-.*|pod-.*|is-group-.*)")
#: Kueue takes an admission back with a server-side apply, which removes only what it owns.
_ADMISSION_OWNER = {
    "manager": "kueue-admission",
    "operation": "Apply",
    "subresource": "status",
    "apiVersion": WORKLOAD.api_version,
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:status": {"f:admission": {}, "f:requeueState": {}}},
}
_STAND_INS = ("batch/job", "jobset.x-k8s.io/jobset")


def _roles(workload: Obj, pods: Sequence[Obj]) -> list[PodRole]:
    """Its pod sets. Until it is admitted, a job has no pods."""
    roles = [
        PodRole(pod_set["name"], pod_set["count"], deepcopy(pod_set["template"]), [])
        for pod_set in workload["spec"]["podSets"]
    ]
    for pod in pods if is_true(workload, "Admitted") else ():
        ranked = (
            (role.name == labels(pod).get(_POD_SET), requests(role.template) == requests(pod), -n)
            for n, role in enumerate(roles)
            if len(role.pods) < role.count
        )
        if best := max(ranked, default=None):
            roles[-best[-1]].pods.append(pod)
    return roles


def _adopt(stand_in: StandIn, workload: Obj, cluster: Snapshot) -> None:
    members = [obj for role in stand_in.roles for obj in (role.template, *role.pods)]
    for obj in (workload, *members):
        for entries in (marks(obj, "labels"), marks(obj, "annotations")):
            for key in list(filter(_OF_PODS.fullmatch, entries)):
                del entries[key]
    for obj in members:
        obj.get("metadata", {}).pop("finalizers", None)
    for role in stand_in.roles:
        role.template["spec"].pop("schedulingGates", None)
    stand_in.metadata["labels"][QUEUE_LABEL] = workload["spec"].get("queueName", "")
    stand_in.spec["suspend"] = not is_true(workload, "Admitted")
    if is_true(workload, "Admitted"):
        assignments = workload["status"]["admission"]["podSetAssignments"]
        for role, assignment in zip(stand_in.roles, assignments, strict=False):
            _assign(role, assignment, workload, cluster)


def _assign(role: PodRole, assignment: Obj, workload: Obj, cluster: Snapshot) -> None:
    """Change a template as Kueue does on admission, so that a new pod goes where it may."""
    spec = role.template["spec"]
    for flavor in sorted(set(assignment.get("flavors", {}).values())):
        given = dig(cluster.get(_FLAVOR, flavor), "spec", default={})
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | given.get("nodeLabels", {})
        spec["tolerations"] = spec.get("tolerations", []) + given.get("tolerations", [])
    if "topologyAssignment" in assignment:
        spec["schedulingGates"] = [{"name": f"{_PREFIX}topology"}]
        marks(role.template, "labels")[_POD_SET] = role.name
        marks(role.template, "annotations")[f"{_PREFIX}workload"] = name(workload)


def _complete(cluster: Snapshot) -> None:
    for workload in cluster.all(WORKLOAD):
        if len(owners(workload)) == 1:
            marks(workload, "labels")[f"{_PREFIX}job-uid"] = owners(workload)[0]["uid"]
        workload["metadata"]["managedFields"] = [_ADMISSION_OWNER]
        status = workload.setdefault("status", {})
        # A refusal must come from the copy's own scheduler.
        status["conditions"] = [
            {"message": "", **found}
            for found in status.get("conditions", [])
            if found["type"] != "QuotaReserved" or found["status"] == "True"
        ]
        for check in status.get("admissionChecks", []):
            check.setdefault("message", "")
            check.setdefault("lastTransitionTime", workload["metadata"]["creationTimestamp"])
    for check in cluster.all(_CHECK):  # its controller is not here to say so
        active = {"type": "Active", "status": "True", "reason": "Active", "message": ""}
        since = {"lastTransitionTime": check["metadata"]["creationTimestamp"]}
        check["status"] = {"conditions": [since | active | condition(check, "Active")]}


def _created_last(cluster: Snapshot) -> list[Obj]:
    """The LocalQueues in which workloads wait, that of the first in line first.

    Kueue admits while it is still reading ClusterQueues, and so could give out quota that an
    unread one has borrowed. A queue with a reservation that awaits its checks cannot come late:
    Kueue would cancel that.
    """
    queues, reserved = {}, set()
    for workload in sorted(cluster.all(WORKLOAD), key=lambda each: (*_place(each), uid(each))):
        queue = cluster.get(LOCAL_QUEUE, workload["spec"].get("queueName"), namespace(workload))
        if queue and not is_true(workload, "Admitted"):
            queues[uid(queue)] = queue
            if is_true(workload, "QuotaReserved"):
                reserved.add(uid(queue))
    return [queue for key, queue in queues.items() if key not in reserved]


def _still_reading(kube: Kube) -> str | None:
    unread = (queue for queue in kube.items(CLUSTER_QUEUE) if not condition(queue, "Active"))
    return next((f"it has not read the ClusterQueue {name(queue)}" for queue in unread), None)


def _place(workload: Obj) -> tuple[int, str]:
    return -workload["spec"].get("priority", 0), workload["metadata"]["creationTimestamp"]


def _rank(workload: Obj, runs: bool) -> Hashable:
    """It admits the oldest first and evicts the last admitted first, across a whole cohort."""
    priority, created = _place(workload)
    return priority, condition(workload, "QuotaReserved").get(
        "lastTransitionTime"
    ) if runs else created


def _evictors(uids: frozenset[str], cluster: Snapshot) -> list[str]:
    """From events, since a Workload's condition is rewritten when it is admitted again."""
    events = events_about(uids, cluster)
    said = " ".join(event["message"] for event in events if event.get("reason") == "Preempted")
    return re.findall(r"accommodate a workload \(UID: ([\w-]+)", said)


def _values(configuration: Obj) -> Obj:
    listed = dig(configuration, "integrations", "frameworks")
    if listed is None or set(_STAND_INS) <= set(listed):
        return {}
    key = "managerConfig.controllerManagerConfigYaml.integrations.frameworks"
    return nest(key, list(dict.fromkeys([*listed, *_STAND_INS])))


RESTORING = Restoring(
    oldest="v0.15.0",  # the first to serve v1beta2
    record=WORKLOAD,
    roles=_roles,
    adopt=_adopt,
    complete=_complete,
    rank=_rank,
    evictors=_evictors,
    values=_values,
    created_last=_created_last,
    still_reading=_still_reading,
)
