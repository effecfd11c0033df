"""A replay's tables, which the terminal, the page and Markdown all show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpulab.replay import results
from gpulab.replay.results import Replay, ReplayedJob, ReplayRun
from gpulab.report.replay import figures
from gpulab.report.replay.figures import Measure, Quote, Repeats, count, hours, over_repeats, share
from gpulab.support.text import counted, duration

#: How many of the jobs that wait longest are listed. The JSON has them all.
_WORST = 10
_RANKS = {"p50": "median", "p95": "95th percentile", "max": "worst"}

_Grouping = Callable[[Sequence[ReplayedJob]], dict[str, list[ReplayedJob]]]

_OVERALL: dict[str, Measure] = {
    "GPUs": lambda run: count(run.gpus),
    "Median wait": lambda run: figures.wait(run.jobs, "p50"),
    "95th percentile wait": figures.p95_wait,
    "Worst wait": lambda run: figures.wait(run.jobs, "max"),
    "Jobs that never start": lambda run: count(run.never_started),
    "Makespan": lambda run: figures.seconds(run.makespan),
    "GPU use": lambda run: share(run.gpu_use),
    "GPU use while jobs arrive": lambda run: share(run.gpu_use_in_window),
    "GPU-hours idle while jobs wait": lambda run: hours(run.idle_gpu_hours),
    "Evictions": lambda run: count(run.evictions),
    "GPU-hours lost to evictions": lambda run: hours(run.lost_gpu_hours),
    "Preemption loops": lambda run: count(len(run.loops)),
}


@dataclass(frozen=True)
class Table:
    """It has a column for each scheduler, version and configuration."""

    heading: str
    #: A row's name, and then its cell for each column.
    rows: list[list[str]]


def tables(found: Replay, quote: Quote) -> dict[str, Table]:
    """Those that have something to show, in the order in which to read them."""
    columns, ranks = found.repeats, " / ".join(_RANKS.values())
    overall = [
        [name, *(over_repeats(repeats, measure) for repeats in columns)]
        for name, measure in _OVERALL.items()
    ]
    asks_for_products = any(job.product for job in found.runs[0].jobs)
    by_product = _waits(columns, results.by_product, quote) if asks_for_products else []
    against = f"Against {quote(found.runs[0].title)}, with queues by their 95th percentile wait"
    every = {
        "overall": Table("Overall", overall),
        "error": Table("Against what really happened", _errors(columns)),
        "differences": Table(against, [] if found.sizing else _differences(columns, quote)),
        "products": Table("GPU use by model", _products(columns, quote)),
        "product waits": Table(f"Wait by the GPU model asked for: {ranks}", by_product),
        "quotas": Table("Quota by queue, in GPUs", _quotas(columns, quote)),
        "queues": Table(f"Wait by queue: {ranks}", _waits(columns, results.by_queue, quote)),
        "sizes": Table(f"Wait by job size: {ranks}", _waits(columns, results.by_size, _size)),
        "worst": Table("The jobs that wait longest", list(_worst_jobs(columns, quote))),
    }
    return {key: table for key, table in every.items() if table.rows}


def _errors(columns: Sequence[Repeats]) -> list[list[str]]:
    """Of each column's first repeat."""
    if not (errors := [error for repeats in columns if (error := repeats[0].error)]):
        return []

    def cell(found: results.Deviation) -> str:
        relative = "" if found.relative is None else f" ({found.relative:+.1%})"
        return duration(found.replayed) + relative

    first, ranks = errors[0], " / ".join(_RANKS)
    return [
        [f"Makespan: really {duration(first.makespan.real)}", *(cell(e.makespan) for e in errors)],
        [
            f"Mean wait: really {duration(first.mean_wait.real)}",
            *(cell(e.mean_wait) for e in errors),
        ],
        [
            f"Error of {counted(first.jobs, 'start')}: {ranks}",
            *(" / ".join(duration(getattr(e.start, rank)) for rank in _RANKS) for e in errors),
        ],
    ]


def _jobs_of(repeats: Repeats) -> list[ReplayedJob]:
    return [job for run in repeats for job in run.jobs]


def _waits(columns: Sequence[Repeats], grouping: _Grouping, label: Quote) -> list[list[str]]:
    def cell(jobs: Sequence[ReplayedJob]) -> str:
        if all(job.start is None for job in jobs):
            return "none started" if jobs else ""
        return " / ".join(figures.wait(jobs, rank).text for rank in _RANKS)

    groups = [grouping(_jobs_of(repeats)) for repeats in columns]
    # A job that names no queue is in another one under each configuration.
    sizes = {name: len(jobs) for each in columns for name, jobs in grouping(each[0].jobs).items()}
    return [
        [f"{label(name)} ({counted(size, 'job')})", *(cell(each.get(name, ())) for each in groups)]
        for name, size in sizes.items()
    ]


def _size(gpus: str) -> str:
    return "1 GPU" if gpus == "1" else f"{gpus} GPUs"


def _products(columns: Sequence[Repeats], quote: Quote) -> list[list[str]]:
    def cell(repeats: Repeats, name: str) -> str:
        def product(run: ReplayRun) -> results.ProductUse | None:
            return next((each for each in run.products if each.name == name), None)

        def use(run: ReplayRun) -> figures.Figure:
            return share(own.gpu_use if (own := product(run)) else None)

        first = product(repeats[0])
        return f"{over_repeats(repeats, use)} of {first.gpus:,}" if first else "none"

    names = sorted({product.name for repeats in columns for product in repeats[0].products})
    rows = [[quote(name), *(cell(repeats, name) for repeats in columns)] for name in names]
    return rows if len(rows) > 1 else []


def _quotas(columns: Sequence[Repeats], quote: Quote) -> list[list[str]]:
    quotas = [repeats[0].quotas for repeats in columns]
    return [
        [quote(queue), *(count(own[queue]).text if queue in own else "none" for own in quotas)]
        for queue in sorted({queue for own in quotas for queue in own})
    ]


def _typical_jobs(repeats: Repeats) -> list[ReplayedJob]:
    """Each job of the trace, from the repeat in which its wait is the median."""
    by_job = zip(*(run.jobs for run in repeats), strict=True)
    return [sorted(same, key=results.full_wait)[(len(same) - 1) // 2] for same in by_job]


def queue_changes(before: Repeats, after: Repeats, quote: Quote) -> tuple[str | None, str | None]:
    """The queue whose 95th percentile wait falls most, and the one whose wait rises most."""
    old, new = (results.by_queue(_jobs_of(repeats)) for repeats in (before, after))
    changes = []
    for queue in old.keys() & new.keys():
        was, now = figures.wait(old[queue], "p95"), figures.wait(new[queue], "p95")
        if was.value != now.value and was.text != now.text:
            changes.append((now.value - was.value, f"{quote(queue)}, {was.text} to {now.text}"))
    fall, rise = min(changes, default=(0, "")), max(changes, default=(0, ""))
    return fall[1] if fall[0] < 0 else None, rise[1] if rise[0] > 0 else None


def _differences(columns: Sequence[Repeats], quote: Quote) -> list[list[str]]:
    first, *others = columns
    before = list(map(results.full_wait, _typical_jobs(first)))

    def cells(repeats: Repeats) -> list[str]:
        pairs = list(zip(before, map(results.full_wait, _typical_jobs(repeats)), strict=True))
        return [
            count(sum(now < was for was, now in pairs)).text,
            count(sum(now > was for was, now in pairs)).text,
            *(change or "none" for change in queue_changes(first, repeats, quote)),
        ]

    names = (
        "Jobs that wait less",
        "Jobs that wait longer",
        "Queue that gains most",
        "Queue that loses most",
    )
    rows = zip(names, *map(cells, others), strict=True)
    return [[name, "-", *row] for name, *row in rows if row]


def _worst_jobs(columns: Sequence[Repeats], quote: Quote) -> Iterator[list[str]]:
    def cell(job: ReplayedJob) -> str:
        if job.end is None:
            return "never starts" if job.start is None else "never starts again"
        evictions = f", {counted(job.evictions, 'eviction')}" if job.evictions else ""
        return duration(job.wait) + evictions

    def longest(same: Sequence[ReplayedJob]) -> float:
        return max(map(results.full_wait, same))

    by_job = zip(*map(_typical_jobs, columns), strict=True)
    for same in sorted(filter(longest, by_job), key=longest, reverse=True)[:_WORST]:
        job = same[0]
        name = f"{quote(job.name)} ({quote(job.queue)}, {counted(job.gpus, 'GPU')})"
        yield [name, *map(cell, same)]
