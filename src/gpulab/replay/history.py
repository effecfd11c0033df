"""What became of each job in one replay. Times are the trace's seconds."""

from dataclasses import dataclass, field

from gpulab.replay.trace import TraceJob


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
