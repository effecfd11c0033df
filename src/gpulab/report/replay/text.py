"""A replay's results as rows of text: for a terminal, for the page, and as JSON."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass

from rich.text import Text

from gpulab.replay.playback import Tick
from gpulab.replay.results import GroupWaits, Replay, ReplayedJob, ReplayRun, WaitSpread
from gpulab.replay.runs import RunBegan, RunEnded
from gpulab.report.as_json import document
from gpulab.runner.results import Provisioning
from gpulab.support import progress
from gpulab.support.text import columns, counted, duration, one_line, some_lines

#: How many jobs or loops a finding names. The JSON has them all.
_NAMED = 5

#: Seconds between two lines of progress.
_INTERVAL = 5.0


@dataclass(frozen=True)
class SideBySide:
    """A table with a column for each run."""

    heading: str
    #: A row's name, and then its cell for each run.
    rows: list[list[str]]


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)


_SUMMARY: dict[str, Callable[[ReplayRun], str]] = {
    "Makespan": lambda run: duration(run.makespan),
    "GPU use": lambda run: f"{run.gpu_use:.1%}",
    "Median wait": lambda run: _wait(run.wait.p50),
    "95th percentile wait": lambda run: _wait(run.wait.p95),
    "Worst wait": lambda run: _wait(run.wait.max),
    "GPU-hours idle while jobs wait": lambda run: f"{run.idle_gpu_hours:,.1f}",
    "Evictions": lambda run: str(run.evictions),
    "GPU-hours lost to evictions": lambda run: f"{run.lost_gpu_hours:,.1f}",
    "Jobs that never start": lambda run: str(run.never_started),
    "Preemption loops": lambda run: str(len(run.loops)),
}


def summary(found: Replay) -> str:
    run = found.runs[0]
    return f"{counted(len(run.jobs), 'job')} on {counted(run.gpus, 'GPU')}"


def tables(found: Replay) -> list[SideBySide]:
    overall = [[name, *map(cell, found.runs)] for name, cell in _SUMMARY.items()]
    by_queue = _waits([run.wait_by_queue for run in found.runs], one_line)
    by_size = _waits([run.wait_by_size for run in found.runs], _size)
    return [
        SideBySide("", overall),
        SideBySide("Wait by queue: median / 95th percentile / worst", by_queue),
        SideBySide("Wait by job size: median / 95th percentile / worst", by_size),
    ]


def _waits(runs: Sequence[Sequence[GroupWaits]], label: Callable[[str], str]) -> list[list[str]]:
    cells = [{g.name: _spread(g.wait) for g in run} for run in runs]
    counts = {group.name: group.jobs for run in runs for group in run}
    return [
        [f"{label(name)} ({counted(jobs, 'job')})", *(run.get(name, "") for run in cells)]
        for name, jobs in counts.items()
    ]


def _spread(wait: WaitSpread) -> str:
    return "none started" if wait.max is None else " / ".join(map(_wait, astuple(wait)))


def _size(gpus: str) -> str:
    return "1 GPU" if gpus == "1" else f"{gpus} GPUs"


def findings(found: Replay, run: ReplayRun) -> Iterator[tuple[str, list[str]]]:
    """Each reason for the exit code 1, with lines of detail."""
    stuck: dict[tuple[bool, str | None], list[ReplayedJob]] = {}
    for job in run.stuck:
        stuck.setdefault((job.start is None, job.reason), []).append(job)
    for (never, reason), jobs in stuck.items():
        what = "never started" if never else "never started again after an eviction"
        yield (
            f"{counted(len(jobs), 'job')} {what}: {reason}",
            _details([f"{job.name}  {job.message}" for job in jobs]),
        )
    if run.loops:
        loops = [f"at {loop.time} s: {', '.join(loop.jobs)}" for loop in run.loops]
        yield counted(len(loops), "preemption loop"), _details(loops)
    if run.over_max_wait:
        longest = sorted(run.jobs, key=lambda job: -(job.wait or 0))[: run.over_max_wait]
        yield (
            f"{counted(len(longest), 'job')} waited longer than {found.max_wait:.15g} s",
            _details([f"{job.name}  waited {job.wait} s" for job in longest]),
        )


def notes(found: Replay) -> list[str]:
    timers = {run.scheduler: run.not_to_scale for run in found.runs}
    return [
        *found.notes,
        *(
            f"Not to scale, since {scheduler} runs these timers in real time: {'; '.join(names)}."
            for scheduler, names in timers.items()
            if names
        ),
    ]


def _details(lines: Sequence[str]) -> list[str]:
    # A line end in a name would start what looks like a row of its own.
    return list(map(one_line, some_lines(lines, _NAMED)))


class ReplayProgress:
    def __init__(self) -> None:
        self._title, self._said = "", 0.0

    def __call__(self, event: RunBegan | Provisioning | Tick | RunEnded) -> None:
        match event:
            case RunBegan(title):
                self._title, self._said = title, 0.0
                progress.say(f"{title}: start a lab")
            case Provisioning(change):
                progress.say(change)
            case Tick(now, jobs, ended, running, waiting):
                if time.monotonic() - self._said >= _INTERVAL:
                    self._said = time.monotonic()
                    counts = f"{ended} of {jobs} jobs ended, {running} running, {waiting} waiting"
                    progress.say(f"{self._title}: at {duration(now)}, {counts}")
            case RunEnded(seconds, cpu):
                progress.say(
                    f"{self._title}: replayed in {seconds:.1f} s, with {cpu.controllers:.1f} s of "
                    f"CPU for the controllers and {cpu.gpulab:.1f} s for gpulab"
                )


def lines(found: Replay) -> Iterator[Text | str]:
    yield Text.assemble((found.trace, "bold"), f": {summary(found)}\n")
    rows: list[list[Text | str]] = [["", *(Text(run.title, "bold") for run in found.runs)]]
    headings = {}
    for table in tables(found):
        headings[len(rows)] = table.heading
        rows += map(list, table.rows)
    for number, line in enumerate(columns(rows)):
        if headings.get(number):
            yield Text(f"\n{headings[number]}", "bold")
        yield line
    for run in found.runs:
        for finding, details in findings(found, run):
            yield Text(f"\n{run.title}: {finding}", "bold red")
            yield from (f"  {detail}" for detail in details)
    yield ""
    yield from notes(found)


def replay_json(found: Replay) -> str:
    return document(asdict(found))
