"""From a capture to the objects of its copy, as an API server would have stored them."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from gpulab.capture.model import Capture, NotCopied
from gpulab.components.capture import editable_metadata
from gpulab.components.registry import COMPONENTS, schedulers
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.fake_node import HOST_LABEL
from gpulab.kube.fields import RESOURCE_QUOTA
from gpulab.kube.objects import (
    JOB,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    annotations_of,
    labels,
    name,
    namespace,
    owners,
    phase,
    pod_specs,
    uid,
)
from gpulab.kube.owners import NODE_BOUND, is_node_bound
from gpulab.observe.claims import CLAIM, VOLUME
from gpulab.observe.creation import NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR
from gpulab.observe.snapshot import Snapshot
from gpulab.plan import claims
from gpulab.plan.admission import Admission
from gpulab.plan.stand_ins import needs_stand_in, stand_in

#: Where a capture has no digest of an image, as one of version 1 does not.
IMAGE = "gpulab.invalid/captured:0"
#: A scheduler may compare a job's containers with those in its record of the job, and only the
#: job's get these defaults from the API server.
_CONTAINER = {
    "imagePullPolicy": "IfNotPresent",
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_JOB_UID = "batch.kubernetes.io/controller-uid"


@dataclass(frozen=True)
class Contents:
    """All that goes into a copy but its nodes, and how it differs from the capture."""

    objects: list[Obj]
    omissions: list[NotCopied]


def contents(capture: Capture, *, workloads: bool = True) -> Contents:
    """The objects, which `complete` must still see."""
    objects, omissions = (
        _deep_copies([o for o in capture.objects if Kind.of(o) != NODE]),
        list[NotCopied](),
    )
    hosts = {name(node) for node in capture.all(NODE) if HOST_LABEL in labels(node)}
    others = [pod for pod in capture.other_pods if dig(pod, "spec", "nodeName") not in hosts]
    objects += claims.drivers_of_host(objects)
    shared = {workload.namespace for workload in capture.workloads}
    objects += (_in_background(pod, namespace(pod) in shared) for pod in _deep_copies(others))
    if workloads:
        objects += _of_workloads(capture, Snapshot.of(objects), omissions)
    spaces = {Ref(NAMESPACE, space) for obj in objects if (space := namespace(obj))}
    for missing in sorted(spaces - set(map(Ref.of, objects)), key=str):
        objects.append(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": missing.name}}
        )
    return Contents(objects, omissions)


def _deep_copies(objects: Iterable[Obj]) -> list[Obj]:
    """Copies to edit. JSON is quicker than `deepcopy`, and leaves no part shared."""
    copies: list[Obj] = json.loads(json.dumps(list(objects)))
    return copies


def daemon_set_key(named: Obj, space: str | None) -> str:
    """By this, a copy's pod remembers its DaemonSet. `named` is a reference or metadata."""
    return f"{space or 'default'}/{named.get('name')}"


def _in_background(pod: Obj, is_among_workloads: bool) -> Obj:
    """A pod that only takes room. One that holds GPUs for others must keep its name and labels."""
    stays = is_node_bound(pod) and daemon_set_key(next(iter(owners(pod)), {}), namespace(pod))
    # Its claims know it by name and UID. And a scheduler may move no job off a failed node while
    # another pod of the job's namespace still runs there.
    if pod["spec"].keys() & {"volumes", "resourceClaims"} or (stays and is_among_workloads):
        if not gpus.requested(pod):
            pod["metadata"].pop("labels", None)
    elif not gpus.requested(pod):
        created = {"creationTimestamp": pod["metadata"].get("creationTimestamp")}
        called = f"{namespace(pod)}.{name(pod)}"[-253:].lstrip(".-")
        pod["metadata"] = created | {"name": called, "namespace": "kube-system"}
    if stays:
        editable_metadata(pod, "annotations")[NODE_BOUND] = stays
    return pod


def _of_workloads(capture: Capture, cluster: Snapshot, omissions: list[NotCopied]) -> Iterator[Obj]:
    homes = {component.namespace for component in COMPONENTS.values()}
    taken = {Ref.of(owner) for w in capture.workloads for owner in w.owners if "spec" in owner}
    seen: set[Ref] = set()
    for workload in capture.workloads:
        what = f"{workload.kind} {workload.key}"
        if workload.namespace in homes:
            omissions.append(NotCopied(what, "a lab keeps that namespace for a controller"))
        elif needs_stand_in(workload):
            parts = {key: _deep_copies(getattr(workload, key)) for key in ("pods", "records")}
            if made := stand_in(replace(workload, **parts), cluster, taken):  # type: ignore[arg-type]
                taken.add(Ref.of(made[0]))
                omissions.append(NotCopied(what, f"a {made[0]['kind']} stands in for it"))
                yield from made
            else:
                omissions.append(NotCopied(what, "the capture does not describe its pods"))
        else:
            yield from _deep_copies(obj for obj in workload.objects if Ref.of(obj) not in seen)
            seen.update(map(Ref.of, workload.objects))


def complete(objects: list[Obj], capture: Capture) -> set[str]:
    """Add what the controllers count on, and count times back from now as from the capture's.

    Returns the names of the schedulers that kube-scheduler stands in for.
    """
    now = datetime.now(UTC).replace(microsecond=0)
    later = _shifter(now - datetime.fromisoformat(capture.time or _text(now)))
    admission, replaced = Admission.of(capture), set[str]()
    lacks_volumes = capture.lacks(CLAIM, VOLUME)
    for obj in objects:
        if lacks_volumes:
            claims.drop_volumes(obj)
        _shift_times(obj, later)
        add_images(obj)
        replaced |= admission.edit(obj)
        metadata = obj["metadata"]
        metadata["creationTimestamp"] = metadata.get("creationTimestamp") or _text(now)
        metadata["generation"] = 1
    _identify(objects)
    cluster = Snapshot.of(objects)
    for found in cluster.all(NAMESPACE):
        found["spec"] = {"finalizers": ["kubernetes"]}
        if selector := annotations_of(found).get(OPENSHIFT_NODE_SELECTOR):
            found["metadata"]["annotations"].setdefault(NODE_SELECTOR, selector)
    for quota in cluster.all(RESOURCE_QUOTA):
        # With no status, the API server would ignore it. So it waits for the controller's count.
        quota["status"] = {"hard": quota["spec"].get("hard", {})}
    for pod in cluster.all(POD):
        _complete_pod(pod)
    for job in cluster.all(JOB):
        _complete_job(job, cluster.owned_by(job, POD))
    claims.complete(cluster)
    for own in schedulers().values():
        own.complete_restored_objects(cluster)
    return replaced


def _text(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _shifter(by: timedelta) -> Callable[[str], str]:
    @cache
    def later(time: str) -> str:
        try:
            return _text(datetime.fromisoformat(time) + by)
        except (ValueError, OverflowError):  # such as Go's zero time
            return time

    return later


def _shift_times(value: Any, later: Callable[[str], str]) -> None:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            if key != "spec":
                _shift_times(item, later)
        elif isinstance(item, str) and _TIME.fullmatch(item):
            value[key] = later(item)


def add_images(obj: Obj) -> None:
    """Give every container an image, unless it has a digest, and a pod's defaults."""
    kind = Kind.of(obj)
    is_replicated = kind.group == "apps"  # a queue's webhook refuses a change to their requests
    would_hold_quota = any(kind in own.kinds_held_by_requests for own in schedulers().values())
    gets_requests = not (is_replicated or would_hold_quota)
    for spec in pod_specs(obj.get("spec")):
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            container |= {"image": container.get("image", IMAGE)} | _CONTAINER
            # As a pod gets them. A scheduler that has just started may read only requests, and
            # take the nodes of a topology for empty.
            if gets_requests and (limits := dig(container, "resources", "limits")):
                asked = container["resources"]
                asked["requests"] = limits | asked.get("requests", {})


def _identify(objects: list[Obj]) -> None:
    """Give each object a UID, and drop its references to owners that are not among them."""
    uids = {}
    for obj in objects:
        key = str(Kind.of(obj)), namespace(obj), name(obj)
        made_up = str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(key)))
        uids[key] = obj["metadata"].setdefault("uid", made_up)
    for obj in objects:
        obj["metadata"]["ownerReferences"] = [
            owner | {"uid": uids[key]}
            for owner in owners(obj)
            if (key := (str(Kind.of(owner)), namespace(obj), owner["name"])) in uids
        ]


def _complete_pod(pod: Obj) -> None:
    """A running pod is Ready from the start. A waiting pod has yet to be refused in the copy."""
    started = dig(pod, "status", "startTime", default=pod["metadata"]["creationTimestamp"])
    claimed = dig(pod, "status", "resourceClaimStatuses")
    if phase(pod) == "Running":
        types = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        conditions = [{"type": t, "status": "True", "lastTransitionTime": started} for t in types]
        pod["status"] = {"phase": "Running", "startTime": started, "conditions": conditions}
    else:
        pod["status"] = {"phase": "Pending"}
    if claimed:
        pod["status"]["resourceClaimStatuses"] = claimed


def _complete_job(job: Obj, pods: list[Obj]) -> None:
    spec, status = job["spec"], job.setdefault("status", {})
    spec.pop("activeDeadlineSeconds", None)  # or it could end while the copy starts
    if "selector" not in spec:  # a stand-in
        spec |= {"manualSelector": True, "selector": {"matchLabels": {_JOB_UID: uid(job)}}}
        for obj in (spec["template"], *pods):
            editable_metadata(obj, "labels")[_JOB_UID] = uid(job)
        for pod in pods:
            pod["metadata"]["finalizers"] = ["batch.kubernetes.io/job-tracking"]
    status |= {"active": len(pods), "ready": sum(phase(pod) == "Running" for pod in pods)}
    if pods:
        status.setdefault("startTime", min(pod["metadata"]["creationTimestamp"] for pod in pods))
