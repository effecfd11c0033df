"""The kinds of workload: which pods belong to each, and how many it wants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpulab.kube.objects import (
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    Kind,
    ended,
    is_true,
    labels,
    name,
    namespace,
    owners,
    uid,
)
from gpulab.model.documents import Obj, dig
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.terms import Gang


@dataclass(frozen=True)
class WorkloadKind:
    kind: Kind
    #: The name of the object of this kind that a pod belongs to, if any.
    parent: Callable[[Obj], str | None]
    #: The gangs that one such object and its pods make up.
    gangs: Callable[[Obj, Sequence[Obj]], list[Gang]]
    #: The kinds that stand between it and its pods.
    between: tuple[Kind, ...] = ()
    #: It ends when its pods succeed, as a job does and a service does not.
    completes: bool = True


def _owner(kind: Kind) -> Callable[[Obj], str | None]:
    def parent(pod: Obj) -> str | None:
        return next((owner["name"] for owner in owners(pod) if Kind.of(owner) == kind), None)

    return parent


def _job(job: Obj, pods: Sequence[Obj]) -> list[Gang]:
    size = job["spec"].get("parallelism", 1)
    if (completions := job["spec"].get("completions")) is not None:
        size = min(size, completions - dig(job, "status", "succeeded", default=0))
    finished = is_true(job, "Complete") or is_true(job, "Failed")
    return [Gang(job, name(job), pods, size, finished)]


def _deployment_of(pod: Obj) -> str | None:
    replica_set = _owner(REPLICA_SET)(pod)
    return replica_set and replica_set.removesuffix(f"-{labels(pod).get('pod-template-hash')}")


def _replicas(deployment: Obj, pods: Sequence[Obj]) -> list[Gang]:
    """Each replica stands alone, those that have no pod yet included."""
    gangs = [Gang(deployment, name(pod), [pod], 1) for pod in pods if not ended(pod)]
    missing = range(len(gangs), deployment["spec"].get("replicas", 1))
    return gangs + [Gang(deployment, f"{name(deployment)}-{n + 1}", [], 1) for n in missing]


def _bare(pod: Obj, _: Sequence[Obj]) -> list[Gang]:
    return [Gang(pod, name(pod), [pod], 1, ended(pod))]


#: Outermost first: a pod belongs to the first kind that claims it.
KINDS = (
    WorkloadKind(JOB, _owner(JOB), _job),
    WorkloadKind(DEPLOYMENT, _deployment_of, _replicas, between=(REPLICA_SET,), completes=False),
    WorkloadKind(POD, name, _bare),
)
BY_KIND = {row.kind: row for row in KINDS}


def gangs(snapshot: Snapshot) -> Iterator[Gang]:
    """Every gang in the cluster. Each pod is in exactly one."""
    free = {uid(pod): pod for pod in snapshot.all(POD)}
    outer: set[Kind] = set()
    for row in KINDS:
        members: dict[tuple[str | None, str | None], list[Obj]] = {}
        for pod in free.values() if snapshot.all(row.kind) else ():
            members.setdefault((namespace(pod), row.parent(pod)), []).append(pod)
        for root in snapshot.all(row.kind):
            pods = members.get((namespace(root), name(root)), [])
            if row.kind == POD:
                part_of_another = not pods
            else:
                part_of_another = any(Kind.of(owner) in outer for owner in owners(root))
            if not part_of_another:
                for pod in pods:
                    del free[uid(pod)]
                yield from row.gangs(root, pods)
        outer.add(row.kind)
