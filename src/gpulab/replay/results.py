"""The results of a replay, as its JSON has them. Times are the trace's seconds."""

from dataclasses import dataclass

from gpulab.replay.history import Loop, RunInterval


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
