"""Stand-ins for workloads whose operators a copy lacks, and states under the captured names.

A stand-in has its workload's pods, records and age. It is a Job if all its pods are alike.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gpulab.capture.claim_fields import CSI_DRIVER, CSI_NODE
from gpulab.capture.model import Capture, CapturedWorkload, NotCopied
from gpulab.components import CATALOG
from gpulab.components.capture import KEEPS_GROUPS_SINCE, PodRole, StandIn, editable_metadata
from gpulab.components.operators import JOB_SET, LEADER_WORKER_SET
from gpulab.components.registry import in_order, schedulers
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj
from gpulab.kube.client import connect
from gpulab.kube.objects import JOB, Kind, Ref, annotations_of, labels, name
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload
from gpulab.plan import claims
from gpulab.runner.idle import TIMEOUT, IdleState, wait_for_idle, wait_out_back_offs
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import fingerprint
from gpulab.support import timeouts
from gpulab.support.text import some
from gpulab.support.versions import at_least
from gpulab.targets import target_for

#: On a stand-in: the row of the object that was submitted, and then the name of the workload.
STANDS_FOR = "gpulab.dev/stands-for"
#: So that the names of its Jobs and pods fit in a label.
_LONGEST = 36
_JOB_SET_KEY = "jobset.sigs.k8s.io/"
#: What the scheduler and admission add to each pod.
_PER_POD = ("nodeName", "priority", "preemptionPolicy", "overhead", "hostname", "subdomain")
#: An evicted pod counts as a failure, and the operator's own limit is not known.
_RETRIES = 1_000_000


def needs_stand_in(workload: CapturedWorkload) -> bool:
    # The operator of a LeaderWorkerSet would replace pods that its own revision did not make.
    return workload.kind == LEADER_WORKER_SET or any("spec" not in o for o in workload.owners)


def regrouped(capture: Capture, spec: LabSpec) -> Iterator[NotCopied]:
    """The stand-ins whose pods the copy's scheduler puts in groups of its own making."""
    for called, since in KEEPS_GROUPS_SINCE.items():
        if called in spec.components and not at_least(spec.pin(called), since):
            for workload in filter(needs_stand_in, capture.workloads):
                if schedulers()[called].status_kind in map(Kind.of, workload.records):
                    why = f"before {since}, {called} regroups the pods of its stand-in"
                    yield NotCopied(f"the gang of {workload.kind} {workload.key}", why)


def stands_for(obj: Obj) -> tuple[Ref, str] | None:
    """The object and the workload whose place this one takes, if it is a stand-in."""
    if (text := annotations_of(obj).get(STANDS_FOR)) is None:
        return None
    *row, workload = json.loads(text)
    return Ref.from_row(row), workload


def stand_in(workload: CapturedWorkload, cluster: Snapshot, taken: Collection[Ref]) -> list[Obj]:
    """A stand-in's objects, the submitted one first; none if nothing describes the pods."""
    pods, records = list(workload.pods), workload.records
    statuses = [
        (scheduler, record)
        for scheduler in schedulers().values()
        for record in records
        if scheduler.can_capture and Kind.of(record) == scheduler.status_kind
    ]
    if not (roles := _roles(statuses, pods)):
        return []
    kind = JOB if len(roles) == 1 else JOB_SET
    called = workload.name
    if len(called) > _LONGEST or Ref(kind, called, workload.namespace) in taken:
        called = f"{called[: _LONGEST - 13].rstrip('.')}-{fingerprint(workload.root.row(), called)}"
    root = next(obj for obj in workload.objects if Ref.of(obj) == workload.root)
    origin = json.dumps([*workload.root.row(), workload.name])
    metadata = {
        "name": called,
        "namespace": workload.namespace,
        "creationTimestamp": workload.created,
        "labels": dict(labels(root)),
        "annotations": annotations_of(root) | {STANDS_FOR: origin},
    }
    made = StandIn(metadata, {}, roles, records)
    for scheduler, record in statuses:
        scheduler.adopt_stand_in(made, record, cluster)
    objects = [_job(metadata, made.spec, roles[0])] if kind == JOB else _job_set(made)
    for record in records:
        _set_owner(objects[0], record)
    return [*objects, *(pod for role in roles for pod in role.pods), *records]


def _roles(statuses: Sequence[tuple[Scheduler, Obj]], pods: Sequence[Obj]) -> list[PodRole]:
    for scheduler, record in statuses:
        if roles := scheduler.pod_roles(record, pods):
            return roles
    alike: dict[str, list[Obj]] = {}
    for pod in pods:
        # A scheduler's own labels and annotations put a pod in a group, or in a part of one.
        grouping = {k: v for k, v in (labels(pod) | annotations_of(pod)).items() if "group" in k}
        alike.setdefault(fingerprint(_template([pod])["spec"], grouping), []).append(pod)
    return [
        PodRole(f"role{n}", len(group), _template(group), group)
        for n, group in enumerate(alike.values(), 1)
    ]


def _template(pods: Sequence[Obj]) -> Obj:
    """All that these pods have in common."""
    metadata = {
        key: {k: v for k, v in read(pods[0]).items() if all(read(p).get(k) == v for p in pods)}
        for key, read in (("labels", labels), ("annotations", annotations_of))
    }
    spec = {key: value for key, value in pods[0]["spec"].items() if key not in _PER_POD}
    return {"metadata": metadata, "spec": deepcopy(spec)}


def _job(metadata: Obj, spec: Obj, role: PodRole) -> Obj:
    job = {"apiVersion": JOB.api_version, "kind": JOB.name, "metadata": metadata}
    for pod in role.pods:
        _set_owner(job, pod)
    return job | {"spec": spec | _job_spec(role)}


def _job_spec(role: PodRole) -> Obj:
    template = deepcopy(role.template)
    template["spec"]["restartPolicy"] = "Never"
    counts = {"parallelism": role.count, "completions": role.count, "backoffLimit": _RETRIES}
    return counts | {"completionMode": "NonIndexed", "template": template}


def _job_set(made: StandIn) -> list[Obj]:
    """With the defaults of its webhook, which would refuse to add them later."""
    spec = made.spec | {
        "network": {"enableDNSHostnames": False, "publishNotReadyAddresses": True},
        "startupPolicy": {"startupPolicyOrder": "AnyOrder"},
        "successPolicy": {"operator": "All"},
        "replicatedJobs": [
            {"name": role.name, "replicas": 1, "template": {"spec": _job_spec(role)}}
            for role in made.roles
        ],
    }
    head = {"apiVersion": JOB_SET.api_version, "kind": JOB_SET.name, "metadata": made.metadata}
    jobs = []
    for role in made.roles:
        metadata = {key: made.metadata[key] for key in ("namespace", "creationTimestamp")}
        job = _job(metadata | {"name": f"{name(head)}-{role.name}-0"}, made.spec, role)
        known_by = {
            "jobset-name": name(head),
            "replicatedjob-name": role.name,
            "replicatedjob-replicas": "1",
            "job-index": "0",
            "restart-attempt": "0",
            "job-restart-attempt": "0",
        }
        for entries in (editable_metadata(job, "labels"), editable_metadata(job, "annotations")):
            entries.update({_JOB_SET_KEY + key: value for key, value in known_by.items()})
        _set_owner(head, job)
        jobs.append(job)
    return [head | {"spec": spec}, *jobs]


def _set_owner(owner: Obj, obj: Obj) -> None:
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner)}
    obj["metadata"]["ownerReferences"] = [reference | {"controller": True}]


class WorkloadName(NamedTuple):
    namespace: str
    name: str
    kind: str

    @classmethod
    def of(cls, captured: CapturedWorkload) -> "WorkloadName":
        return cls(captured.namespace, captured.name, str(captured.kind))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Mismatch:
    workload: WorkloadName
    captured: State
    #: None if the copy does not have it.
    copy: State | None


@dataclass(frozen=True)
class Fidelity:
    workloads: int
    differ: tuple[Mismatch, ...]

    @property
    def doubts(self) -> list[str]:
        """The differences after which the copy's schedulers may decide otherwise."""
        found, runs = [], (State.RUNNING, State.PARTIAL)
        if idle := [str(m.workload) for m in self.differ if m.captured in runs]:
            found.append(f"the copy does not run what the cluster does: {some(idle)}")
        waited = (m for m in self.differ if m.captured is State.PENDING)
        if other := [str(m.workload) for m in waited if m.copy is None or m.copy in runs]:
            found.append(f"the copy lacks or runs what waits in the cluster: {some(other)}")
        return found


def watching(spec: LabSpec) -> Watcher:
    """While it waits, claims of a dynamic class get their volumes."""
    kube = connect(spec.kubeconfig)
    kinds = [*filter(kube.serves, CATALOG.watched), CSI_DRIVER, CSI_NODE]
    watcher = Watcher(kube, in_order(spec.components), target_for(spec), kinds)
    watcher.listeners.append(partial(claims.provision, kube))
    return watcher


def wait_for_idle_copy(
    watcher: Watcher, spec: LabSpec, first: IdleState | None = None
) -> IdleState:
    """A scheduler's refusal is not final while a claim is being bound or released.

    After the `first` such wait, a workload that is newly undecided gets time for its back-off.
    """
    installed = [own for own in schedulers().values() if own.name in spec.components]
    while True:
        watcher.start_idle_timeout(TIMEOUT)
        watcher.wait_for("a claim is not bound or released", claims.are_settled, timeouts.EXPECT)
        before = claims.bindings(watcher.snapshot())
        if first:
            idle = wait_out_back_offs(watcher, installed, first.undecided)
        else:
            idle = wait_for_idle(watcher, installed)
        if idle.loop or claims.bindings(idle.snapshot) == before:
            return idle


def workloads_in(cluster: Snapshot) -> dict[WorkloadName, Workload]:
    found = {}
    for workload in CATALOG.user_workloads(cluster):
        root = workload.root
        submitted = cluster.get(root.kind, root.name, root.namespace)
        root, name = (submitted and stands_for(submitted)) or (root, workload.name)
        found[WorkloadName(root.namespace or "", name, str(root.kind))] = workload
    return found


def fidelity(capture: Capture, copied: Mapping[WorkloadName, Workload]) -> Fidelity:
    differ = []
    for captured in capture.workloads:
        name = WorkloadName.of(captured)
        if (state := copied[name].state if name in copied else None) is not captured.state:
            differ.append(Mismatch(name, captured.state, state))
    return Fidelity(len(capture.workloads), tuple(differ))
