"""Letting time pass in one copy of a cluster, and noting when its waiting workloads start."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import inf

from gpulab.components import CATALOG
from gpulab.components.idle import SENTINEL
from gpulab.hardware import gpus
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import NODE, POD, Ref, name, uid
from gpulab.kube.owners import is_node_bound
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload
from gpulab.plan import change
from gpulab.plan.difference import is_never
from gpulab.plan.ends import Limits
from gpulab.plan.stand_ins import WorkloadName, workloads_in
from gpulab.runner.idle import TIMEOUT, IdleState
from gpulab.runner.watcher import Watcher
from gpulab.scenario.clock import WATCH_DELAY, next_stop
from gpulab.support.errors import LabError
from gpulab.support.text import duration, some

#: Starts that are no further apart than this count as the same.
PRECISION = 60
#: After the last known end, a scheduler's timers get this long to let a workload start.
_LONGEST_TIMER = 86400
#: The clock stops this long before a known timer and after it, since a status has whole seconds.
_AROUND_TIMER = 2


class Basis(StrEnum):
    LIMITS = "limits"
    HISTORY = "history"
    UNBOUNDED = "unbounded"
    NEVER = "never"


@dataclass(frozen=True)
class End:
    """The end of a workload that another waits for."""

    workload: str
    #: Seconds from the capture. None if it has no known end.
    ends_in: int | None
    basis: Basis


@dataclass(frozen=True)
class Start:
    namespace: str
    name: str
    #: Seconds from the capture. Of several tries, the latest.
    starts_in: int | None
    basis: Basis
    #: The workloads whose ends it waits for, in the order of those ends.
    after: tuple[str, ...] = ()
    ends: tuple[End, ...] = ()
    #: It may also go otherwise: by chance, or by something that a copy lacks.
    uncertain: bool = False
    #: The earliest start that was seen, or that a scheduler's timer allows.
    earliest: int | None = None
    note: str | None = None


@dataclass
class _Progress:
    """Of one workload, in seconds from the capture. Infinite for what is not under way."""

    limits: Limits
    admitted: float = inf
    running: float = inf
    pods: frozenset[str] = frozenset()
    #: The ends that it waited for, and the workloads that were ever seen in its way.
    waited_for: list[End] = field(default_factory=list)
    holders: set[WorkloadName] = field(default_factory=set)

    def end(self) -> tuple[float, Basis]:
        limits = self.limits
        admitted_for = min(limits.admission, limits.budget)
        limit = min(limits.expiry, self.admitted + admitted_for, self.running + limits.run)
        expected = self.running + limits.expected_now
        return (expected, Basis.HISTORY) if expected < limit else (limit, Basis.LIMITS)

    def follow(self, workload: Workload, now: float) -> bool:
        """Take in its state, and return whether it was evicted."""
        pods = frozenset(map(uid, workload.pods))
        is_admitted = bool(pods or workload.charges)
        is_evicted = bool(self.pods) and self.pods.isdisjoint(pods)
        if is_evicted or (self.admitted < inf and not is_admitted):
            left = self.limits.budget - (now - self.admitted)
            self.limits = replace(self.limits, budget=left, expected_now=self.limits.expected)
            self.admitted = self.running = inf
        self.pods = pods
        self.admitted = min(self.admitted, now) if is_admitted else inf
        self.running = min(self.running, now) if workload.state is State.RUNNING else inf
        return is_evicted


@dataclass(frozen=True)
class _Ended:
    name: WorkloadName
    workload: Workload
    #: Those that ended together have the same number.
    round: int
    #: Its own end, after those that it waited for.
    chain: list[End]


class TimerPassed(Exception):
    """The clock has jumped past a scheduler's timer, so the copy cannot show when it fell due."""


class Forecast:
    """`origin` is the moment of the capture on the copy's clock. This ruins the copy.

    Unless `in_steps`, the clock stops only at ends and at the moments that `timers_due` gives, and
    any other timer that acts raises `TimerPassed`.
    """

    def __init__(
        self,
        watcher: Watcher,
        settle: Callable[[], IdleState],
        limits: Mapping[WorkloadName, Limits],
        timers_due: Callable[[Snapshot], Iterable[float]],
        origin: float,
        note_chance: Callable[[], None],
        in_steps: bool,
    ) -> None:
        self._watcher, self._settle, self._origin = watcher, settle, origin
        self._timers_due, self._note_chance, self._in_steps = timers_due, note_chance, in_steps
        self._progress = defaultdict[WorkloadName, _Progress](lambda: _Progress(Limits()))
        for called, own in limits.items():
            self._progress[called] = _Progress(own)
        self._workloads: dict[WorkloadName, Workload] = {}
        self._by_uid: dict[str, WorkloadName] = {}
        self._waiting: set[WorkloadName] = set()
        self._starts: dict[WorkloadName, Start] = {}
        self._ended: list[_Ended] = []
        #: Seconds from the capture: now, and when a workload last started or stopped.
        self._now = self._changed = 0.0

    def run(self, idle: Snapshot, wanted: Collection[WorkloadName]) -> dict[WorkloadName, Start]:
        self._see(idle)
        self._waiting = set(wanted)
        for called, workload in self._workloads.items():
            (own := self._progress[called]).follow(workload, 0)
            own.admitted += own.limits.admitted_since
            own.running += own.limits.running_since
        for called in wanted:
            if called not in self._workloads:
                raise LabError(f"the copy lacks {called}, so it cannot show when that starts")
        self._note_starts(0)
        self._pass_known_ends()
        self._now = inf
        self._remove_the_rest()
        return self._starts

    def _pass_known_ends(self) -> None:
        last_end = 0.0
        while self._waiting:
            ends = {called: self._progress[called].end() for called in self._workloads}
            due = max(self._now, min(end for end, _ in ends.values()))
            is_hopeless = all(is_never(self._workloads[called]) for called in self._waiting)
            if is_hopeless or (due == inf and self._now >= last_end + _LONGEST_TIMER):
                return
            self._step_toward(due if due < inf else last_end + _LONGEST_TIMER)
            # The step may have changed what runs. An end is known to the second.
            ends = {called: self._progress[called].end() for called in self._workloads}
            if ending := {called: why for called, (at, why) in ends.items() if at < self._now + 1}:
                self._end(ending)
                last_end = self._now

    def _step_toward(self, due: float) -> None:
        """Nothing shows when most timers are due, so the clock moves in growing steps."""
        before, clock = self._now, self._watcher.fast_forward
        step = self._changed + max(PRECISION, next_stop(before - self._changed))
        known = [each - self._origin for each in self._timers_due(self._watcher.snapshot())]
        stops = (each + margin for each in known for margin in (-_AROUND_TIMER, _AROUND_TIMER))
        if clock:
            due = min([due, *(stop for stop in stops if stop > before)])
        self._now = min(due, step) if clock and self._in_steps else due
        if not clock or (seconds := self._origin + self._now - clock.now()) <= 0:
            return
        clock.jump(seconds)
        was, is_quiet = _state(self._workloads), clock.await_quiet()
        self._watcher.await_change(WATCH_DELAY)
        is_due = any(before - _AROUND_TIMER < each < self._now for each in known)
        if is_quiet and not is_due and _state(_users_workloads(self._watcher.look())) == was:
            return
        has_changed = _state(_users_workloads((idle := self._settle()).snapshot)) != was
        if has_changed and self._now > max(step, before + PRECISION):
            raise TimerPassed
        self._take_in(idle, since=before)

    def _remove_the_rest(self) -> None:
        """End what has no known end, to show whether it is in the way."""
        while self._waiting:
            own = {self._workloads[called].root for called in self._waiting}
            others = {c for c, w in self._workloads.items() if w.root not in own}
            holding = {c for c in others if self._workloads[c].pods or self._workloads[c].charges}
            named = {holder for c in self._waiting for holder in self._holders(c)}
            if ending := (holding & named) or holding or (others & named) or others:
                self._end(dict.fromkeys(ending, Basis.UNBOUNDED))
                continue
            # One that never starts can keep the others waiting.
            stuck = [c for c in self._waiting if not self._holders(c) & self._waiting]
            for called in stuck or list(self._waiting):
                self._starts[called] = _never(called, self._workloads[called])
                self._waiting.remove(called)

    def _holders(self, called: WorkloadName) -> set[WorkloadName]:
        refusal = self._workloads[called].refusal
        held = map(uid, refusal.why.holders if refusal else ())
        return {self._by_uid[key] for key in held if key in self._by_uid} - {called}

    def _see(self, cluster: Snapshot) -> None:
        self._workloads = found = _users_workloads(cluster)
        self._by_uid = {key: called for called, w in found.items() for key in w.related_uids}

    def _end(self, ending: Mapping[WorkloadName, Basis]) -> None:
        for called in self._waiting:
            self._progress[called].holders |= self._holders(called)
        round_ = len(self._ended)
        for called, basis in sorted(ending.items()):
            own, workload = self._progress[called], self._workloads[called]
            if basis is Basis.UNBOUNDED and own.waited_for and _has_limit(own):
                basis = Basis.LIMITS  # it is late only because of what it waited for
            end = End(str(called), None if self._now == inf else round(self._now), basis)
            self._ended.append(_Ended(called, workload, round_, [*own.waited_for, end]))
            if called in self._waiting:
                note = f"its time limit ends it after {duration(self._now)}, while it still waits"
                self._starts[called] = Start(*called[:2], None, Basis.NEVER, note=note)
                self._waiting.remove(called)
        if self._waiting:
            _delete(self._watcher, [self._workloads[called] for called in ending])
            self._take_in(self._settle())

    def _take_in(self, idle: IdleState, since: float | None = None) -> None:
        """`since` is given where a timer has acted, at some moment from then until now."""
        if idle.loop:
            when = f" after {duration(self._now)}" if self._now < inf else ""
            raise LabError(f"no start can be told{when}: {some(idle.loop)} keep being evicted")
        placed = {key for own in self._progress.values() for key in own.pods}
        self._see(idle.snapshot)
        found = self._workloads
        evicted = [c for c, w in found.items() if self._progress[c].follow(w, self._now)]
        started = {c: w for c, w in found.items() if not placed >= self._progress[c].pods}
        for called, workload in started.items() if since is None else ():
            self._progress[called].waited_for = self._waited_for(called, workload)
        self._note_starts(self._now if since is None else since)
        if started or evicted or since is None:
            self._changed = self._now
        had_choice = self._waiting and _had_choice(list(started.values()), idle.snapshot)
        if self._now < inf and (evicted or had_choice):
            self._note_chance()
        for called in self._waiting - found.keys():
            raise LabError(f"{called} has gone from the copy, which cannot show when it starts")

    def _note_starts(self, since: float) -> None:
        running = {c for c, w in self._workloads.items() if w.state is State.RUNNING}
        for called in self._waiting & running:
            ends = self._progress[called].waited_for
            self._starts[called] = _start(called, ends, since, self._now)
        self._waiting -= running

    def _waited_for(self, called: WorkloadName, workload: Workload) -> list[End]:
        """The last ends that made up the room of a workload which has just started."""

        def closeness(ended: _Ended) -> tuple[bool, ...]:
            shares_nodes = not set(ended.workload.nodes).isdisjoint(workload.nodes)
            is_holder = ended.name in self._progress[called].holders
            return is_holder, shares_nodes, ended.workload.queue == workload.queue

        found, missing = list[_Ended](), _gpus(workload)
        for ended in sorted(self._ended, key=lambda e: (e.round, closeness(e)), reverse=True):
            if not found or (missing > 0 and any(closeness(ended))):
                found.append(ended)
                missing -= _gpus(ended.workload)
        ends = dict.fromkeys(end for ended in reversed(found) for end in ended.chain)
        return sorted(ends, key=lambda end: inf if end.ends_in is None else end.ends_in)


def _has_limit(own: _Progress) -> bool:
    return min(own.limits.run, own.limits.admission, own.limits.budget) < inf


def _users_workloads(cluster: Snapshot) -> dict[WorkloadName, Workload]:
    """Those that can end, which a DaemonSet's pods cannot."""
    agents = {Ref.of(pod) for pod in cluster.all(POD) if is_node_bound(pod)}
    return {
        called: workload
        for called, workload in workloads_in(cluster).items()
        if workload.root not in agents and not called.name.startswith(SENTINEL)
    }


def _state(workloads: Mapping[WorkloadName, Workload]) -> object:
    return {c: (w.state, w.is_steady, w.related_uids, w.charges) for c, w in workloads.items()}


def _gpus(workload: Workload) -> int:
    return sum(map(gpus.requested, workload.pods))


def _had_choice(started: Collection[Workload], cluster: Snapshot) -> bool:
    """Whether these workloads could have had other nodes, which later ones would then feel."""
    pods = [pod for workload in started for pod in workload.pods]
    if not pods or len(started) > 1:
        return bool(pods)
    free = Counter({name(node): gpus.allocatable(node) for node in cluster.all(NODE)})
    for pod in cluster.all(POD):
        free[pod["spec"].get("nodeName")] -= gpus.requested(pod)
    others = free.keys() - {None, pods[0]["spec"]["nodeName"]} if len(pods) == 1 else free.keys()
    return any(free[node] >= min(map(gpus.requested, pods)) for node in others)


def _delete(watcher: Watcher, workloads: Iterable[Workload]) -> None:
    """With their pods and records, for which the garbage collector can take half a minute."""
    roots, cluster = {workload.root for workload in workloads}, watcher.snapshot()
    keys = {k for w in workloads_in(cluster).values() if w.root in roots for k in w.related_uids}
    kinds = {POD, *(kind for observer in CATALOG.observers for kind in observer.records)}
    parts = [obj for kind in kinds for obj in cluster.all(kind) if uid(obj) in keys]
    concurrently(watcher.kube.delete, roots)
    concurrently(watcher.kube.delete, set(map(Ref.of, parts)) - roots)

    def are_gone(now: Snapshot) -> bool:
        return not any(w.root in roots for w in workloads_in(now).values()) and not any(
            uid(obj) in keys for kind in kinds for obj in now.all(kind)
        )

    watcher.start_idle_timeout(TIMEOUT)
    watcher.wait_for("a workload that has ended is still there", are_gone)
    change.wake_controllers(watcher.kube, watcher.snapshot())
    # Showing idle is costly, and starts over at a change. So let the next cycles and retries come.
    for clock in [watcher.fast_forward] * 2 if watcher.fast_forward else ():
        clock.await_quiet()
        clock.jump(1)
        clock.await_quiet()


def _start(called: WorkloadName, ends: list[End], since: float, now: float) -> Start:
    waits = Start(*called[:2], None, Basis.UNBOUNDED, tuple(e.workload for e in ends), tuple(ends))
    if now == inf:
        return waits
    return replace(
        waits,
        starts_in=round(now),
        basis=Basis.HISTORY if any(end.basis is Basis.HISTORY for end in ends) else Basis.LIMITS,
        uncertain=now - since > PRECISION,
        earliest=round(since),
        note="one of its scheduler's timers lets it start" if since < now else None,
    )


def _never(called: WorkloadName, workload: Workload) -> Start:
    refusal = workload.refusal
    # Nothing in a copy answers an admission check, and an unknown obstacle may be the copy's own.
    is_sure = refusal is not None and (
        refusal.outlook in (Outlook.NEVER, Outlook.HELD)
        and refusal.reason is not Reason.ADMISSION_CHECK
    )
    note = f"{refusal.reason}: {refusal.message}" if refusal else workload.note
    return Start(*called[:2], None, Basis.NEVER, uncertain=not is_sure, note=note)
