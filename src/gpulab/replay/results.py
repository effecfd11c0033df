"""What became of each job in a replay, and each run's figures. Times are the trace's seconds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from gpulab.replay.trace import TraceJob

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

    @property
    def start(self) -> float | None:
        """When the job last started."""
        return self.stints[-1].start if self.stints else None

    @property
    def end(self) -> float | None:
        return self.stints[-1].end if self.stints and not self.stints[-1].evicted else None

    @property
    def wait(self) -> float | None:
        """From its submission to its last start."""
        return None if self.start is None else round(self.start - self.job.submit, 6)


@dataclass(frozen=True)
class Loop:
    """Jobs that kept being evicted while no time passed."""

    time: float
    jobs: tuple[str, ...]


@dataclass(frozen=True)
class WaitSpread:
    """Of the jobs that started, by nearest rank. Each is None where there is no such job."""

    p50: float | None
    p95: float | None
    max: float | None


@dataclass(frozen=True)
class GroupWaits:
    #: A queue, or a range of GPUs for a whole job.
    name: str
    jobs: int
    wait: WaitSpread


@dataclass(frozen=True)
class ReplayedJob:
    name: str
    queue: str
    #: For all its pods.
    gpus: int
    submit: float
    #: Its last start. None if it never ran.
    start: float | None
    #: None if it never ran to its end.
    end: float | None
    wait: float | None
    evictions: int
    stints: list[RunInterval]
    #: Why it still waited when nothing was left to happen, and what its scheduler said.
    reason: str | None
    message: str | None


@dataclass(frozen=True)
class ReplayRun:
    scheduler: str
    version: str
    configuration: str | None
    gpus: int
    makespan: float
    #: The share of the GPUs that jobs held over the makespan, from 0 to 1.
    gpu_use: float
    wait: WaitSpread
    wait_by_queue: list[GroupWaits]
    wait_by_size: list[GroupWaits]
    #: While a job that later started was waiting for GPUs.
    idle_gpu_hours: float
    evictions: int
    #: The work that evicted jobs had to do again.
    lost_gpu_hours: float
    never_started: int
    over_max_wait: int
    loops: list[Loop]
    #: What the scheduler times by the wall clock.
    not_to_scale: list[str]
    jobs: list[ReplayedJob]

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.scheduler, self.version, self.configuration)))

    @property
    def stuck(self) -> list[ReplayedJob]:
        """The jobs that never started, or never started again after an eviction."""
        return [job for job in self.jobs if job.end is None]

    @property
    def has_findings(self) -> bool:
        return bool(self.stuck or self.loops or self.over_max_wait)


@dataclass(frozen=True)
class Replay:
    #: The name of the trace's file.
    trace: str
    notes: list[str]
    max_wait: float | None
    runs: list[ReplayRun]

    @property
    def exit_code(self) -> int:
        return int(any(run.has_findings for run in self.runs))


def measure(
    histories: Sequence[JobHistory],
    gpus: int,
    max_wait: float | None,
    *,
    scheduler: str,
    version: str,
    configuration: str | None,
    loops: Sequence[Loop],
    not_to_scale: Sequence[str],
) -> ReplayRun:
    jobs = list(map(_job, histories))
    stints = [(stint, job.gpus) for job in jobs for stint in job.stints]
    makespan = max((stint.end for stint, _ in stints), default=0)
    held = sum((stint.end - stint.start) * size for stint, size in stints)
    lost = sum((stint.end - stint.start) * size for stint, size in stints if stint.evicted)
    waits = [job.wait for job in jobs if job.wait is not None]
    return ReplayRun(
        scheduler=scheduler,
        version=version,
        configuration=configuration,
        gpus=gpus,
        makespan=makespan,
        gpu_use=round(held / (gpus * makespan), 4) if gpus and makespan else 0,
        wait=_waits(jobs),
        wait_by_queue=_grouped(sorted(jobs, key=lambda job: job.queue), lambda job: job.queue),
        wait_by_size=_grouped(sorted(jobs, key=lambda job: job.gpus), _size),
        idle_gpu_hours=round(_idle_while_waiting(jobs, gpus) / _HOUR, 4),
        evictions=sum(job.evictions for job in jobs),
        lost_gpu_hours=round(lost / _HOUR, 4),
        never_started=len(jobs) - len(waits),
        over_max_wait=0 if max_wait is None else sum(wait > max_wait for wait in waits),
        loops=[Loop(_plain(loop.time), loop.jobs) for loop in loops],
        not_to_scale=list(not_to_scale),
        jobs=jobs,
    )


def _job(history: JobHistory) -> ReplayedJob:
    start, end, wait = history.start, history.end, history.wait
    return ReplayedJob(
        name=history.job.name,
        queue=history.queue,
        gpus=history.job.total_gpus,
        submit=_plain(history.job.submit),
        start=None if start is None else _plain(start),
        end=None if end is None else _plain(end),
        wait=None if wait is None else _plain(wait),
        evictions=history.evictions,
        stints=[RunInterval(_plain(s.start), _plain(s.end), s.evicted) for s in history.stints],
        reason=history.stuck.reason if history.stuck else None,
        message=history.stuck.message if history.stuck else None,
    )


def _plain(seconds: float) -> float:
    """Whole seconds are written without a fraction."""
    return int(seconds) if seconds == int(seconds) else seconds


def _waits(jobs: Iterable[ReplayedJob]) -> WaitSpread:
    if not (waits := sorted(job.wait for job in jobs if job.wait is not None)):
        return WaitSpread(None, None, None)
    return WaitSpread(*(waits[ceil(len(waits) * percent / 100) - 1] for percent in (50, 95, 100)))


def _grouped(jobs: Iterable[ReplayedJob], key: Callable[[ReplayedJob], str]) -> list[GroupWaits]:
    groups: dict[str, list[ReplayedJob]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return [GroupWaits(name, len(group), _waits(group)) for name, group in groups.items()]


def _size(job: ReplayedJob) -> str:
    return _SIZES[max(fewest for fewest in _SIZES if fewest <= job.gpus)]


def _idle_while_waiting(jobs: Iterable[ReplayedJob], gpus: int) -> float:
    """In GPU-seconds."""
    taken, queued = Counter[float](), Counter[float]()
    for job in filter(lambda job: job.gpus, jobs):
        since = job.submit
        for stint in job.stints:
            queued[since] += 1
            queued[stint.start] -= 1
            taken[stint.start] += job.gpus
            taken[since := stint.end] -= job.gpus
    idle, free, waiting = 0.0, gpus, 0
    for now, then in pairwise(sorted({*taken, *queued})):
        free, waiting = free - taken[now], waiting + queued[now]
        if waiting:
            idle += free * (then - now)
    return idle
