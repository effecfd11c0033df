"""What differs between a copy before a change and after it, and which outcomes were ties."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.capture.allow_list import CAPTURABLE
from gpulab.components import CATALOG, kube_scheduler
from gpulab.components.registry import schedulers
from gpulab.documents import Obj
from gpulab.kube.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    ended,
    owners,
    uid,
)
from gpulab.kube.owners import is_node_bound
from gpulab.observe.picture import natural
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Queue, Refusal
from gpulab.observe.workloads import State, Workload
from gpulab.plan.stand_ins import WorkloadName, workloads_in

Workloads = Mapping[WorkloadName, Workload]

#: The evictions for which a scheduler picks its victims.
_CHOICES = ("preemption", "reclaim", "consolidation")


def tie_ranks(
    workloads: Workloads, cluster: Snapshot, old: Workloads
) -> dict[WorkloadName, Hashable]:
    """For each workload, a key that is equal for workloads that their scheduler cannot order."""
    tie_keys: list[tuple[Kind, Callable[[Obj, bool], Hashable]]] = [
        *((scheduler.status_kind, scheduler.tie_key) for scheduler in CAPTURABLE.values()),
        (POD, _pod_tie_key),
    ]
    records = {
        uid(record): (position, record)
        for position, (kind, _) in enumerate(tie_keys)
        for record in cluster.all(kind)
    }
    found: dict[WorkloadName, Hashable] = {}
    for name, workload in workloads.items():
        if known := [records[key] for key in sorted(workload.related_uids) if key in records]:
            position, record = min(known, key=lambda pair: pair[0])
            ran = name in old and bool(old[name].pods)
            found[name] = position, ran, tie_keys[position][1](record, ran)
    return found


def _pod_tie_key(pod: Obj, _running: bool) -> Hashable:
    return pod["spec"].get("priority"), pod["metadata"]["creationTimestamp"]


def find_races(
    workloads: Workloads, before: Snapshot, after: Snapshot
) -> defaultdict[WorkloadName, set[WorkloadName]]:
    """For each workload that kube-scheduler placed, its rivals of equal priority with no room.

    kube-scheduler takes pods as they come, and controllers make them in parallel. So there is a
    race wherever the change made one of the two pods.
    """
    earlier = {uid(pod): pod for pod in before.all(POD)}
    tried = {
        uid(pod): pod["spec"]
        for pod in after.all(POD)
        if pod["spec"].get("schedulerName") == kube_scheduler.NAME
        and not ended(pod)
        and "nodeName" not in earlier.get(uid(pod), {}).get("spec", {})
    }
    # By the pod's priority, and whether it is new.
    winners, losers = (defaultdict[tuple[int, bool], set[WorkloadName]](set) for _ in range(2))
    for name, workload in workloads.items():
        refusal = workload.refusal
        lacks_room = refusal and refusal.at_nodes and refusal.reason is Reason.NODES_FULL
        for key in workload.related_uids & tried.keys():
            group = tried[key].get("priority", 0), key not in earlier
            if "nodeName" in tried[key]:
                winners[group].add(name)
            elif lacks_room:
                losers[group].add(name)
    found = defaultdict[WorkloadName, set[WorkloadName]](set)
    for (priority, is_new), names in winners.items():
        rivals = losers[priority, True] | (losers[priority, False] if is_new else set())
        for name in names:
            taken = set(workloads[name].nodes)
            found[name] |= {each for each in rivals - {name} if _wants_any(workloads[each], taken)}
    return found


def _wants_any(workload: Workload, places: Collection[str]) -> bool:
    """Whether a workload may be waiting for one of these nodes or flavors."""
    if workload.refusal is None or is_never(workload):
        return False
    return not workload.refusal.contested or not workload.refusal.contested.isdisjoint(places)


@dataclass(frozen=True)
class WorkloadChange:
    workload: WorkloadName
    #: None for a new workload.
    before: State | None
    #: None for one that is gone.
    after: State | None
    #: Why it waits afterwards.
    refusal: Refusal | None
    #: The workload lost a pod that was running, though it may have started again since.
    stopped: bool
    #: What stopped it: `deletion`, `drain`, `rollout`, or an eviction's reason, such as `reclaim`.
    cause: str | None = None
    #: The workloads that it was stopped for.
    by: tuple[WorkloadName, ...] = ()
    #: The workloads that the scheduler ranks equal to this one, and that fared differently.
    tied_with: tuple[WorkloadName, ...] = ()
    #: It could not ever start before the change either.
    was_never: bool = False
    #: The copy might have done this with no change, or the workload did not run in the cluster.
    by_itself: bool = False
    #: What was submitted, in the copy. None for a workload that is gone.
    root: Ref | None = None
    #: It waits as it did, and all that is new may be that it can no longer start.
    is_only_doubted: bool = False
    #: It is a replica that the change adds. Room for it alone does not show that all its
    #: service's replicas can run, nor that a rollout will get past the later ones.
    is_new_replica: bool = False
    #: It was in doubt, but it started in the copy once the other workloads had ended.
    did_start: bool = False
    #: How many tries ended so for this workload, if not all did.
    in_tries: int | None = None
    #: In some try, it was not stopped.
    sometimes_spared: bool = False

    @property
    def varies(self) -> bool:
        return self.in_tries is not None

    @property
    def uncertain(self) -> bool:
        return self.by_itself or self.varies or bool(self.tied_with)

    @property
    def is_direct(self) -> bool:
        """It takes no choice of a scheduler for the change to do this."""
        return self.cause in ("deletion", "drain", "rollout") or self.newly_never

    @property
    def may_never_start(self) -> bool:
        is_unknown = self.refusal is not None and self.refusal.outlook is Outlook.UNKNOWN
        is_open = is_unknown or (
            self.is_new_replica and self.refusal is not None and not self.never
        )
        return is_open and not (self.did_start or self.was_never)

    @property
    def newly_never(self) -> bool:
        return self.never and not self.was_never

    @property
    def never(self) -> bool:
        return self.refusal is not None and self.refusal.outlook is Outlook.NEVER


@dataclass(frozen=True)
class QueueChange:
    scheduler: str
    name: str
    before: Queue | None
    after: Queue | None


@dataclass(frozen=True)
class Actions:
    """What was done to the copy, and the evictions that followed."""

    deleted: Collection[Ref]
    drained: Collection[str]
    #: The workloads whose pod templates were changed.
    rolled: Collection[Ref]
    #: The reasons for which any of these UIDs was evicted.
    evictions: Callable[[Collection[str]], Sequence[str]]
    #: The submitted objects whose pods keep failing before they run, and so have no one state.
    restless: Collection[Ref] = ()


def workload_changes(before: Snapshot, after: Snapshot, done: Actions) -> list[WorkloadChange]:
    old = _without_agents(before)
    new = {
        name: replace(workload, state=State.UNDECIDED, refusal=None)
        if workload.root in done.restless and not workload.pods
        else workload
        for name, workload in _with_replicas_matched(old, _without_agents(after)).items()
    }
    changes = {name: _change(name, old.get(name), new.get(name)) for name in {*old, *new}}
    changed = {name: change for name, change in changes.items() if change}
    gains = _Gains(old, new, after)
    for name, change in changed.items():
        if change.stopped:
            changed[name] = _explained(change, old[name], done, gains)
        elif change.root and (name not in old or change.root in done.rolled):
            row = CATALOG.kinds.get(change.root.kind)
            changed[name] = replace(change, is_new_replica=bool(row and not row.completes))
    added = {name: new[name] for name in new.keys() - old.keys()}
    ranks = tie_ranks(old, before, old) | tie_ranks(added, after, old)
    marked = _with_ties(changed, ranks, find_races(new, before, after), old, new)
    return sorted(marked, key=lambda change: natural(str(change.workload)))


def _without_agents(cluster: Snapshot) -> Workloads:
    """A DaemonSet's pod counts only while it waits, and then goes by the DaemonSet's name."""
    found = {}
    for name, workload in sorted(workloads_in(cluster).items()):
        pod = cluster.get(POD, name.name, name.namespace) if workload.root.kind == POD else None
        if not (pod and is_node_bound(pod)):
            found[name] = workload
        elif not workload.pods and owners(pod):
            agent = WorkloadName(name.namespace, owners(pod)[0]["name"], str(DAEMON_SET))
            found[agent] = found[agent] if is_never(found.get(agent)) else workload
    return found


def _with_replicas_matched(old: Workloads, new: Workloads) -> Workloads:
    """A replica goes by its pod's name, which is random. One that replaces another takes that
    one's name, and a further one is numbered, so that each try gives the same names."""
    gone: defaultdict[Ref, list[WorkloadName]] = defaultdict(list)
    for name in sorted(old.keys() - new.keys(), key=lambda name: (bool(old[name].pods), name)):
        gone[old[name].root].append(name)
    matched, added = {name: new[name] for name in new.keys() & old.keys()}, Counter[Ref]()
    for name in sorted(new.keys() - old.keys(), key=lambda name: (not new[name].pods, name)):
        root, known_as = new[name].root, name
        if gone[root]:
            known_as = gone[root].pop()
        elif root.kind == DEPLOYMENT and name.name != root.name:
            added[root] += 1
            known_as = name._replace(name=f"{root.name}-new-{added[root]}")
        matched[known_as] = new[name]
    return matched


def _change(
    name: WorkloadName, old: Workload | None, new: Workload | None
) -> WorkloadChange | None:
    def outcome(workload: Workload | None) -> object:
        if workload is None:
            return None
        return workload.state, _pods(workload), is_never(workload), _is_in_doubt(workload)

    # A change may have put a workload that was in doubt, and still is, beyond hope.
    if outcome(old) == outcome(new) and not (new and _is_doubted_at_nodes(new)):
        return None
    before, after = (workload.state if workload else None for workload in (old, new))
    refusal, stopped = new.refusal if new else None, not _pods(old) <= _pods(new)
    return WorkloadChange(
        name,
        before,
        after,
        refusal,
        stopped,
        was_never=is_never(old),
        root=new.root if new else None,
        is_only_doubted=before is after
        and _pods(old) == _pods(new)
        and bool(new and _is_in_doubt(new)),
    )


def _is_in_doubt(workload: Workload) -> bool:
    return workload.refusal is not None and workload.refusal.outlook is Outlook.UNKNOWN


def _is_doubted_at_nodes(workload: Workload) -> bool:
    return _is_in_doubt(workload) and bool(workload.refusal and workload.refusal.at_nodes)


def is_never(workload: Workload | None) -> bool:
    return bool(workload and workload.refusal and workload.refusal.outlook is Outlook.NEVER)


def _pods(workload: Workload | None) -> set[str]:
    return set(map(uid, workload.pods)) if workload else set()


class _Gains:
    """Who got something from the change."""

    def __init__(self, old: Workloads, new: Workloads, after: Snapshot) -> None:
        self._after = after
        self._owners = {
            key: name for name, workload in new.items() for key in workload.related_uids
        }
        self._newcomers: defaultdict[str, set[WorkloadName]] = defaultdict(set)
        for name, workload in new.items():
            if (had := _pods(old.get(name))) <= _pods(workload):
                for pod in (pod for pod in workload.pods if uid(pod) not in had):
                    self._newcomers[pod["spec"]["nodeName"]].add(name)

    def from_eviction(self, victim: Workload, nodes: Collection[str]) -> set[WorkloadName]:
        """The evictors that the scheduler names, or else what started on the victim's nodes."""
        named = (
            key
            for each in schedulers().values()
            for key in each.evictors(victim.related_uids, self._after)
        )
        stated = {self._owners[key] for key in named if key in self._owners}
        return stated or {name for node in nodes for name in self._newcomers[node]}


def _explained(
    change: WorkloadChange, old: Workload, done: Actions, gains: _Gains
) -> WorkloadChange:
    if old.root in done.deleted or Ref(NAMESPACE, change.workload.namespace) in done.deleted:
        return replace(change, cause="deletion")
    if any(node in done.drained or Ref(NODE, node) in done.deleted for node in old.nodes):
        return replace(change, cause="drain")
    if old.root in done.rolled and not done.evictions(old.related_uids):
        return replace(change, cause="rollout")
    cause = next(iter(done.evictions(old.related_uids)), None)
    by = gains.from_eviction(old, old.nodes) if cause in _CHOICES else set()
    return replace(change, cause=cause, by=tuple(sorted(by - {change.workload})))


def _with_ties(
    changed: Mapping[WorkloadName, WorkloadChange],
    ranks: Mapping[WorkloadName, Hashable],
    races: Mapping[WorkloadName, set[WorkloadName]],
    old: Workloads,
    new: Workloads,
) -> Iterator[WorkloadChange]:
    def could_swap(name: WorkloadName, other: WorkloadName) -> bool:
        """Whether the other held, or waits for, flavors or nodes that this one lost or got."""
        if name in old and other in old and _has_fixed_order(changed[name], old[name], old[other]):
            return False
        if changed[name].stopped:
            return not _flavors(old[name]) or bool(_flavors(old[name]) & _flavors(old[other]))
        return other in new and _wants_any(new[other], {*_flavors(new[name]), *new[name].nodes})

    def chosen(change: WorkloadChange) -> bool:
        """The scheduler picked it, to evict or to start."""
        if change.stopped:
            return change.cause in _CHOICES
        return change.after in (State.RUNNING, State.PARTIAL)

    passed_over: defaultdict[Hashable, list[WorkloadName]] = defaultdict(list)
    for name, rank in sorted(ranks.items()):
        change = changed.get(name)
        if change is None or (change.after is State.PENDING and not change.stopped):
            passed_over[rank].append(name)
    for name, change in changed.items():
        tied = passed_over[ranks[name]] if chosen(change) and name in ranks else []
        tied = [other for other in tied if could_swap(name, other)]
        yield replace(change, tied_with=tuple(sorted({*tied, *races.get(name, ())})))


def _has_fixed_order(change: WorkloadChange, one: Workload, other: Workload) -> bool:
    """Within a queue, a scheduler's last resort is the name or the UID, and a copy keeps both."""
    own = next((s for s in CAPTURABLE.values() if s.status_kind == one.status_kind), None)
    if own is None or (change.stopped and own.evicts_in_any_order):
        return False
    return (one.root.namespace, one.queue) == (other.root.namespace, other.queue)


def _flavors(workload: Workload) -> set[str]:
    return {charge.flavor for charge in workload.charges}


def queue_changes(before: Snapshot, after: Snapshot) -> list[QueueChange]:
    """Every queue that has a quota or is in use, changed or not."""
    old, new = (
        {(q.scheduler, q.name): q for each in CATALOG.observers for q in each.queues(cluster)}
        for cluster in (before, after)
    )
    rows = (QueueChange(*key, old.get(key), new.get(key)) for key in sorted({*old, *new}))
    return [row for row in rows if any(q and (q.quota or q.used) for q in (row.before, row.after))]
