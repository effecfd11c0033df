"""Every workload's state: its pods, and what each scheduler has said of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import POD, Kind, Ref, deleting, ended, is_true, name, phase, uid
from gpulab.observe import outlook, replicas
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Charge, Gang, Observer, Refusal, Stage, Verdict


def explain_undecided(gang: Gang, queue: str | None, snapshot: Snapshot) -> str:
    """Say what a gang waits for. A gang that was submitted by hand may have no controller."""
    pods = [pod for pod in gang.pods if not ended(pod)]
    if deleting(gang.root) or any(map(deleting, pods)):
        return "it is stopping"
    if waiting := [pod for pod in pods if phase(pod) != "Running"]:
        return _of_pod(waiting[0], snapshot)
    if warning := _warning(gang.root, snapshot):
        return warning
    if queue:
        return f"queue {queue} has not evaluated it yet"
    if dig(gang.root, "spec", "suspend"):
        return "it is suspended, and names no queue that would resume it"
    return "it has no pods yet"


def _of_pod(pod: Obj, snapshot: Snapshot) -> str:
    spec = pod["spec"]
    if "nodeName" in spec:
        statuses = dig(pod, "status", "containerStatuses", default=[])
        reasons = (dig(status, "state", "waiting", "reason") for status in statuses)
        starting, reason = f"pod {name(pod)} is starting", next(filter(None, reasons), None)
        return f"{starting}: {reason}" if reason else f"{starting} on {spec['nodeName']}"
    if gates := spec.get("schedulingGates"):
        return f"pod {name(pod)} is held by the scheduling gate {gates[0]['name']}"
    asked = f"no scheduler named {spec.get('schedulerName')} has answered"
    return _warning(pod, snapshot) or asked


def _warning(obj: Obj, snapshot: Snapshot) -> str | None:
    last = next(reversed(snapshot.events(obj)), {})
    return f"{last.get('reason')}: {last.get('message')}" if last.get("type") == "Warning" else None


class State(StrEnum):
    #: Every pod that it was admitted for is Running.
    RUNNING = "running"
    #: No pod runs or is starting, and its scheduler has refused it.
    PENDING = "pending"
    #: Some of its pods run, and some do not.
    PARTIAL = "partial"
    FINISHED = "finished"
    #: Anything else: starting, stopping, or not yet looked at.
    UNDECIDED = "undecided"


_WAITING = (State.PENDING, State.PARTIAL)


@dataclass(frozen=True)
class Workload:
    name: str
    root: Ref
    state: State
    #: Its Running pods.
    pods: tuple[Obj, ...]
    #: How many pods would make it whole.
    size: int
    queue: str | None
    refusal: Refusal | None
    #: Nothing is under way: it stays as it is until something else changes.
    is_steady: bool
    #: The UIDs of the objects on which an eviction of it may be reported.
    related_uids: frozenset[str]
    #: The kind in which a person can read its scheduler's verdict.
    status_kind: Kind
    #: What is known of it while it is undecided.
    note: str | None = None
    #: It has finished, and not with success.
    failed: bool = False
    charges: tuple[Charge, ...] = ()
    #: The kind of the record that holds it back, and the queue in which it competes there.
    queue_key: tuple[Kind, str] | None = None
    #: Its order in that queue, lowest first: by priority, then by age.
    rank: tuple[int, str] = (0, "")
    #: How many of its pods, or of those that it would have, ask for each number of GPUs.
    asks: Mapping[int, int] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.root.namespace}/{self.name}"

    @property
    def ready(self) -> int:
        return sum(is_true(pod, "Ready") for pod in self.pods)

    @property
    def nodes(self) -> list[str]:
        return sorted({pod["spec"]["nodeName"] for pod in self.pods})


def judge(
    gang: Gang, snapshot: Snapshot, observers: Sequence[Observer], *, in_full: bool = True
) -> Workload:
    """A gang's state. Without `in_full`, a refusal is left as its scheduler gave it."""
    verdicts = _verdicts(gang, snapshot, observers)
    if not any(each.refusal for each in verdicts) and (ahead := replicas.ahead_of(gang, snapshot)):
        verdicts = [replace(each, charges=()) for each in _verdicts(ahead, snapshot, observers)]
    size = next((verdict.size for verdict in verdicts if verdict.size is not None), gang.size)
    refusal = next((verdict.refusal for verdict in verdicts if verdict.refusal), None)
    records = [verdict.record for verdict in verdicts if verdict.record]
    running = tuple(pod for pod in gang.pods if phase(pod) == "Running")
    leaving = any(map(deleting, running)) or any(verdict.withheld for verdict in verdicts)
    # A real kubelet takes seconds to start a pod; a partly placed gang must not count as pending.
    starting = any("nodeName" in pod["spec"] and phase(pod) == "Pending" for pod in gang.pods)

    if gang.finished:
        state, refusal = State.FINISHED, None
    elif starting and not running:
        state, refusal = State.UNDECIDED, None
    elif not running:
        state = State.PENDING if refusal else State.UNDECIDED
    elif leaving:
        state = State.UNDECIDED
    elif len(running) >= size:
        state, refusal = State.RUNNING, None
    else:
        state = State.PARTIAL

    last = next((verdict for verdict in verdicts if verdict.refusal), Verdict())
    if refusal and in_full:
        refusal = outlook.work_out(refusal, verdicts, gang, snapshot)
    final = refusal is not None and not refusal.transient and not starting
    queue = next((verdict.queue for verdict in verdicts if verdict.queue), None)
    status_kind = Kind.of(records[-1]) if records else POD
    competes_in = last.competes_in or last.queue
    of_pods = max((pod["spec"].get("priority", 0) for pod in gang.pods), default=0)
    priority = of_pods if last.priority is None else last.priority
    return Workload(
        name=gang.name,
        root=Ref.of(gang.root),
        state=state,
        pods=running,
        size=size,
        queue=queue,
        refusal=refusal,
        is_steady=final if state in _WAITING else state is not State.UNDECIDED,
        related_uids=frozenset(map(uid, (gang.root, *gang.pods, *records))),
        status_kind=status_kind,
        note=_note(gang, queue, verdicts, snapshot) if state is State.UNDECIDED else None,
        failed=gang.failed,
        charges=tuple(charge for verdict in verdicts for charge in verdict.charges),
        queue_key=(status_kind, competes_in) if competes_in else None,
        rank=(-priority, gang.root["metadata"]["creationTimestamp"]),
        asks=_asks(gang, last) if state in _WAITING else {},
    )


def _verdicts(gang: Gang, snapshot: Snapshot, observers: Sequence[Observer]) -> list[Verdict]:
    """Ask each observer in turn, up to the first whose scheduler holds the gang back."""
    verdicts, is_claimed = list[Verdict](), False
    for observer in observers:
        if is_claimed and observer.stage is Stage.UNKNOWN_SCHEDULER:
            continue
        if verdict := observer.verdict(gang, snapshot):
            verdicts.append(verdict)
            is_claimed |= observer.stage is Stage.SCHEDULING
            if verdict.withheld:
                break
    return verdicts


def _note(gang: Gang, queue: str | None, verdicts: list[Verdict], snapshot: Snapshot) -> str:
    stated = next((verdict.note for verdict in verdicts if verdict.note), None)
    return stated or explain_undecided(gang, queue, snapshot)


def _asks(gang: Gang, verdict: Verdict) -> Mapping[int, int]:
    counted = Counter[int]()
    for pod, count in verdict.templates or [(pod, 1) for pod in gang.pods if not ended(pod)]:
        counted[gpus.requested(pod)] += count
    return dict(counted)
