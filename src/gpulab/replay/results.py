"""What became of each job in a replay, and each run's figures. Times are the trace's seconds."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil, inf
from statistics import fmean
from typing import TypeVar

from gpulab.replay.trace import TraceJob

_T = TypeVar("_T")
_HOUR = 3600
#: The fewest GPUs of each size of job, and its name.
_SIZES = {0: "0", 1: "1", 2: "2-4", 5: "5-8", 9: "9-32", 33: "33+"}


@dataclass(frozen=True)
class RunInterval:
    """One stretch in which a job ran."""

    start: float
    end: float
    evicted: bool = False


@dataclass(frozen=True)
class Stuck:
    """Why a job still waited when nothing was left to happen."""

    reason: str
    #: The scheduler's own words.
    message: str


@dataclass
class JobHistory:
    job: TraceJob
    #: The trace's name for its queue, or else that of the queue that it was put in.
    queue: str
    stints: list[RunInterval] = field(default_factory=list)
    evictions: int = 0
    stuck: Stuck | None = None
    #: For each stint, the GPUs of each product that it held. Empty if the lab has one product.
    placements: list[Counter[str]] = field(default_factory=list)

    @property
    def start(self) -> float | None:
        """When the job last started."""
        return self.stints[-1].start if self.stints else None

    @property
    def end(self) -> float | None:
        return self.stints[-1].end if self.stints and not self.stints[-1].evicted else None


@dataclass(frozen=True)
class Loop:
    """Jobs that kept being evicted while no time passed."""

    time: float
    jobs: tuple[str, ...]


@dataclass(frozen=True)
class WaitSpread:
    """By nearest rank."""

    p50: float
    p95: float
    max: float


@dataclass(frozen=True)
class GroupWaits:
    #: A queue, a range of GPUs for a whole job, or the products that its jobs ask for.
    name: str
    jobs: int
    wait: WaitSpread


@dataclass(frozen=True)
class ProductUse:
    name: str
    gpus: int
    gpu_use: float


@dataclass(frozen=True)
class ReplayedJob:
    name: str
    queue: str
    #: For all its pods.
    gpus: int
    #: The GPU products that it asks for, with `|` between them. None if any will do.
    product: str | None
    submit: float
    #: Its last start. None if it never ran.
    start: float | None
    #: None if it never ran to its end.
    end: float | None
    #: All its time in the queue. A job with no `end` has waited until the end of the run.
    wait: float
    evictions: int
    stints: list[RunInterval]
    #: Why it still waited when nothing was left to happen, and what its scheduler said.
    reason: str | None
    message: str | None


def full_wait(job: ReplayedJob) -> float:
    """A job that is left waiting must not look better for a run that ends sooner."""
    return inf if job.end is None else job.wait


@dataclass(frozen=True)
class Deviation:
    real: float
    replayed: float
    #: The difference as a share of `real`, positive if the replay has more. None if that is 0.
    relative: float | None


@dataclass(frozen=True)
class ReplayError:
    """How far a run is from what happened, over the jobs whose real start the trace has."""

    jobs: int
    makespan: Deviation
    #: From submission to the last start, or for a job that never starts to the end of the run.
    mean_wait: Deviation
    #: The seconds between each job's real start and its replayed one.
    start: WaitSpread


@dataclass(frozen=True)
class RunConditions:
    """What a run was made with."""

    scheduler: str
    version: str
    configuration: str | None
    #: The files and the shape that `--config` gave it.
    configured_by: list[str]
    #: From 1. Runs that differ only in this are repeats of each other.
    repeat: int
    gpus: int
    #: The GPUs that each of the trace's queues is promised, for those that have such a number.
    quotas: dict[str, float]
    #: What the scheduler times by the wall clock.
    not_to_scale: list[str]
    #: Why another run with the same input may differ. None if it will not.
    random: str | None

    @property
    def title(self) -> str:
        configuration = f" ({self.configuration})" if self.configuration else ""
        return f"{self.scheduler} {self.version}{configuration}"


@dataclass(frozen=True)
class ReplayRun(RunConditions):
    makespan: float
    #: The share of the GPUs, from 0 to 1, whose work over the makespan was not lost.
    gpu_use: float
    #: The same until the last submission. None if all the jobs came at once.
    gpu_use_in_window: float | None
    products: list[ProductUse]
    wait: WaitSpread
    wait_by_queue: list[GroupWaits]
    wait_by_size: list[GroupWaits]
    wait_by_product: list[GroupWaits]
    #: While a job was waiting for GPUs.
    idle_gpu_hours: float
    evictions: int
    #: The work that evicted jobs had to do again.
    lost_gpu_hours: float
    never_started: int
    over_max_wait: int
    loops: list[Loop]
    jobs: list[ReplayedJob]
    #: None if the trace has no real starts.
    error: ReplayError | None = None

    @property
    def stuck(self) -> list[ReplayedJob]:
        """The jobs that never started, or never started again after an eviction."""
        return [job for job in self.jobs if job.end is None]

    @property
    def has_findings(self) -> bool:
        return bool(self.stuck or self.loops or self.over_max_wait)


@dataclass(frozen=True)
class Window:
    """The part of a trace that was replayed."""

    #: As `--start` and `--end` gave them.
    start: str | None
    end: str | None
    #: The date of second 0, in a trace of dates.
    origin: str | None


@dataclass(frozen=True)
class Size:
    pool: str
    nodes: int


@dataclass(frozen=True)
class SizeTried:
    nodes: int
    #: The target's statistic. None if jobs that never start leave it with no bound.
    wait: float | None
    meets: bool


@dataclass(frozen=True)
class Sizing:
    pool: str
    #: How many nodes it has in the shape or the capture.
    nodes_now: int
    #: The target: p50, p95, max or mean, and the seconds that this wait may have.
    statistic: str
    seconds: float
    tried: list[SizeTried]
    #: Where no size meets the target: which jobs wait too long in the largest, and why.
    limit: str | None


@dataclass(frozen=True)
class Replay:
    #: The name of the trace's file.
    trace: str
    window: Window
    notes: list[str]
    max_wait: float | None
    runs: list[ReplayRun]
    #: The title of each run that was planned and has no result.
    unfinished: list[str]
    #: With `--size`: the fewest nodes that meet the target, if any do, and the search for them.
    size: Size | None = None
    sizing: Sizing | None = None

    @property
    def exit_code(self) -> int:
        if self.sizing:  # a size that is too small is expected to have findings
            chosen = [
                runs
                for runs, tried in zip(self.repeats, self.sizing.tried, strict=True)
                if tried.meets
            ][:1]
            return int(not chosen or any(run.has_findings for run in chosen[0]))
        return int(any(run.has_findings for run in self.runs))

    @property
    def repeats(self) -> list[list[ReplayRun]]:
        """The runs of each scheduler, version and configuration."""
        return list(_grouped(self.runs, lambda run: run.title).values())


def measure(
    histories: Sequence[JobHistory],
    loops: Sequence[Loop],
    conditions: RunConditions,
    products: Mapping[str, int],
    max_wait: float | None,
) -> ReplayRun:
    """`products` has the lab's number of GPUs of each product."""
    makespan = _plain(max((stint.end for each in histories for stint in each.stints), default=0))
    last_submit = max(history.job.submit for history in histories)
    end = max(makespan, last_submit)
    jobs = [_job(history, end) for history in histories]
    stints = [(stint, job.gpus) for job in jobs for stint in job.stints]
    lost = sum((stint.end - stint.start) * gpus for stint, gpus in stints if stint.evicted)
    return ReplayRun(
        **vars(conditions),
        makespan=makespan,
        gpu_use=_use(stints, conditions.gpus, makespan),
        gpu_use_in_window=_use(stints, conditions.gpus, last_submit) if last_submit else None,
        products=[
            ProductUse(name, gpus, _use(held, gpus, makespan))
            for name, gpus in sorted(products.items())
            for held in [stints if len(products) == 1 else _stints_on(name, histories)]
        ],
        wait=spread(job.wait for job in jobs),
        wait_by_queue=_group_waits(by_queue(jobs)),
        wait_by_size=_group_waits(by_size(jobs)),
        wait_by_product=_group_waits(by_product(jobs)),
        idle_gpu_hours=round(_idle_while_waiting(jobs, conditions.gpus, end) / _HOUR, 4),
        evictions=sum(job.evictions for job in jobs),
        lost_gpu_hours=round(lost / _HOUR, 4),
        never_started=sum(job.start is None for job in jobs),
        over_max_wait=0 if max_wait is None else sum(job.wait > max_wait for job in jobs),
        loops=[Loop(_plain(loop.time), loop.jobs) for loop in loops],
        jobs=jobs,
        error=_error(histories, end),
    )


def _error(histories: Iterable[JobHistory], end_of_run: float) -> ReplayError | None:
    known = [
        (each.job, each.job.start, end_of_run if each.end is None else each.stints[-1].start)
        for each in histories
        if each.job.start is not None
    ]
    if not known:
        return None

    def deviation(
        figure: Callable[[Iterable[float]], float], add: Callable[[TraceJob], float]
    ) -> Deviation:
        real = figure(start + add(job) for job, start, _ in known)
        replayed = figure(start + add(job) for job, _, start in known)
        relative = round(replayed / real - 1, 4) if real else None
        return Deviation(round(real, 3), round(replayed, 3), relative)

    return ReplayError(
        jobs=len(known),
        makespan=deviation(max, lambda job: job.duration),
        mean_wait=deviation(fmean, lambda job: -job.submit),
        start=spread(_plain(round(abs(real - replayed), 3)) for _, real, replayed in known),
    )


def _job(history: JobHistory, end_of_run: float) -> ReplayedJob:
    start, end = history.start, history.end
    queued = in_queue(history.job.submit, history.stints, end_of_run)
    return ReplayedJob(
        name=history.job.name,
        queue=history.queue,
        gpus=history.job.total_gpus,
        product="|".join(history.job.products) or None,
        submit=_plain(history.job.submit),
        start=None if start is None else _plain(start),
        end=None if end is None else _plain(end),
        wait=_plain(round(sum(until - since for since, until in queued), 6)),
        evictions=history.evictions,
        stints=[RunInterval(_plain(s.start), _plain(s.end), s.evicted) for s in history.stints],
        reason=history.stuck.reason if history.stuck else None,
        message=history.stuck.message if history.stuck else None,
    )


def in_queue(
    submit: float, stints: Sequence[RunInterval], end_of_run: float
) -> Iterator[tuple[float, float]]:
    """The start and the end of each stretch in which a job waited."""
    since = submit
    for stint in stints:
        yield since, stint.start
        since = stint.end
    if not stints or stints[-1].evicted:
        yield since, end_of_run


def _plain(seconds: float) -> float:
    """Whole seconds are written without a fraction."""
    return int(seconds) if seconds == int(seconds) else seconds


def _use(stints: Iterable[tuple[RunInterval, int]], gpus: int, until: float) -> float:
    """The share of the GPUs that did work which was kept. Each stint comes with its GPUs."""
    kept = ((stint, held) for stint, held in stints if not stint.evicted and stint.start < until)
    work = sum((min(stint.end, until) - stint.start) * held for stint, held in kept)
    return round(work / (gpus * until), 4) if gpus and until else 0


def _stints_on(product: str, histories: Iterable[JobHistory]) -> list[tuple[RunInterval, int]]:
    return [
        (stint, held[product])
        for history in histories
        for stint, held in zip(history.stints, history.placements, strict=True)
    ]


def spread(waits: Iterable[float]) -> WaitSpread:
    ranked = sorted(waits)
    return WaitSpread(*(ranked[ceil(len(ranked) * percent / 100) - 1] for percent in (50, 95, 100)))


def by_queue(jobs: Iterable[ReplayedJob]) -> dict[str, list[ReplayedJob]]:
    return _grouped(sorted(jobs, key=lambda job: job.queue), lambda job: job.queue)


def by_size(jobs: Iterable[ReplayedJob]) -> dict[str, list[ReplayedJob]]:
    def size(job: ReplayedJob) -> str:
        return _SIZES[max(fewest for fewest in _SIZES if fewest <= job.gpus)]

    return _grouped(sorted(jobs, key=lambda job: job.gpus), size)


def by_product(jobs: Iterable[ReplayedJob]) -> dict[str, list[ReplayedJob]]:
    """The jobs that ask for GPUs, by the products that they take."""
    ordered = sorted((job for job in jobs if job.gpus), key=lambda job: job.product or "")
    return _grouped(ordered, lambda job: job.product or "any")


def _grouped(items: Iterable[_T], key: Callable[[_T], str]) -> dict[str, list[_T]]:
    groups: dict[str, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _group_waits(groups: Mapping[str, Sequence[ReplayedJob]]) -> list[GroupWaits]:
    return [
        GroupWaits(name, len(jobs), spread(job.wait for job in jobs))
        for name, jobs in groups.items()
    ]


def _idle_while_waiting(jobs: Iterable[ReplayedJob], gpus: int, end_of_run: float) -> float:
    """In GPU-seconds."""
    taken, queued = Counter[float](), Counter[float]()
    for job in filter(lambda job: job.gpus, jobs):
        for since, until in in_queue(job.submit, job.stints, end_of_run):
            queued[since] += 1
            queued[until] -= 1
        for stint in job.stints:
            taken[stint.start] += job.gpus
            taken[stint.end] -= job.gpus
    idle, free, waiting = 0.0, gpus, 0
    for now, then in pairwise(sorted({*taken, *queued})):
        free, waiting = free - taken[now], waiting + queued[now]
        if waiting:
            idle += free * (then - now)
    return idle
