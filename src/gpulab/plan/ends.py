"""When each captured workload will end: at a limit of its own, or as similar jobs did."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import ceil, inf
from statistics import median

from gpulab.capture.allow_list import CAPTURABLE
from gpulab.capture.model import Capture, CapturedWorkload
from gpulab.components import CATALOG
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import JOB, POD, Kind, Ref, annotations_of, pod_templates
from gpulab.kube.times import moment, seconds
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Stage
from gpulab.runner.durations import DURATION

_SCHEDULER_OF = {each.status_kind: each for each in CAPTURABLE.values()}
#: An estimate needs this many past jobs that ran longer than the job has so far.
_FEWEST_SIMILAR = 3
#: What tells one run of a job from the next: numbers, and a suffix that Kubernetes generated.
_RUN_MARK = re.compile(r"-[bcdfghj-np-tv-xz24-9]{5}$|[-#]?\d+")


@dataclass(frozen=True)
class PastJob:
    name: str
    queue: str | None
    #: For all its pods.
    gpus: int
    duration: float


class Durations:
    """How long past jobs ran, by what makes jobs similar."""

    def __init__(self, jobs: Iterable[PastJob]) -> None:
        self._groups = defaultdict[object, list[float]](list)
        for job in jobs:
            for key in _likenesses(job.name, job.queue, job.gpus):
                self._groups[key].append(job.duration)

    def estimate(self, name: str, queues: Collection[str | None], gpus: int, ran: float) -> float:
        """The median of the most similar jobs that ran longer than `ran`. Infinite with too few."""
        for keys in zip(*(_likenesses(name, queue, gpus) for queue in queues), strict=True):
            longer = [each for key in keys for each in self._groups.get(key, ()) if each > ran]
            if len(longer) >= _FEWEST_SIMILAR:
                return median(longer)
        return inf


def _likenesses(name: str, queue: str | None, gpus: int) -> list[object]:
    """The closest first."""
    return [(queue, gpus, _RUN_MARK.sub("", name)), (queue, gpus), (queue,)]


@dataclass(frozen=True)
class Limits:
    """All are in seconds, and infinite where a workload has no such limit."""

    #: From the moment that all its pods run.
    run: float = inf
    #: From each admission, and over all the admissions that are not over yet.
    admission: float = inf
    budget: float = inf
    #: From the capture, whether or not it runs.
    expiry: float = inf
    #: How long similar jobs ran: for the run that is under way, and for one that has yet to begin.
    expected_now: float = inf
    expected: float = inf
    #: When the run and the admission began that are under way, counted from the capture.
    running_since: float = 0
    admitted_since: float = 0


def limits_of(capture: Capture, past: Durations) -> Iterator[tuple[CapturedWorkload, Limits]]:
    cluster = Snapshot.of(capture.objects)

    def since(time: str | None) -> float:
        return moment(time) - moment(capture.time) if time and capture.time else 0

    for workload in capture.workloads:
        root = next(obj for obj in workload.objects if Ref.of(obj) == workload.root)
        if (row := CATALOG.kinds.get(workload.kind)) and not row.completes:
            yield workload, Limits()  # a service, whose pods are replaced
            continue
        records = [(_SCHEDULER_OF[Kind.of(record)], record) for record in workload.records]
        starts = filter(None, (dig(pod, "status", "startTime") for pod in workload.pods))
        running_since = since(max(starts, default=None))
        deadline = dig(root, "spec", "activeDeadlineSeconds") if workload.kind == JOB else None
        # A Job's deadline starts anew whenever a queue resumes it. Otherwise its wait counts too.
        is_resumed = any(own.stage is Stage.ADMISSION for own, _ in records)
        began = dig(root, "status", "startTime")
        queues = {workload.queue, *(own.queue_position(r, cluster).queue for own, r in records)}
        pods = workload.pods or [t for obj in (root, *workload.records) for t in pod_templates(obj)]
        size = _gpus(workload, pods)
        yield (
            workload,
            Limits(
                run=min(_duration(root, pods), _pod_deadline(root, pods)),
                admission=deadline if deadline and is_resumed else inf,
                budget=min((own.time_limit(record) for own, record in records), default=inf),
                expiry=since(began) + deadline if deadline and began and not is_resumed else inf,
                expected_now=past.estimate(workload.name, queues, size, -running_since),
                expected=past.estimate(workload.name, queues, size, 0),
                running_since=running_since,
                admitted_since=since(workload.started),
            ),
        )


def _gpus(workload: CapturedWorkload, pods: Collection[Obj]) -> int:
    if len(workload.pods) == workload.size:
        return sum(map(gpus.requested, pods))
    return workload.size * max(map(gpus.requested, pods), default=0)


def _duration(root: Obj, pods: Collection[Obj]) -> float:
    stated = (seconds(dig(pod, "metadata", "annotations", DURATION)) for pod in pods)
    longest = max((inf if each is None else each for each in stated), default=inf)
    if Kind.of(root) != JOB or (completions := dig(root, "spec", "completions")) is None:
        return longest
    left = completions - dig(root, "status", "succeeded", default=0)
    return longest * max(1, ceil(float(left / (dig(root, "spec", "parallelism") or 1))))


def _pod_deadline(root: Obj, pods: Collection[Obj]) -> float:
    """A pod's own deadline ends its job only if the pod is not made again."""
    retries = dig(root, "spec", "backoffLimit", default=inf)
    is_last_try = Kind.of(root) == JOB and retries <= dig(root, "status", "failed", default=0)
    if not (is_last_try or Kind.of(root) == POD):
        return inf
    return float(min((pod["spec"].get("activeDeadlineSeconds", inf) for pod in pods), default=inf))


def remove_limits(objects: Iterable[Obj]) -> None:
    """Edit a copy's objects, so that none ends while the copy starts, or as its clock is moved."""
    for obj in objects:
        for own in CAPTURABLE.values():
            own.remove_time_limit(obj)
        # A change to the template of a Deployment or a StatefulSet would roll it out.
        for pod in pod_templates(obj) if Kind.of(obj).group != "apps" else ():
            if "metadata" in pod:
                annotations_of(pod).pop(DURATION, None)
