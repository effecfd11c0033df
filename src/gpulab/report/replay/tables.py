"""A replay's results as rows of text, which the terminal and the page both show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass

from gpulab.replay.results import GroupWaits, Replay, ReplayedJob, ReplayRun

#: How many jobs or loops a finding names. The JSON has them all.
_NAMED = 5


@dataclass(frozen=True)
class SideBySide:
    """A table with a column for each run."""

    heading: str
    #: A row's name, and then its cell for each run.
    rows: list[list[str]]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


_SUMMARY: dict[str, Callable[[ReplayRun], str]] = {
    "Makespan": lambda run: duration(run.makespan),
    "GPU use": lambda run: f"{run.gpu_use:.1%}",
    "Median wait": lambda run: duration(run.wait.p50),
    "95th percentile": lambda run: duration(run.wait.p95),
    "Worst wait": lambda run: duration(run.wait.max),
    "GPU-hours idle while jobs wait": lambda run: f"{run.idle_gpu_hours:,.1f}",
    "Evictions": lambda run: str(run.evictions),
    "GPU-hours lost to evictions": lambda run: f"{run.lost_gpu_hours:,.1f}",
    "Jobs that never start": lambda run: str(run.never_started),
    "Preemption loops": lambda run: str(len(run.loops)),
}


def summary(found: Replay) -> str:
    run = found.runs[0]
    return f"{_count(len(run.jobs), 'job')} on {_count(run.gpus, 'GPU')}"


def tables(found: Replay) -> list[SideBySide]:
    overall = [[name, *map(cell, found.runs)] for name, cell in _SUMMARY.items()]
    by_queue = _waits([run.wait_by_queue for run in found.runs], "")
    by_size = _waits([run.wait_by_size for run in found.runs], " GPU")
    return [
        SideBySide("", overall),
        SideBySide("Wait by queue: median / 95th percentile / worst", by_queue),
        SideBySide("Wait by size: median / 95th percentile / worst", by_size),
    ]


def _waits(runs: Sequence[Sequence[GroupWaits]], unit: str) -> list[list[str]]:
    cells = [{g.name: " / ".join(map(duration, astuple(g.wait))) for g in run} for run in runs]
    counts = {group.name: group.jobs for run in runs for group in run}
    return [
        [f"{_one_line(name)}{unit} ({_count(jobs, 'job')})", *(run.get(name, "") for run in cells)]
        for name, jobs in counts.items()
    ]


def findings(found: Replay, run: ReplayRun) -> Iterator[tuple[str, list[str]]]:
    """Each reason for the exit code 1, with lines of detail."""
    stuck: dict[tuple[bool, str | None], list[ReplayedJob]] = {}
    for job in run.stuck:
        stuck.setdefault((job.start is None, job.reason), []).append(job)
    for (never, reason), jobs in stuck.items():
        what = "never started" if never else "never started again after an eviction"
        yield (
            f"{_count(len(jobs), 'job')} {what}: {reason}",
            _some([f"{job.name}  {job.message}" for job in jobs]),
        )
    if run.loops:
        loops = [f"at {loop.time} s: {', '.join(loop.jobs)}" for loop in run.loops]
        yield _count(len(loops), "preemption loop"), _some(loops)
    if run.over_max_wait:
        longest = sorted(run.jobs, key=lambda job: -(job.wait or 0))[: run.over_max_wait]
        yield (
            f"{_count(len(longest), 'job')} waited longer than {found.max_wait:.15g} s",
            _some([f"{job.name}  {job.wait} s" for job in longest]),
        )


def notes(found: Replay) -> list[str]:
    timers = {run.scheduler: run.not_to_scale for run in found.runs}
    return [
        *found.notes,
        *(
            f"Not to scale, since {scheduler} times them by the wall clock: {'; '.join(names)}."
            for scheduler, names in timers.items()
            if names
        ),
    ]


def _some(lines: list[str]) -> list[str]:
    if (more := len(lines) - _NAMED) > 1:
        lines = [*lines[:_NAMED], f"and {more:,} more"]
    return list(map(_one_line, lines))


def _one_line(text: str) -> str:
    """A line end in a name would start what looks like a row of its own."""
    return text.replace("\n", r"\n").replace("\t", r"\t")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
