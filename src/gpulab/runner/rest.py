"""Waiting until the schedulers have nothing left to decide, whatever the workloads."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.components.base import Component, Scheduler
from gpulab.components.kube_scheduler_rest import KubeSchedulerBarrier
from gpulab.components.rest import MARKER, Barrier
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Ref, deleting, ended, name, phase, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import Workload
from gpulab.runner.follower import Follower
from gpulab.runner.watcher import Watcher

#: A workload that is evicted this often, with no change from outside, is in a preemption loop.
LOOP_EVICTIONS = 3
TIMEOUT = 300.0


@dataclass(frozen=True)
class Rest:
    #: The cluster at rest or, with a loop, when that was found.
    snapshot: Snapshot
    #: The workloads that keep being evicted, each as `namespace/name`. If any, there is no rest.
    loop: tuple[str, ...] = ()
    #: The workloads that stayed neither placed nor refused, as a suspended Job does.
    undecided: tuple[str, ...] = ()


class _Looping(Exception):
    """Its arguments are the workloads in the loop."""


def wait_for_rest(
    kube: Kube,
    watcher: Watcher,
    schedulers: Sequence[Component],
    timeout: float = TIMEOUT,
    *,
    undecided: Collection[str] = (),
    markers_in: str = "kube-system",
) -> Rest:
    """Return once these schedulers, and kube-scheduler, are at rest after the last change.

    A workload that is neither placed nor refused holds that up until nothing has changed for
    `timeouts.EXPECT`, unless it is one of `undecided`. `markers_in` is a namespace. Raises
    `LabError` if a controller dies, or after `timeout`.
    """
    cluster = Follower(kube, watcher, timeout)
    cluster.listeners.append(_LoopFinder(watcher).look)
    restings = (found.resting for found in schedulers if isinstance(found, Scheduler))
    barriers = [resting.barrier(cluster, markers_in) for resting in restings if resting]
    barriers.append(KubeSchedulerBarrier(cluster, markers_in))
    loop: tuple[str, ...] = ()
    with ExitStack() as stack:
        for barrier in barriers:
            stack.enter_context(barrier)
        try:
            _settle(watcher, cluster, barriers, undecided)
        except _Looping as found:
            loop = found.args
    watcher.confirm()
    snapshot = watcher.look()
    return Rest(snapshot, loop, tuple(w.key for w in _workloads(snapshot) if not w.at_rest))


def _settle(
    watcher: Watcher, cluster: Follower, barriers: Sequence[Barrier], excused: Collection[str]
) -> None:
    """Return once every barrier has been crossed with no change to any workload."""
    watcher.confirm()
    while True:
        excused = _await_verdicts(cluster, excused)
        before = _state(watcher.snapshot())
        under_way = [what for barrier in barriers if (what := barrier.cross())]
        watcher.confirm()
        if under_way:
            cluster.until(under_way[0], partial(_differs, before), timeouts.FRAME)
        elif _state(watcher.look()) == before:
            return


def _await_verdicts(cluster: Follower, excused: Collection[str]) -> Collection[str]:
    """Wait for each workload to be placed or refused. Returns those that never were."""

    def unsettled(snapshot: Snapshot) -> list[str]:
        return [w.key for w in _workloads(snapshot) if not w.at_rest and w.key not in excused]

    while waiting := unsettled(snapshot := cluster.snapshot()):
        before = _state(snapshot)
        what = f"{waiting[0]} is neither placed nor refused"
        if not cluster.until(what, partial(_differs, before), timeouts.EXPECT):
            return {*excused, *waiting}
        time.sleep(timeouts.POLL)  # judging at every change would take the controllers' CPU
    return excused


def _workloads(snapshot: Snapshot) -> list[Workload]:
    return [w for w in CATALOG.user_workloads(snapshot) if not w.name.startswith(MARKER)]


def _state(snapshot: Snapshot) -> object:
    """All that a scheduler's decision changes."""
    pods = {
        uid(pod): (pod["spec"].get("nodeName"), phase(pod), deleting(pod))
        for pod in snapshot.all(POD)
        if not name(pod).startswith(MARKER)
    }
    return pods, {(w.root, w.name): (w.state, w.at_rest) for w in _workloads(snapshot)}


def _differs(state: object, snapshot: Snapshot) -> bool:
    return _state(snapshot) != state


def _holds_a_node(pod: Obj) -> bool:
    return "nodeName" in pod["spec"] and not deleting(pod) and not ended(pod)


class _LoopFinder:
    """Counts how often each submitted object loses its place, which it may before its pods run."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._placed: dict[str, tuple[Workload, frozenset[str]]] = {}
        self._lost: Counter[Ref] = Counter()
        self._sizes: Counter[Ref] = Counter()
        self._subjects: defaultdict[Ref, set[str]] = defaultdict(set)

    def look(self, snapshot: Snapshot) -> None:
        workloads = _workloads(snapshot)
        alive = {uid(pod) for pod in snapshot.all(POD) if phase(pod) != "Failed"}
        bound = {uid(pod) for pod in snapshot.all(POD) if _holds_a_node(pod)}
        for key, (workload, pods) in list(self._placed.items()):
            if not pods <= alive:
                self._lost[workload.root] += 1
                del self._placed[key]
        self._sizes |= Counter(workload.root for workload in workloads)
        for workload in workloads:
            if (pods := workload.subjects & bound) and len(pods) >= workload.size:
                self._placed[workload.key] = workload, pods
                self._subjects[workload.root] |= workload.subjects
        looping = {
            root
            for root, lost in self._lost.items()
            if lost >= LOOP_EVICTIONS * self._sizes[root]
            and self._watcher.evictions(self._subjects[root])
        }
        if looping:
            again = {root for root, lost in self._lost.items() if lost > self._sizes[root]}
            raise _Looping(*sorted(f"{root.namespace}/{root.name}" for root in looping | again))
