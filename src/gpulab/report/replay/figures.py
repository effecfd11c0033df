"""A replay's figures as people read them, and their spread over repeats."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from gpulab.replay.results import ReplayedJob, ReplayRun, full_wait, spread
from gpulab.support.text import duration


class Figure(NamedTuple):
    """Figures sort by their values."""

    value: float
    text: str


#: The runs of one scheduler, version and configuration.
Repeats = Sequence[ReplayRun]
Measure = Callable[[ReplayRun], Figure]
#: Makes a user's own text safe to show in one kind of output.
Quote = Callable[[str], str]


def wait(jobs: Sequence[ReplayedJob], rank: str) -> Figure:
    """`rank` is p50, p95 or max. With `>`, jobs that are left waiting would have raised it."""
    so_far = getattr(spread(job.wait for job in jobs), rank)
    full = getattr(spread(map(full_wait, jobs)), rank)
    return Figure(full, ">" * (full > so_far) + duration(so_far))


def p95_wait(run: ReplayRun) -> Figure:
    return wait(run.jobs, "p95")


def mean_wait_of_ended(run: ReplayRun) -> Figure:
    return seconds(fmean([job.wait for job in run.jobs if job.end is not None] or [0]))


def left_waiting(run: ReplayRun) -> Figure:
    return count(len(run.stuck))


def seconds(value: float) -> Figure:
    return Figure(value, duration(value))


def count(value: float) -> Figure:
    return Figure(value, f"{value:,.10g}")


def share(value: float | None) -> Figure:
    return Figure(0, "-") if value is None else Figure(value, f"{value:.1%}")


def hours(value: float) -> Figure:
    return Figure(value, f"{value:,.1f}")


def lowest_median_highest(repeats: Repeats, measure: Measure) -> tuple[Figure, Figure, Figure]:
    ranked = sorted(map(measure, repeats))
    return ranked[0], ranked[(len(ranked) - 1) // 2], ranked[-1]


def over_repeats(repeats: Repeats, measure: Measure) -> str:
    """`3 h` if the repeats agree, and else `3 h (2.5 h to 4 h)`."""
    lowest, median, highest = lowest_median_highest(repeats, measure)
    agree = lowest.text == highest.text
    return median.text if agree else f"{median.text} ({lowest.text} to {highest.text})"
