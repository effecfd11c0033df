"""A captured cluster, in memory.

Its objects are Kubernetes objects in the API versions that gpulab's components use, with only the
fields that scheduling reads. A container's `image` is a digest, as `capture.images` makes it. In
a capture of version 1, it has none.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpulab.documents import Obj
from gpulab.kube.objects import Kind, Ref, name, namespace
from gpulab.observe.reasons import Reason
from gpulab.observe.workloads import State


@dataclass(frozen=True)
class CapturedScheduler:
    #: The name of its component.
    name: str
    #: The tag of its image. This and the namespace are None if its Deployment was not found.
    version: str | None = None
    namespace: str | None = None
    #: The part of its configuration that bears on scheduling. None if that could not be read.
    configuration: Obj | None = None
    #: The flags that bear on scheduling, without their dashes.
    flags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CapturedWorkload:
    """One row of `gpulab status`: a job, one replica of a Deployment, or a bare pod."""

    namespace: str
    name: str
    state: State
    #: Why it waits, if it does.
    reason: Reason | None = None
    #: The queue that it names.
    queue: str | None = None
    #: If it waits, its place from 1, by priority and then age, among all that wait for one quota.
    order: int | None = None
    #: How many pods would make it whole.
    size: int
    #: When it was submitted, and when it was last admitted or else first had a pod on a node.
    created: str
    started: str | None = None
    #: The object that was submitted. It is one of `owners`, `pods` or `records`.
    root: Ref
    #: The objects above its pods, outermost first. Replicas of one Deployment each list it.
    #: An owner of a kind that gpulab cannot run has no `spec`.
    owners: tuple[Obj, ...] = ()
    #: The pods that have not ended. A pod on a node has `spec.nodeName`.
    pods: tuple[Obj, ...] = ()
    #: What its schedulers keep about it, such as a PodGroup, with their status.
    records: tuple[Obj, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def kind(self) -> Kind:
        return self.root.kind

    @property
    def objects(self) -> tuple[Obj, ...]:
        return (*self.owners, *self.pods, *self.records)


#: The `why` of something whose name gpulab has never seen. Its `what` starts with that name, and
#: ends with ` of a KIND` or `, in PLACE`. Anonymizing keeps only that end.
UNKNOWN = "it is not on the allow-list"
#: The `why` of what holds no room and no quota, or is about to give them up.
FINISHED, BEING_DELETED = "they have finished", "they are being deleted"


@dataclass(frozen=True, order=True)
class NotCopied:
    """Something in the cluster that the capture lacks."""

    what: str
    #: Any name from the cluster comes after a colon, where anonymizing cuts it off.
    why: str
    #: False if a copy is known to decide alike without it.
    bears_on_scheduling: bool = True

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


@dataclass(frozen=True, kw_only=True)
class Capture:
    #: The version of Kubernetes, such as `v1.34.3`. None if nothing showed it.
    kubernetes: str | None = None
    #: When the cluster was read, or the newest time in a dump. Ages count back from it. In version
    #: 1, it is when a workload was last submitted or started.
    time: str | None = None
    anonymized: bool = False
    schedulers: tuple[CapturedScheduler, ...] = ()
    #: Nodes, namespaces, queues and all else that is no workload, by kind, namespace and name.
    objects: tuple[Obj, ...] = ()
    #: By namespace and name.
    workloads: tuple[CapturedWorkload, ...] = ()
    #: Pods on nodes that belong to no workload: those of DaemonSets, and the cluster's own.
    other_pods: tuple[Obj, ...] = ()
    left_out: tuple[NotCopied, ...] = ()
    #: The keys of the labels that objects other than nodes lost. None in version 1, which did not
    #: list them, and in which nodes lost labels too.
    dropped_labels: tuple[str, ...] | None = None

    def all(self, kind: Kind) -> list[Obj]:
        """The members of `objects` that are of one kind."""
        return [obj for obj in self.objects if Kind.of(obj) == kind]

    def lacks(self, *kinds: Kind) -> bool:
        """Whether the cluster has, or may have, objects of a kind that was not read."""
        return any(each.what == f"every {kind}" for each in self.left_out for kind in kinds)

    def everything(self) -> Iterator[Obj]:
        yield from self.objects
        yield from self.other_pods
        for workload in self.workloads:
            yield from workload.objects


def in_order(objects: Iterable[Obj]) -> list[Obj]:
    return sorted(objects, key=lambda obj: (str(Kind.of(obj)), namespace(obj) or "", name(obj)))
