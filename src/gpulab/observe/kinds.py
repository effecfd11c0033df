"""The kinds of workload: which pods belong to each, and how many it wants."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpulab.documents import Obj, dig
from gpulab.kube.objects import (
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    annotations_of,
    ended,
    is_true,
    name,
    namespace,
    owners,
    phase,
    uid,
)
from gpulab.kube.owners import owner_chain, owner_stub, parent_among
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Gangs, Observer

_FAILURES = {"Failed", "Aborted", "Terminated"}


@dataclass(frozen=True)
class WorkloadKind:
    kind: Kind
    #: The gangs that one such object and its pods make up.
    gangs: Gangs
    #: It ends when its pods succeed, as a job does and a service does not.
    completes: bool = True
    #: The kinds of the objects between it and its pods, owners first.
    parts: tuple[Kind, ...] = ()
    #: For a PodGroup, the annotation by which a pod names it.
    group_key: str | None = None


def one_gang(size: Callable[[Obj], int], *endings: str) -> Gangs:
    """One gang, finished once it has one of these conditions or states."""
    return partial(_one_gang, size, endings)  # no closure, since workers get it pickled


def _one_gang(
    size: Callable[[Obj], int], endings: Sequence[str], root: Obj, pods: Sequence[Obj], _: Snapshot
) -> list[Gang]:
    status = root.get("status", {})
    states = (status.get("phase"), status.get("jobDeploymentStatus"), dig(status, "state", "phase"))
    reached = {ending for ending in endings if ending in states or is_true(root, ending)}
    return [Gang(root, name(root), pods, size(root), bool(reached), bool(reached & _FAILURES))]


def job_size(job: Obj) -> int:
    size: int = job["spec"].get("parallelism", 1)
    if (completions := job["spec"].get("completions")) is not None:
        size = min(size, completions - dig(job, "status", "succeeded", default=0))
    return size


def _replicas(root: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    """Each replica stands alone, those that have no pod yet included."""
    gangs = [Gang(root, name(pod), [pod], 1) for pod in pods if not ended(pod)]
    # In a rollout it may have all its replicas, and still be refused the next new pod.
    wanted = max(root["spec"].get("replicas", 1), len(gangs) + is_true(root, "ReplicaFailure"))
    missing = range(len(gangs), wanted)
    first = 0 if Kind.of(root) == STATEFUL_SET else 1  # as its pods will be numbered
    return gangs + [Gang(root, f"{name(root)}-{n + first}", [], 1) for n in missing]


def pod_group(kind: Kind, group_key: str) -> WorkloadKind:
    """A scheduler's PodGroup, which is a workload only where no other object owns it."""
    return WorkloadKind(kind, _pod_group, group_key=group_key)


def _pod_group(group: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    left = sum(not ended(pod) for pod in pods)
    size = max(left, group["spec"].get("minMember", 1) - (len(pods) - left))
    finished = bool(pods) and not left
    failed = finished and any(phase(pod) == "Failed" for pod in pods)
    return [Gang(group, name(group), pods, size, finished, failed)]


def _bare(pod: Obj, _pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    return [Gang(pod, name(pod), [pod], 1, ended(pod), phase(pod) == "Failed")]


#: Those of Kubernetes itself. Components add theirs.
BUILT_IN = (
    WorkloadKind(JOB, one_gang(job_size, "Complete", "Failed")),
    WorkloadKind(DEPLOYMENT, _replicas, completes=False, parts=(REPLICA_SET,)),
    WorkloadKind(STATEFUL_SET, _replicas, completes=False),
    WorkloadKind(POD, _bare),
)
Kinds = Mapping[Kind, WorkloadKind]


def family(kinds: Kinds) -> list[Kind]:
    """The workload kinds, and the kinds between them and their pods."""
    return [kind for row in kinds.values() for kind in (row.kind, *row.parts)]


def gangs(snapshot: Snapshot, kinds: Kinds, observers: Sequence[Observer]) -> Iterator[Gang]:
    """Every gang in the cluster. A pod is in that of its outermost owner, or else its PodGroup."""
    known = {uid(obj): obj for kind in family(kinds) for obj in snapshot.all(kind)}
    parent = parent_among(known.get)
    foreign = _foreign(snapshot, kinds, observers)
    group_kinds = [row for row in kinds.values() if row.group_key]
    members: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        chain = owner_chain(pod, parent)
        root = next(link for link in reversed(chain) if Kind.of(link) in kinds)
        above = owners(chain[-1])
        if root is pod:
            groups = [group for row in group_kinds if (group := _named_group(pod, snapshot, row))]
            root = next((group for group in groups if not owners(group)), pod)
            above = [*above, *(owner for group in groups for owner in owners(group))]
        key = next((owner["uid"] for owner in above if owner["uid"] in foreign), uid(root))
        members.setdefault(key, []).append(pod)
    for row in kinds.values():
        for root in snapshot.all(row.kind):
            owned = any(
                row.group_key or Kind.of(owner) in kinds or owner["uid"] in foreign
                for owner in owners(root)
            )
            if uid(root) in members or (row.kind != POD and not owned):
                yield from row.gangs(root, members.get(uid(root), []), snapshot)
    for key, (root, record, read) in foreign.items():
        for gang in read(record, members.get(key, []), snapshot):
            yield replace(gang, root=root, name=name(root))


def _foreign(
    snapshot: Snapshot, kinds: Kinds, observers: Sequence[Observer]
) -> dict[str, tuple[Obj, Obj, Gangs]]:
    """Workloads of kinds that are not watched, such as a PyTorchJob, by their UIDs.

    Each is known only from the owner reference of a scheduler's record of it.
    """
    watched = {(kind.group, kind.name) for kind in family(kinds)}
    found: dict[str, tuple[Obj, Obj, Gangs]] = {}
    for kind, read in (row for each in observers for row in each.record_gangs.items()):
        for record in snapshot.all(kind):
            for owner in owners(record)[:1]:
                if (Kind.of(owner).group, owner["kind"]) not in watched:
                    found.setdefault(owner["uid"], (owner_stub(owner, record), record, read))
    return found


def _named_group(pod: Obj, snapshot: Snapshot, row: WorkloadKind) -> Obj | None:
    return snapshot.get(row.kind, annotations_of(pod).get(row.group_key or ""), namespace(pod))


def pod_groups(gang: Gang, snapshot: Snapshot, row: WorkloadKind) -> list[Obj]:
    """A gang's PodGroups of one kind: those that its pods name, or else those that it owns."""
    if Kind.of(gang.root) == row.kind:
        return [gang.root]
    named = (_named_group(pod, snapshot, row) for pod in gang.pods if not ended(pod))
    distinct = {name(group): group for group in named if group}
    return list(distinct.values()) or snapshot.owned_by(gang.root, row.kind)
