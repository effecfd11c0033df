"""A replay's plots, as points in a box of `WIDTH` by `HEIGHT` whose origin is at the top left."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log1p

from gpulab.replay.results import ReplayedJob, ReplayRun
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


def use_over_time(run: ReplayRun, runs: Sequence[ReplayRun]) -> Diagram:
    """The GPUs that each queue holds, stacked. All the runs share one time axis and one legend."""
    span = max(other.makespan for other in runs) or 1
    held = defaultdict[str, float](float)
    for job in (job for other in runs for job in other.jobs):
        held[job.queue] += job.gpus * sum(stint.end - stint.start for stint in job.stints)
    largest = sorted(held, key=held.__getitem__, reverse=True)
    named = sorted(largest if len(largest) <= _COLOURS else largest[: _COLOURS - 1])
    groups = {queue: [job for job in run.jobs if job.queue == queue] for queue in named}
    if others := [job for job in run.jobs if job.queue not in named]:
        groups["other queues"] = others
    scale, series, below = HEIGHT / (run.gpus or 1), [], [0.0] * _STEPS
    for colour, (queue, jobs) in enumerate(groups.items()):
        above = [under + own for under, own in zip(below, _mean_gpus(jobs, span), strict=True)]
        outline = [*_stairs(above, scale), *reversed(_stairs(below, scale))]
        series.append(Series(queue, colour % _COLOURS, _points(outline)))
        below = above
    unit = next((unit for unit in _TIME_UNITS if span / unit <= 8), 86400 * (span // 691200 + 1))
    times = (number * unit for number in range(int(span // unit) + 1))
    counts = sorted({0, run.gpus // 2, run.gpus})
    return Diagram(
        series,
        [(round(WIDTH * moment / span, 1), duration(moment)) for moment in times],
        [(round(HEIGHT - count * scale, 1), str(count)) for count in counts],
    )


def _mean_gpus(jobs: Iterable[ReplayedJob], span: float) -> list[float]:
    """For each step. A job that starts within one counts for its part of that step."""
    changes = [0.0] * (_STEPS + 2)
    for job in jobs:
        for stint in job.stints:
            for moment, gpus in ((stint.start, job.gpus), (stint.end, -job.gpus)):
                step, part = divmod(_STEPS * moment / span, 1)
                changes[int(step)] += gpus * (1 - part)
                changes[int(step) + 1] += gpus * part
    return list(accumulate(changes))[:_STEPS]


def _stairs(values: Sequence[float], scale: float) -> list[tuple[float, float]]:
    return [
        (WIDTH * (step + edge) / _STEPS, HEIGHT - value * scale)
        for step, value in enumerate(values)
        for edge in (0, 1)
    ]


def waits(runs: Sequence[ReplayRun]) -> Diagram:
    """The share of all jobs that started within each wait, which is on a logarithmic axis."""
    longest = max(60, *(run.wait.max or 0 for run in runs))
    # The axis ends at the worst wait, and labels that are close to its label would overlap it.
    marks = [mark for mark in _WAIT_MARKS if _along(mark, longest) < WIDTH - _LABEL_WIDTH]
    series = []
    for colour, run in enumerate(runs):
        places = sorted(_along(job.wait, longest) for job in run.jobs if job.wait is not None)
        shares = (bisect_right(places, x) / len(run.jobs) for x in range(WIDTH + 1))
        line = _points((x, HEIGHT * (1 - share)) for x, share in enumerate(shares))
        series.append(Series(run.title, colour % _COLOURS, line))
    return Diagram(
        series,
        [(_along(mark, longest), duration(mark)) for mark in (*marks, longest)],
        [(HEIGHT * (1 - share), f"{share:.0%}") for share in (0, 0.5, 1)],
    )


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
