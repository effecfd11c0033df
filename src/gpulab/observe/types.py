"""Types shared by the observers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from gpulab.documents import Obj
from gpulab.kube.objects import Kind
from gpulab.observe.reasons import Cause as Cause
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot

#: Phrases that name a cause, tried in order.
Phrases = Sequence[tuple[str, Cause]]


def cause_in(message: str, phrases: Phrases) -> Cause:
    return next((cause for phrase, cause in phrases if phrase in message), Cause.UNEXPLAINED)


@dataclass(frozen=True)
class Refusal:
    scheduler: str
    cause: Cause
    #: The scheduler's own message.
    message: str
    #: The cause was derived, since the scheduler did not state it for this workload.
    inferred: bool = False
    #: The scheduler is making room, so this will not last.
    transient: bool = False
    reason: Reason = Reason.UNEXPLAINED

    @property
    def outlook(self) -> Outlook:
        return self.reason.outlook

    def matches(self, because: str) -> bool:
        return because == self.reason or self.cause.matches(because)

    def __str__(self) -> str:
        text = f"{self.scheduler}: {self.message}"
        return f"{text} (inferred)" if self.inferred else text


@dataclass(frozen=True)
class Eviction:
    #: The UID of the object that it was reported on.
    subject: str
    #: The names of its reason: gpulab's own, then the scheduler's.
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Gang:
    """Pods that are admitted whole, as they are before any scheduler's verdict."""

    #: The object that was submitted.
    root: Obj
    name: str
    pods: Sequence[Obj]
    #: How many pods it asks for.
    size: int
    finished: bool = False
    #: It has finished, and not with success.
    failed: bool = False


@dataclass(frozen=True)
class Verdict:
    """One scheduler's decision on a gang."""

    #: The object in which the scheduler records its decision.
    record: Obj | None = None
    queue: str | None = None
    refusal: Refusal | None = None
    #: The gang has not got past this scheduler, so later ones are not asked.
    withheld: bool = False
    #: How many pods it was admitted for, where the scheduler decides that.
    size: int | None = None


@dataclass(frozen=True)
class Queue:
    scheduler: str
    name: str
    #: The GPUs that it is promised; None where it has no such bound.
    quota: float | None
    used: float


@dataclass(frozen=True)
class GpuShare:
    """One pod's part of one GPU."""

    pod: Obj
    #: From 0 to 1, as its scheduler counts it.
    portion: float
    #: In MiB, where the pod asked by memory.
    memory: int | None


@dataclass(frozen=True)
class SharedGpu:
    node: str
    shares: tuple[GpuShare, ...]
    #: The pod that requests the whole GPU on their behalf, if there is one.
    reservation: Obj | None


class Stage(IntEnum):
    """The order in which a workload meets the controllers that can hold it back."""

    OPERATOR = 1
    ADMISSION = 2
    SCHEDULING = 3


@dataclass(frozen=True)
class Observer:
    """How to read one scheduler."""

    #: The kinds that it reads, besides pods, nodes and events.
    kinds: tuple[Kind, ...]
    #: None where this scheduler has nothing to do with the gang.
    verdict: Callable[[Gang, Snapshot], Verdict | None]
    #: The eviction that one version of one object reports, if any.
    eviction: Callable[[Obj], Eviction | None]
    queues: Callable[[Snapshot], Iterable[Queue]] = lambda _: ()
    #: The kinds that it makes for each workload, and that go when the workload does.
    records: tuple[Kind, ...] = ()
    #: The kind in which a person can read a queue's quota and use.
    queue_kind: Kind | None = None
    stage: Stage = Stage.SCHEDULING
    #: The GPUs that it has divided among pods.
    shared_gpus: Callable[[Snapshot], Iterable[SharedGpu]] = lambda _: ()
