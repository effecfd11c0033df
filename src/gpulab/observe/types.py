"""Types shared by the observers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

from gpulab.documents import Obj
from gpulab.kube.objects import Kind
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Cause as Cause
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot

#: Phrases that name a reason, tried in order. Each has a space in it, so no name can match one.
Phrases = Sequence[tuple[str, Reason]]


def reason_in(message: str, phrases: Phrases) -> Reason:
    return next((reason for phrase, reason in phrases if phrase in message), Reason.UNEXPLAINED)


@dataclass(frozen=True)
class Refusal:
    scheduler: str
    why: Explanation
    #: The scheduler's own message.
    message: str
    #: The reason was derived, since the scheduler did not state it for this workload.
    inferred: bool = False
    #: The scheduler is making room, so this will not last.
    transient: bool = False
    #: `why` is only what the message states. The numbers of the verdict's requests must show it.
    stated_only: bool = False
    #: The scheduler looked for nodes, and found none.
    at_nodes: bool = False
    #: The parts of the message that gpulab does not know.
    unevaluated: tuple[str, ...] = ()
    #: The reason for which it waits now, where `why` is a lasting obstacle that it meets later.
    present: Reason | None = None
    #: The flavors or nodes that it waits for, which others in its queue may want too.
    contested: frozenset[str] = frozenset()

    @property
    def reason(self) -> Reason:
        return self.why.reason

    @property
    def cause(self) -> Cause:
        return self.why.reason.family

    @property
    def outlook(self) -> Outlook:
        return self.why.prospect

    def matches(self, because: str) -> bool:
        return any(reason.matches(because) for reason in (self.reason, self.present) if reason)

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


#: The gangs that one object and its pods make up.
Gangs = Callable[[Obj, Sequence[Obj], Snapshot], list[Gang]]


@dataclass(frozen=True)
class Charge:
    """GPUs that a queue has set aside for a gang, whether or not its pods run."""

    scheduler: str
    queue: str
    flavor: str
    gpus: float


@dataclass(frozen=True)
class Domains:
    """Sets of nodes, one of which must take a whole gang."""

    #: What a domain is called: a node label, or a tier.
    level: str
    nodes: tuple[frozenset[str], ...]


@dataclass(frozen=True)
class FirstPodPicks:
    """A rule by which all of a gang's pods must follow its first one into one of these domains."""

    reason: Reason
    fix: str
    #: None if they are not known.
    domains: Domains | None


@dataclass(frozen=True)
class NodeRule:
    """A rule that keeps a pod to some of the nodes."""

    reason: Reason
    allowed: frozenset[str]
    fix: str
    #: Why the rule may not hold for good, if so. It then cannot deny a turn.
    doubt: str | None = None
    picks: FirstPodPicks | None = None


@dataclass(frozen=True)
class Request:
    """One way in which a gang could start: the pods that need nodes, and its scheduler's terms."""

    #: Pods or templates, each with a count.
    pods: Sequence[tuple[Obj, int]]
    domains: Domains | None = None
    queue_nodes: NodeRule | None = None
    #: Each limit of its queues that it does not fit under now.
    bounds: tuple[Explanation, ...] = ()
    #: The flavors that it would use.
    flavors: tuple[str, ...] = ()
    #: The scheduler looks at the nodes first, and so never picks this way where they do not fit.
    checks_nodes: bool = True
    #: The rules that bear on it, and that gpulab does not evaluate.
    unevaluated: tuple[str, ...] = ()
    #: Why room for its pods would not promise a turn, if it would not.
    doubt: str | None = None
    #: The policy that keeps it from preempting workloads which it otherwise could.
    no_preemption: str | None = None


@dataclass(frozen=True)
class Peers:
    """The pods of a group that no object owns. Each is a gang, and they were admitted together."""

    #: The UIDs of those that have nodes.
    placed: frozenset[str]
    #: One of each sort among the others, with a count.
    waiting: Sequence[tuple[Obj, int]]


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
    charges: tuple[Charge, ...] = ()
    #: The pods that it would have, each with a count, where it has none yet.
    templates: Sequence[tuple[Obj, int]] = ()
    #: Each way in which it could start.
    requests: Sequence[Request] = ()
    #: For a gang that has got past this scheduler: each way in which it could if it came again.
    retries: Sequence[Request] = ()
    peers: Peers | None = None
    #: The queue in which it competes, where `queue` only leads to that.
    competes_in: str | None = None
    #: Where its pods' own priority is not the one that orders the queue.
    priority: int | None = None
    #: Why the scheduler is silent about it, where that is known.
    note: str | None = None


@dataclass(frozen=True)
class Flavor:
    """One queue's GPUs of one type."""

    name: str
    quota: float
    used: float
    borrowed: float
    reserved: float = 0


@dataclass(frozen=True)
class Queue:
    scheduler: str
    name: str
    #: The GPUs that it is promised; None where it has no such bound.
    quota: float | None
    #: All that counts against its quota.
    used: float
    #: The part of `used` that is beyond its quota.
    borrowed: float = 0
    #: The part of `used` that is set aside for pods which do not run yet.
    reserved: float = 0
    flavors: tuple[Flavor, ...] = ()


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
    #: Asked only about a gang for which no scheduler has answered.
    UNKNOWN_SCHEDULER = 4
    #: The API server can refuse a pod at any of those stages, so a scheduler's word comes first.
    POD_CREATION = 5


class Observer:
    """Reads one controller's decisions from a snapshot. Only `verdict` must be overridden."""

    #: The kinds that it reads, besides pods, nodes and events.
    kinds: ClassVar[tuple[Kind, ...]] = ()
    #: The kinds that the controller makes for each workload, and that go when the workload does.
    records: ClassVar[tuple[Kind, ...]] = ()
    #: The kind in which a person can read a queue's quota and use.
    queue_kind: ClassVar[Kind | None] = None
    stage: ClassVar[Stage] = Stage.SCHEDULING
    #: How to read a Workload or PodGroup as a gang, for a workload whose own kind is unknown.
    record_gangs: ClassVar[Mapping[Kind, Gangs]] = {}
    #: For an API version that it reads, an older one that it can read as well.
    older_versions: ClassVar[Mapping[str, str]] = {}

    def verdict(self, gang: Gang, snapshot: Snapshot, /) -> Verdict | None:
        """The controller's decision on a gang, or None if it has nothing to do with the gang."""
        raise NotImplementedError

    def eviction(self, obj: Obj, /) -> Eviction | None:
        """The eviction that one version of one object reports, if any."""
        return None

    def queues(self, snapshot: Snapshot, /) -> Iterable[Queue]:
        return ()

    def shared_gpus(self, snapshot: Snapshot, /) -> Iterable[SharedGpu]:
        """The GPUs that the controller has divided among pods."""
        return ()
