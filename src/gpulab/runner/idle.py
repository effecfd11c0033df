"""Waiting until the schedulers have nothing left to decide, whatever the workloads."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.components.idle import (
    LOOP_EVICTIONS,
    SENTINEL,
    Barrier,
    is_part_of_loop,
    is_preemption_loop,
)
from gpulab.components.kube_scheduler import KubeSchedulerBarrier
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj
from gpulab.kube.objects import POD, Kind, Ref, deleting, ended, name, namespace, owners, phase, uid
from gpulab.kube.owners import owner_chain
from gpulab.observe.kinds import gangs
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang
from gpulab.observe.workloads import Workload, judge
from gpulab.runner.watcher import Watcher
from gpulab.support import timeouts

TIMEOUT = 300.0
#: Of a Job whose pods keep being evicted, and the most that the clock skips of it at once.
_LONGEST_BACK_OFF, _LONGEST_SKIP = 600, 60
#: How often all of a workload's waiting pods may end before it counts as never settling. Each
#: eviction of a loop can end them once, so this is more than a loop takes to show.
_RESTLESS = 2 * LOOP_EVICTIONS


@dataclass(frozen=True)
class IdleState:
    #: The idle cluster or, with a loop, the cluster when the loop was found.
    snapshot: Snapshot
    #: The workloads that keep being evicted, each as `namespace/name`. Empty if there is no loop.
    loop: tuple[str, ...] = ()
    #: The workloads that stayed neither placed nor refused, as a suspended Job does.
    undecided: tuple[str, ...] = ()
    #: The submitted objects whose pods keep failing before they have a node, and being made again.
    restless: frozenset[Ref] = frozenset()


def wait_for_idle(
    watcher: Watcher,
    components: Sequence[Component],
    timeout: float = TIMEOUT,
    *,
    undecided: Collection[str] = (),
    sentinel_namespace: str = "kube-system",
    patience: float = timeouts.EXPECT,
) -> IdleState:
    """Return once kube-scheduler, and each scheduler among `components`, is idle.

    A workload that is neither placed nor refused holds that up until nothing has changed for
    `patience` seconds, unless it is one of `undecided`. Raises `LabError` if a controller dies,
    or after `timeout`.
    """
    watcher.start_idle_timeout(timeout)
    schedulers = (component for component in components if isinstance(component, Scheduler))
    offered = (scheduler.barrier(watcher, sentinel_namespace) for scheduler in schedulers)
    barriers = [*filter(None, offered), KubeSchedulerBarrier(watcher, sentinel_namespace)]
    finder = _LoopFinder(watcher)
    with ExitStack() as stack:
        for barrier in barriers:
            stack.enter_context(barrier)
        with watcher.interrupted_when(finder.look):
            _settle(watcher, barriers, undecided, finder.restless, patience)
    watcher.confirm()
    snapshot = watcher.look()
    unsteady = tuple(w.key for w in _workloads(snapshot) if not w.is_steady)
    return IdleState(snapshot, finder.loop, unsteady, frozenset(finder.restless))


def wait_out_back_offs(
    watcher: Watcher, components: Sequence[Component], undecided: Collection[str] = ()
) -> IdleState:
    """As `wait_for_idle`. With the watcher's `fast_forward`, it also skips a Job's pause."""
    patience = timeouts.EXPECT + (_LONGEST_BACK_OFF if watcher.fast_forward else 0)
    longest, watcher.longest_skip = watcher.longest_skip, _LONGEST_SKIP
    try:
        return wait_for_idle(watcher, components, undecided=undecided, patience=patience)
    finally:
        watcher.longest_skip = longest


def _settle(
    watcher: Watcher,
    barriers: Sequence[Barrier],
    excused: Collection[str],
    restless: set[Ref],
    patience: float,
) -> None:
    """Return once every barrier has been synced with no change to any workload.

    `restless` grows meanwhile, and its workloads' changes do not count.
    """

    def differs(state: object, snapshot: Snapshot) -> bool:
        return _state(snapshot, restless) != state

    def unsettled() -> list[str]:
        found = (w for w in _workloads(watcher.snapshot()) if w.root not in restless)
        return [w.key for w in found if not w.is_steady and w.key not in excused]

    watcher.confirm()
    while True:
        before = _state(watcher.snapshot(), restless)
        if waiting := unsettled():
            what = f"{waiting[0]} is neither placed nor refused"
            if not watcher.wait_for(what, partial(differs, before), patience):
                excused = {*excused, *waiting}
            time.sleep(timeouts.POLL)  # judging at every change would take the controllers' CPU
            continue
        pending = list(filter(None, [barrier.sync() for barrier in barriers]))
        watcher.confirm()
        if pending:
            watcher.wait_for(pending[0], partial(differs, before), timeouts.FRAME)
        elif not differs(before, watcher.look()):
            return


def _workloads(snapshot: Snapshot) -> list[Workload]:
    return [w for w in CATALOG.user_workloads(snapshot) if not w.name.startswith(SENTINEL)]


def _users_gangs(snapshot: Snapshot) -> list[Gang]:
    found = gangs(snapshot, CATALOG.kinds, CATALOG.observers)
    return [gang for gang in found if namespace(gang.root) not in CATALOG.system_namespaces]


def _state(snapshot: Snapshot, ignored: Collection[Ref]) -> object:
    """All that a scheduler's decision changes."""
    pods = {
        uid(pod): (pod["spec"].get("nodeName"), phase(pod), deleting(pod))
        for pod in snapshot.all(POD)
        if not name(pod).startswith(SENTINEL) and not (ignored and _root(pod, snapshot) in ignored)
    }
    workloads = (w for w in _workloads(snapshot) if w.root not in ignored)
    return pods, {(w.root, w.name): (w.state, w.is_steady) for w in workloads}


def _root(pod: Obj, snapshot: Snapshot) -> Ref:
    def parent(obj: Obj) -> Obj | None:
        found = (snapshot.get(Kind.of(each), each["name"], namespace(pod)) for each in owners(obj))
        return next(filter(None, found), None)

    return Ref.of(owner_chain(pod, parent)[-1])


def _holds_a_node(pod: Obj) -> bool:
    return "nodeName" in pod["spec"] and not deleting(pod) and not ended(pod)


class _LoopFinder:
    """Counts how often each submitted object loses its place, which it may before its pods run."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.loop: tuple[str, ...] = ()
        self._placed: dict[str, tuple[Workload, frozenset[str]]] = {}
        self.restless: set[Ref] = set()
        #: The root of each pod that has no node, and for each root, how many such pods are gone.
        self._unplaced: dict[str, Ref] = {}
        self._never_placed: Counter[Ref] = Counter()
        self._bound: set[str] = set()
        self._lost: Counter[Ref] = Counter()
        self._sizes: Counter[Ref] = Counter()
        self._related_uids: defaultdict[Ref, set[str]] = defaultdict(set)

    def look(self, snapshot: Snapshot) -> bool:
        """Count what a snapshot shows, and return whether there is now a loop."""
        pods = [pod for pod in snapshot.all(POD) if not name(pod).startswith(SENTINEL)]
        alive = {uid(pod) for pod in pods if phase(pod) != "Failed"}
        bound = {uid(pod) for pod in pods if _holds_a_node(pod)}
        self._count_never_placed(pods, snapshot)
        newly, self._bound = bound - self._bound, bound
        for key, (workload, placed) in list(self._placed.items()):
            if not placed <= alive:
                self._lost[workload.root] += 1
                del self._placed[key]
        # Only a newly placed pod can make a workload whole, and judging them all is slow.
        found = _users_gangs(snapshot) if newly else []
        self._sizes |= Counter(Ref.of(gang.root) for gang in found)
        for gang in (gang for gang in found if newly.intersection(map(uid, gang.pods))):
            workload = judge(gang, snapshot, CATALOG.observers, in_full=False)
            if (placed := workload.related_uids & bound) and len(placed) >= workload.size:
                self._placed[workload.key] = workload, placed
                self._related_uids[workload.root] |= workload.related_uids
        evictions = {root: lost / self._sizes[root] for root, lost in self._lost.items()}
        if any(
            is_preemption_loop(count) and self._watcher.evictions(self._related_uids[root])
            for root, count in evictions.items()
        ):
            members = (root for root, count in evictions.items() if is_part_of_loop(count))
            self.loop = tuple(sorted(f"{root.namespace}/{root.name}" for root in members))
        return bool(self.loop)

    def _count_never_placed(self, pods: Sequence[Obj], snapshot: Snapshot) -> None:
        """Counts rounds, not pods: a gang loses all its waiting pods at once."""
        nodes = {uid(pod): pod["spec"].get("nodeName") for pod in pods if not ended(pod)}
        earlier, self._unplaced = self._unplaced, {}
        for pod in (pod for pod in pods if nodes.get(uid(pod), True) is None):
            self._unplaced[uid(pod)] = earlier.get(uid(pod)) or _root(pod, snapshot)
        for root in set(earlier.values()) - set(self._unplaced.values()):
            if not any(nodes.get(key) for key, own in earlier.items() if own == root):
                self._never_placed[root] += 1
                if self._never_placed[root] >= _RESTLESS:
                    self.restless.add(root)
