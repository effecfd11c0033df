"""The little that a trace needs of each pod, job and scheduler's record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple

from gpulab.capture.allow_list import CAPTURABLE
from gpulab.components import CATALOG
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.labels import GPU, product_of
from gpulab.kube import objects
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import CRON_JOB, NODE, POD, Kind, annotations_of, condition, labels, phase
from gpulab.kube.times import moment
from gpulab.observe.kinds import family
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Stage

_SCHEDULER_OF = {each.status_kind: each for each in CAPTURABLE.values()}
#: What gives names their meanings. Read these first.
CONTEXT = (PRIORITY_CLASS, *(kind for each in CAPTURABLE.values() for kind in each.history_kinds))
KINDS = tuple(dict.fromkeys([*CONTEXT, NODE, *_SCHEDULER_OF, *family(CATALOG.kinds)]))
#: The labels and annotations by which a pod names its queue, and its PodGroup.
QUEUE_KEYS = tuple(key for each in CAPTURABLE.values() for key in each.queue_keys)
GROUP_KEYS = tuple(row.group_key for row in CATALOG.kinds.values() if row.group_key)
_NO_OBJECTS = Snapshot({})


class Part(Enum):
    """What an object is to its job."""

    POD = auto()
    #: A record of the scheduler that admits the job, or of the one that places its pods.
    ADMISSION = auto()
    GROUP = auto()
    #: An owner that ends, such as a Job, or one that does not, such as a Deployment.
    JOB = auto()
    SERVICE = auto()


class Owner(NamedTuple):
    uid: str
    name: str


class PodSize(NamedTuple):
    gpus: float
    cpu: Decimal
    memory: Decimal
    #: It also claims DRA devices, which may be GPUs.
    has_claims: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Sighting:
    """Times are in seconds since 1970."""

    part: Part
    uid: str
    name: str
    namespace: str
    created: float
    owners: tuple[Owner, ...] = ()
    #: The PodGroup that a pod names.
    group: str | None = None
    queue: str | None = None
    priority: int | None = None
    product: str | None = None
    #: The size of a pod or, for a record, of each sort of pod, with a count.
    sizes: tuple[tuple[PodSize, int], ...] = ()
    started: float | None = None
    ended: float | None = None
    failed: bool = False
    #: Someone has asked for its deletion.
    is_deleted: bool = False
    #: When it was found to have gone, and whether that happened while no one watched.
    gone: float | None = None
    is_lost: bool = False


class Sighter:
    """Cuts objects down. Give it those of `CONTEXT`, and the nodes, before the others."""

    def __init__(self) -> None:
        self._context: dict[objects.Ref, Obj] = {}
        self._cluster = _NO_OBJECTS
        self._products: dict[str, str | None] = {}

    def __call__(self, obj: Obj) -> Sighting | None:
        kind = Kind.of(obj)
        if kind in CONTEXT:
            self._context[objects.Ref.of(obj)] = obj
            self._cluster = _NO_OBJECTS
            return None
        if kind == NODE:
            self._products[objects.name(obj)] = product_of(labels(obj))
            return None
        if kind == POD:
            return self._pod(obj)
        return self._record(obj, kind) if kind in _SCHEDULER_OF else _owner(obj, kind)

    def keep_nodes(self, names: Iterable[str]) -> None:
        """Forget the others, of which an autoscaler makes new ones without end."""
        for gone in set(self._products).difference(names):
            del self._products[gone]

    def _pod(self, pod: Obj) -> Sighting:
        spec, marks = pod["spec"], labels(pod) | annotations_of(pod)
        scheduled, started = condition(pod, "PodScheduled"), dig(pod, "status", "startTime")
        if scheduled.get("status") == "True":
            started = scheduled.get("lastTransitionTime") or started
        return _sighting(
            pod,
            Part.POD,
            group=first_of(marks, GROUP_KEYS),
            queue=first_of(marks, QUEUE_KEYS),
            priority=spec.get("priority"),
            product=self._products.get(spec.get("nodeName"))
            or product_of(spec.get("nodeSelector") or {}),
            sizes=((_size(pod), 1),),
            started=moment(started) if "nodeName" in spec else None,
            ended=_end_of_pod(pod) if objects.ended(pod) else None,
            failed=phase(pod) == "Failed",
        )

    def _record(self, record: Obj, kind: Kind) -> Sighting:
        if (cluster := self._cluster) is _NO_OBJECTS:
            cluster = self._cluster = Snapshot.of(list(self._context.values()))
        scheduler = _SCHEDULER_OF[kind]
        job = scheduler.recorded_job(record, cluster)
        return _sighting(
            record,
            Part.ADMISSION if scheduler.stage is Stage.ADMISSION else Part.GROUP,
            queue=job.queue,
            priority=job.priority,
            product=job.product,
            sizes=tuple((_size(template), count) for template, count in job.pods),
            started=job.started,
            ended=job.ended,
            failed=job.failed,
        )


def first_of(marks: Mapping[str, str], keys: Iterable[str]) -> str | None:
    return next(filter(None, map(marks.get, keys)), None)


def _sighting(obj: Obj, part: Part, **more: Any) -> Sighting:
    above = (each for each in objects.owners(obj) if each["kind"] != CRON_JOB.name)
    return Sighting(
        part=part,
        uid=objects.uid(obj),
        name=objects.name(obj),
        namespace=objects.namespace(obj) or "",
        created=moment(obj["metadata"]["creationTimestamp"]),
        owners=tuple(Owner(each["uid"], each["name"]) for each in above),
        is_deleted=objects.deleting(obj),
        **more,
    )


def _owner(obj: Obj, kind: Kind) -> Sighting:
    row = CATALOG.kinds.get(kind)
    if not (row and row.completes):
        return _sighting(obj, Part.SERVICE)
    gangs, status = row.gangs(obj, [], _NO_OBJECTS), obj.get("status") or {}
    if not (gangs and all(gang.finished for gang in gangs)):
        return _sighting(obj, Part.JOB)
    times = [each.get("lastTransitionTime") for each in status.get("conditions") or ()]
    times += (dig(status, "state", "lastTransitionTime"), status.get("endTime"))
    ended = max(filter(None, times), default=obj["metadata"]["creationTimestamp"])
    return _sighting(obj, Part.JOB, ended=moment(ended), failed=any(gang.failed for gang in gangs))


def _size(pod: Obj) -> PodSize:
    asked = resources.requests(pod)
    portion = sum(each.gpu_portion(pod) for each in CAPTURABLE.values())
    cpu, memory = (asked.get(resource, Decimal(0)) for resource in ("cpu", "memory"))
    return PodSize(int(asked.get(GPU, 0)) or portion, cpu, memory, "resourceClaims" in pod["spec"])


def _end_of_pod(pod: Obj) -> float | None:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    ends = [dig(status, "state", "terminated", "finishedAt") for status in statuses]
    ends += (
        each.get("lastTransitionTime") for each in dig(pod, "status", "conditions", default=[])
    )
    # The deletion timestamp is the end of the grace period.
    deleted = moment(pod["metadata"].get("deletionTimestamp"))
    asked = deleted - pod["metadata"].get("deletionGracePeriodSeconds", 0) if deleted else 0
    last = moment(max(filter(None, ends), default=pod["metadata"]["creationTimestamp"]))
    return max(last, asked) if phase(pod) == "Failed" else last


def newer(old: Sighting | None, new: Sighting) -> Sighting:
    """A later version of an object, with what only the earlier one showed."""
    if old is None:
        return new
    return replace(new, product=new.product or old.product, ended=old.ended or new.ended)
