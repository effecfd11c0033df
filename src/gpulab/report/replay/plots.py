"""A replay's plots, as points in a box of `WIDTH` by `HEIGHT` whose origin is at the top left."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, log1p

from gpulab.replay.results import ReplayedJob, ReplayRun, Sizing, by_queue, in_queue
from gpulab.support.text import duration

WIDTH, HEIGHT = 900, 200
#: The page has this many colours. The queues that hold the fewest GPU-hours share the last.
_COLOURS = 8
#: A plot of use has this many steps, however many jobs there are.
_STEPS = 450
_LABEL_WIDTH = 60
_TIME_UNITS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 43200, 86400)
_WAIT_MARKS = (0, 60, 300, 1800, 2 * 3600, 12 * 3600, 3 * 86400, 14 * 86400)


@dataclass(frozen=True)
class Series:
    name: str
    colour: int
    #: As an SVG polygon or polyline takes them.
    points: str


@dataclass(frozen=True)
class Diagram:
    series: list[Series]
    #: Positions along each axis, and their labels.
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    #: The height of a queue's quota, or of a target.
    quota: float | None = None
    #: Points that were measured, each with its label.
    dots: Sequence[tuple[float, float, str]] = ()


def use_over_time(run: ReplayRun, runs: Sequence[ReplayRun]) -> Diagram:
    """The GPUs that each queue holds, stacked. All the runs share their axes and one legend."""
    span, named, own = _span(runs), _named_queues(runs), by_queue(run.jobs)
    groups = {queue: own.get(queue, []) for queue in named}
    if others := [job for job in run.jobs if job.queue not in named]:
        groups["other queues"] = others
    top = max(other.gpus for other in runs) or 1
    series, below = [], [0.0] * _STEPS
    for colour, (queue, jobs) in enumerate(groups.items()):
        above = [under + held for under, held in zip(below, _held(jobs, span), strict=True)]
        series.append(Series(queue, colour % _COLOURS, _area(above, below, top)))
        below = above
    return Diagram(series, _time_marks(span, 8), _gpu_marks(run.gpus, top))


def use_against_quota(run: ReplayRun, runs: Sequence[ReplayRun]) -> list[Diagram]:
    """A plot for each queue that has a quota. A queue has the same scale in all the runs."""
    span, found = _span(runs), []
    for colour, queue in enumerate(_named_queues(runs)):
        if (quota := run.quotas.get(queue)) is None:
            continue
        held = [_held((job for job in each.jobs if job.queue == queue), span) for each in runs]
        top = _ceiling([*map(max, held), *(each.quotas.get(queue, 0) for each in runs)])
        outline = _area(held[runs.index(run)], [0.0] * _STEPS, top)
        series = Series(f"{queue}: quota {quota:g}", colour, outline)
        height = round(HEIGHT * (1 - quota / top), 1)
        found.append(Diagram([series], _time_marks(span, 4), [(height, f"{quota:g}")], height))
    return found


def backlog(runs: Sequence[ReplayRun]) -> Diagram:
    """The GPUs that waiting jobs ask for."""
    span = _span(runs)

    def waiting(run: ReplayRun) -> Iterable[tuple[float, float, int]]:
        for job in run.jobs:
            for since, until in in_queue(job.submit, job.stints, span):
                yield since, until, job.gpus

    asked = [_mean_gpus(waiting(run), span) for run in runs]
    top = _ceiling(map(max, asked))
    series = [
        Series(run.title, colour % _COLOURS, _points(_stairs(own, HEIGHT / top)))
        for colour, (run, own) in enumerate(zip(runs, asked, strict=True))
    ]
    return Diagram(series, _time_marks(span, 8), _gpu_marks(top, top))


def _span(runs: Sequence[ReplayRun]) -> float:
    """The length of the time axis."""
    return max(*(run.makespan for run in runs), *(job.submit for job in runs[0].jobs)) or 1


def _named_queues(runs: Sequence[ReplayRun]) -> list[str]:
    """The queues that have a colour of their own."""
    held = defaultdict[str, float](float)
    for job in (job for run in runs for job in run.jobs):
        held[job.queue] += job.gpus * sum(stint.end - stint.start for stint in job.stints)
    largest = sorted(held, key=held.__getitem__, reverse=True)
    return sorted(largest if len(largest) <= _COLOURS else largest[: _COLOURS - 1])


def _ceiling(gpus: Iterable[float]) -> int:
    return ceil(round(max(gpus), 6)) or 1


def _time_marks(span: float, most: int) -> list[tuple[float, str]]:
    days = 86400 * (span // (most * 86400) + 1)
    unit = next((unit for unit in _TIME_UNITS if span / unit <= most), days)
    times = (number * unit for number in range(int(span // unit) + 1))
    return [(round(WIDTH * moment / span, 1), duration(moment)) for moment in times]


def _gpu_marks(most: int, top: int) -> list[tuple[float, str]]:
    return [(round(HEIGHT * (1 - n / top), 1), str(n)) for n in sorted({0, most // 2, most})]


def _held(jobs: Iterable[ReplayedJob], span: float) -> list[float]:
    return _mean_gpus(((s.start, s.end, job.gpus) for job in jobs for s in job.stints), span)


def _mean_gpus(stretches: Iterable[tuple[float, float, int]], span: float) -> list[float]:
    """For each step. A stretch is a start, an end and GPUs, and counts for its part of a step."""
    changes = [0.0] * (_STEPS + 2)
    for start, end, gpus in stretches:
        for moment, change in ((start, gpus), (end, -gpus)):
            step, part = divmod(_STEPS * moment / span, 1)
            changes[int(step)] += change * (1 - part)
            changes[int(step) + 1] += change * part
    return list(accumulate(changes))[:_STEPS]


def _area(above: Sequence[float], below: Sequence[float], top: int) -> str:
    return _points([*_stairs(above, HEIGHT / top), *reversed(_stairs(below, HEIGHT / top))])


def _stairs(values: Sequence[float], scale: float) -> list[tuple[float, float]]:
    return [
        (WIDTH * (step + edge) / _STEPS, HEIGHT - value * scale)
        for step, value in enumerate(values)
        for edge in (0, 1)
    ]


def waits(runs: Sequence[ReplayRun]) -> Diagram:
    """The share of all jobs that end after at most each wait, which is on a logarithmic axis."""
    longest = max([60, *(job.wait for run in runs for job in run.jobs if job.end is not None)])
    # The axis ends at the worst wait, and labels that are close to its label would overlap it.
    marks = [mark for mark in _WAIT_MARKS if _along(mark, longest) < WIDTH - _LABEL_WIDTH]
    series = []
    for colour, run in enumerate(runs):
        places = sorted(_along(job.wait, longest) for job in run.jobs if job.end is not None)
        shares = (bisect_right(places, x) / len(run.jobs) for x in range(WIDTH + 1))
        line = _points((x, HEIGHT * (1 - share)) for x, share in enumerate(shares))
        series.append(Series(run.title, colour % _COLOURS, line))
    return Diagram(
        series,
        [(_along(mark, longest), duration(mark)) for mark in (*marks, longest)],
        [(HEIGHT * (1 - share), f"{share:.0%}") for share in (0, 0.5, 1)],
    )


def wait_against_nodes(sizing: Sizing) -> Diagram:
    """On a logarithmic axis of waits. A wait that has no bound is at its top."""
    fewest, most = sizing.tried[0].nodes - 0.5, sizing.tried[-1].nodes + 0.5
    longest = 2 * max(60, sizing.seconds, *(each.wait or 0 for each in sizing.tried))

    def up(wait: float | None) -> float:
        return 0 if wait is None else round(HEIGHT * (1 - _along(wait, longest) / WIDTH), 1)

    dots = [
        (round(WIDTH * (each.nodes - fewest) / (most - fewest), 1), up(each.wait), label)
        for each in sizing.tried
        for label in ["no bound" if each.wait is None else duration(each.wait)]
    ]
    line = Series(f"{sizing.statistic} wait", 0, _points(dot[:2] for dot in dots))
    across = [(dot[0], f"{each.nodes:,}") for dot, each in zip(dots, sizing.tried, strict=True)]
    marks = [(up(wait), duration(wait)) for wait in sorted({0, sizing.seconds})]
    return Diagram([line], across, marks, up(sizing.seconds), dots)


def _along(wait: float, longest: float) -> int:
    return round(WIDTH * log1p(wait / 60) / log1p(longest / 60))


def _points(points: Iterable[tuple[float, float]]) -> str:
    """Without those that lie on a level line between their neighbours."""
    kept: list[tuple[float, float]] = []
    for x, y in points:
        point = round(x, 1), round(y, 1)
        if len(kept) >= 2 and kept[-2][1] == kept[-1][1] == point[1]:
            kept.pop()
        kept.append(point)
    return " ".join(f"{x:g},{y:g}" for x, y in kept)
