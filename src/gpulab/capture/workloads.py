"""A cluster's running and waiting workloads, each with the objects that make it up."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE
from gpulab.capture.model import BEING_DELETED, FINISHED, CapturedWorkload, NotCopied
from gpulab.components import CATALOG
from gpulab.components.capture import QueuePosition
from gpulab.documents import Obj, dig
from gpulab.kube.objects import (
    POD,
    REPLICA_SET,
    Kind,
    Ref,
    annotations_of,
    deleting,
    ended,
    name,
    namespace,
    owners,
    uid,
)
from gpulab.kube.owners import (
    NODE_BOUND_OWNERS,
    is_node_bound,
    owner_chain,
    owner_stub,
    parent_among,
)
from gpulab.observe.catalog import Catalog
from gpulab.observe.kinds import WorkloadKind
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Gangs
from gpulab.observe.workloads import State, Workload

_POSITION_READERS = {each.status_kind: each.queue_position for each in CAPTURABLE.values()}
#: Marks an object that was made up from a reference to it.
UNREAD = "unread"


@dataclass(frozen=True)
class Found:
    """A cluster's workloads and other pods, before their objects are pruned."""

    workloads: list[CapturedWorkload]
    other_pods: list[Obj]
    #: How many things were left out, by what they are and why.
    left_out: Counter[NotCopied]


def find_workloads(
    objects: Mapping[Kind, list[Obj]], settings: Mapping[str, Any], system: Collection[str]
) -> Found:
    """`system` has the namespaces in which the cluster's own controllers run."""
    by_uid = {uid(obj): obj for found in objects.values() for obj in found}
    unread = _unread_owners(objects, by_uid)
    by_uid |= {uid(obj): obj for found in unread.values() for obj in found}
    both = {kind: [*objects.get(kind, []), *unread.get(kind, [])] for kind in {*objects, *unread}}
    cluster = Snapshot(both, settings)

    left_out, ranked = Counter[NotCopied](), []
    for workload in _catalog(unread, system).user_workloads(cluster):
        parts = [by_uid[key] for key in workload.related_uids]
        root = next(obj for obj in parts if Ref.of(obj) == workload.root)
        if workload.state is State.FINISHED:
            left_out[NotCopied("workloads", FINISHED, False)] += 1
        elif deleting(root):
            left_out[NotCopied("workloads", BEING_DELETED, False)] += 1
        elif not is_node_bound(root):
            ranked.append(_captured(workload, root, parts, cluster, by_uid))
    workloads = sorted(
        _in_order(ranked), key=lambda each: (each.namespace, each.name, str(each.kind))
    )

    kept = {uid(obj) for workload in workloads for obj in workload.objects}
    other_pods = []
    for pod in (pod for pod in cluster.all(POD) if uid(pod) not in kept and not ended(pod)):
        if deleting(pod):
            left_out[NotCopied("pods", BEING_DELETED, False)] += 1
        elif "nodeName" in pod["spec"]:
            other_pods.append(pod)
        else:
            left_out[NotCopied("pods", "they belong to no workload, and are on no node")] += 1
    for kind, position in _POSITION_READERS.items():
        for record in cluster.all(kind):
            if not (uid(record) in kept or owners(record) or position(record, cluster).finished):
                what = f"objects of the kind {kind}"
                left_out[NotCopied(what, "no job or pod belongs to them")] += 1
    return Found(workloads, other_pods, left_out)


def _unread_owners(
    objects: Mapping[Kind, list[Obj]], by_uid: Mapping[str, Obj]
) -> dict[Kind, list[Obj]]:
    """The jobs that are known only by a scheduler's record of them, such as a PyTorchJob."""
    records = (record for kind in _POSITION_READERS for record in objects.get(kind, []))
    made: dict[str, Obj] = {}
    for record in sorted(records, key=_created):
        for owner in owners(record)[:1]:
            kind = Kind.of(owner)
            if owner["uid"] not in by_uid and kind not in (POD, REPLICA_SET, *NODE_BOUND_OWNERS):
                made.setdefault(owner["uid"], owner_stub(owner, record) | {UNREAD: True})
    by_kind = defaultdict(list)
    for obj in made.values():
        by_kind[Kind.of(obj)].append(obj)
    return by_kind


def _catalog(unread: Collection[Kind], system: Collection[str]) -> Catalog:
    kinds = dict(CATALOG.kinds)
    for kind in unread:
        row = kinds.get(kind) or WorkloadKind(kind, _gang_by_record)
        kinds[kind] = replace(row, gangs=_by_record_if_unread(row.gangs))
    return replace(CATALOG, kinds=kinds, system_namespaces={*CATALOG.system_namespaces, *system})


def _by_record_if_unread(gangs: Gangs) -> Gangs:
    return lambda root, *rest: (_gang_by_record if UNREAD in root else gangs)(root, *rest)


def _gang_by_record(root: Obj, pods: Sequence[Obj], cluster: Snapshot) -> list[Gang]:
    records = [record for kind in _POSITION_READERS for record in cluster.owned_by(root, kind)]
    positions = [_queue_position(record, cluster) for record in records]
    alive = sum(not ended(pod) for pod in pods)
    size = max(alive, positions[0].size - (len(pods) - alive)) if alive else positions[0].size
    finished = all(each.finished for each in positions) or (bool(pods) and not alive)
    return [Gang(root, name(root), pods, size, finished)]


def _queue_position(record: Obj, cluster: Snapshot) -> QueuePosition:
    return _POSITION_READERS[Kind.of(record)](record, cluster)


def _created(obj: Obj) -> str:
    return str(obj["metadata"]["creationTimestamp"])


def _captured(
    workload: Workload, root: Obj, parts: list[Obj], cluster: Snapshot, by_uid: Mapping[str, Obj]
) -> tuple[CapturedWorkload, QueuePosition]:
    pods = [obj for obj in parts if Kind.of(obj) == POD and not ended(obj) and not deleting(obj)]
    records = _records(parts, pods, cluster)
    above = {uid(root): root}
    for pod in sorted(pods, key=name):
        above |= {uid(obj): obj for obj in _owners_below(root, pod, by_uid)}
    is_replica = workload.name != name(root) and bool(pods)
    created = min(map(_created, pods)) if is_replica else _created(root)
    if records:
        position = _queue_position(records[0], cluster)
    else:
        priority = max((pod["spec"].get("priority", 0) for pod in pods), default=0)
        position = QueuePosition(workload.size, workload.queue, (-priority, created, workload.key))
    starts = [start for pod in pods if (start := dig(pod, "status", "startTime"))]
    captured = CapturedWorkload(
        namespace=workload.root.namespace or "",
        name=workload.name,
        state=workload.state,
        reason=workload.refusal.reason if workload.refusal else None,
        queue=workload.queue,
        size=workload.size,
        created=created,
        started=None
        if workload.state is State.PENDING
        else position.started or min(starts, default=None),
        root=workload.root,
        owners=tuple(
            obj for obj in above.values() if Kind.of(obj) not in (POD, *_POSITION_READERS)
        ),
        pods=tuple(sorted(pods, key=name)),
        records=tuple(records),
    )
    return captured, position


def _records(parts: list[Obj], pods: list[Obj], cluster: Snapshot) -> list[Obj]:
    """A workload's status objects, in the order in which it meets their schedulers."""
    found = {uid(obj): obj for obj in parts if Kind.of(obj) in _POSITION_READERS}
    for row in (row for row in CATALOG.kinds.values() if row.group_key):
        for pod in pods:
            named = annotations_of(pod).get(row.group_key or "")
            if group := cluster.get(row.kind, named, namespace(pod)):
                found[uid(group)] = group
    met = [kind for observer in CATALOG.observers for kind in observer.kinds]
    return sorted(found.values(), key=lambda obj: (met.index(Kind.of(obj)), name(obj)))


def _owners_below(root: Obj, pod: Obj, by_uid: Mapping[str, Obj]) -> list[Obj]:
    """The objects between a root and one of its pods, outermost first."""
    chain = list(map(uid, owner_chain(pod, parent_among(by_uid.get))))
    below = chain[1 : chain.index(uid(root))] if uid(root) in chain else []
    return [by_uid[key] for key in reversed(below)]


def _in_order(ranked: list[tuple[CapturedWorkload, QueuePosition]]) -> Iterator[CapturedWorkload]:
    places = Counter[tuple[object, ...]]()
    for workload, position in sorted(ranked, key=lambda pair: (pair[1].rank, pair[0].key)):
        # One that its scheduler has not looked at yet has a place too.
        if workload.started is None and not any("nodeName" in p["spec"] for p in workload.pods):
            line = (position.queue, *map(Kind.of, workload.records[:1]))
            places[line] += 1
            workload = replace(workload, order=places[line])
        yield workload
