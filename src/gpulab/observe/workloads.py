"""Every workload's state: its pods, and what each scheduler said, put together."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.kube.objects import POD, Kind, Ref, deleting, is_true, phase, uid
from gpulab.observe import placement, undecided, unlisted
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Gang, Observer, Refusal, Verdict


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
    at_rest: bool
    #: The UIDs of the objects on which an eviction of it may be reported.
    subjects: frozenset[str]
    #: The kind in which a person can read its scheduler's verdict.
    evidence: Kind
    #: What is known of it while it is undecided.
    note: str | None = None
    #: It has finished, and not with success.
    failed: bool = False

    @property
    def key(self) -> str:
        return f"{self.root.namespace}/{self.name}"

    @property
    def ready(self) -> int:
        return sum(is_true(pod, "Ready") for pod in self.pods)

    @property
    def nodes(self) -> list[str]:
        return sorted({pod["spec"]["nodeName"] for pod in self.pods})


def judge(gang: Gang, snapshot: Snapshot, observers: Sequence[Observer]) -> Workload:
    """Ask each observer in turn, up to the first whose scheduler holds the gang back."""
    verdicts: list[Verdict] = []
    for observer in observers:
        if verdict := observer.verdict(gang, snapshot):
            verdicts.append(verdict)
            if verdict.withheld:
                break
    size = next((verdict.size for verdict in verdicts if verdict.size is not None), gang.size)
    refusal = next((verdict.refusal for verdict in verdicts if verdict.refusal), None)
    if refusal and (refusal.inferred or refusal.cause is not Cause.QUOTA):
        refused = filter(placement.was_refused, gang.pods)
        asked = (resource for pod in refused for resource in resources.requests(pod))
        refusal = unlisted.corrected(refusal, asked, snapshot)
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

    final = refusal is not None and not refusal.transient and not starting
    waits = state in (State.PENDING, State.PARTIAL)
    queue = next((verdict.queue for verdict in verdicts if verdict.queue), None)
    return Workload(
        name=gang.name,
        root=Ref.of(gang.root),
        state=state,
        pods=running,
        size=size,
        queue=queue,
        refusal=refusal,
        at_rest=final if waits else state is not State.UNDECIDED,
        subjects=frozenset(map(uid, (gang.root, *gang.pods, *records))),
        evidence=Kind.of(records[-1]) if records else POD,
        note=undecided.explain(gang, queue, snapshot) if state is State.UNDECIDED else None,
        failed=gang.failed,
    )
