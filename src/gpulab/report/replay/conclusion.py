"""What a replay shows, in sentences: its conclusion, its findings, and the notes on it."""

from collections.abc import Iterator, Sequence

from gpulab.replay.results import Replay, ReplayedJob, ReplayRun, Size, Sizing
from gpulab.report.replay import figures
from gpulab.report.replay.figures import Measure, Quote, Repeats, lowest_median_highest
from gpulab.report.replay.tables import queue_changes
from gpulab.support.text import counted, duration, some, some_lines

#: How many jobs or loops a finding names. The JSON has them all.
_NAMED = 5

#: What makes one run better than another, weightiest first. For each, less is better.
_CRITERIA: dict[Measure, str] = {
    figures.left_waiting: "leaves the fewest jobs waiting for good:",
    figures.p95_wait: "has the shortest waits: its 95th percentile is",
    figures.mean_wait_of_ended: "has the shortest mean wait, for the jobs that end:",
}


def conclusion(found: Replay, quote: Quote) -> list[str]:
    """The answer, and then what must be weighed against it."""
    columns = found.repeats
    if found.sizing:
        said = list(_size(found.size, found.sizing, quote))
    else:
        said = list(_comparison(columns, quote) if len(columns) > 1 else _alone(columns[0]))
    if found.unfinished:
        said.append(f"Incomplete: there is no result for {some(map(quote, found.unfinished))}.")
    if once := [quote(each[0].title) for each in columns if each[0].random and len(each) == 1]:
        said.append(f"Another run of {some(once, 'or')} may differ; --repeats shows by how much.")
    return said


def _size(size: Size | None, sizing: Sizing, quote: Quote) -> Iterator[str]:
    pool, target = quote(sizing.pool), f"a {sizing.statistic} wait of {duration(sizing.seconds)}"
    if size:
        nodes = counted(size.nodes, f"{pool} node")
        yield f"The fewest for {target} is {nodes}. The pool has {sizing.nodes_now:,} now."
    elif sizing.limit:
        yield f"No number of {pool} nodes gives {target}."
        yield f"With {sizing.tried[-1].nodes:,}, these wait longer: {quote(sizing.limit)}."
    else:
        yield f"The search for the fewest {pool} nodes that give {target} did not end."
    waits = ("no bound" if each.wait is None else duration(each.wait) for each in sizing.tried)
    tried = (f"{wait} with {each.nodes:,}" for wait, each in zip(waits, sizing.tried, strict=True))
    yield f"That wait is {', '.join(tried)}. Quotas on the pool go in proportion to its nodes."


def _alone(repeats: Repeats) -> Iterator[str]:
    p95 = figures.over_repeats(repeats, figures.p95_wait)
    use = figures.over_repeats(repeats, lambda run: figures.share(run.gpu_use))
    yield f"The 95th percentile wait is {p95}, and GPU use is {use}."
    if any(run.stuck for run in repeats):
        yield f"Jobs left waiting for good: {figures.over_repeats(repeats, figures.left_waiting)}."


def _comparison(columns: Sequence[Repeats], quote: Quote) -> Iterator[str]:
    leaders = list(columns)
    for measure, claim in _CRITERIA.items():
        ranked = sorted(leaders, key=lambda each: lowest_median_highest(each, measure)[1].value)
        best, second = ranked[:2]
        leaders = [each for each in leaders if _is_level(each, best, measure)]
        if len(leaders) == 1:
            own, other = (figures.over_repeats(each, measure) for each in (best, second))
            yield (
                f"{quote(best[0].title)} {claim} {own}, "
                f"against {other} for {quote(second[0].title)}."
            )
            yield from _costs(best, columns[0] if best is not columns[0] else second, quote)
            if measure is not figures.left_waiting:
                yield from _ruled_out(columns, quote)
            return
    titles = some(quote(each[0].title) for each in leaders)
    ahead = ", and ahead of the rest" if len(leaders) < len(columns) else ""
    within = ", within the spread of their repeats" if len(leaders[0]) > 1 else ""
    yield f"{titles} are level on waits{within}{ahead}."


def _ruled_out(columns: Sequence[Repeats], quote: Quote) -> Iterator[str]:
    """Those whose waits were not compared, however short they are."""
    measure = figures.left_waiting
    best = min(columns, key=lambda each: lowest_median_highest(each, measure)[1])
    if worse := [quote(each[0].title) for each in columns if not _is_level(each, best, measure)]:
        yield f"More jobs are left waiting for good under {some(worse)}."


def _is_level(repeats: Repeats, best: Repeats, measure: Measure) -> bool:
    """Their spreads overlap, or they differ by less than is shown."""
    lowest, median, _ = lowest_median_highest(repeats, measure)
    _, best_median, best_highest = lowest_median_highest(best, measure)
    return lowest.value <= best_highest.value or median.text == best_median.text


def _costs(best: Repeats, other: Repeats, quote: Quote) -> Iterator[str]:
    """Where the best run is worse than another."""

    def lost(run: ReplayRun) -> figures.Figure:
        return figures.hours(run.lost_gpu_hours)

    costs = []
    if (more := best[0].gpus - other[0].gpus) > 0:
        costs.append(f"needs {counted(more, 'more GPU')}")
    if not _is_level(best, other, lost):
        costs.append(f"loses more GPU-hours to evictions ({figures.over_repeats(best, lost)})")
    if queue := queue_changes(other, best, quote)[1]:
        costs.append(f"raises a queue's 95th percentile ({queue})")
    if costs:
        yield f"Against {quote(other[0].title)}, it {some(costs)}."
    if any(run.has_findings for run in best):
        yield "It has findings too, which are listed below."


def scope(found: Replay, quote: Quote) -> list[str]:
    """Which jobs were replayed, and what each configuration was given."""
    jobs, window = found.runs[0].jobs, found.window
    span = max(job.submit for job in jobs)
    bounds = (("from", window.start), ("until", window.end))
    part = "".join(f" {word} {quote(time)}" for word, time in bounds if time)
    submitted = f"submitted over {duration(span)}" if span else "submitted at once"
    since = f" from {window.origin}" if window.origin else ""
    said = [f"{quote(found.trace)}{part}: {counted(len(jobs), 'job')}, {submitted}{since}."]
    given = {run.configuration: run.configured_by for run in found.runs if run.configured_by}
    said += (f"{quote(str(name))}: {', '.join(map(quote, own))}." for name, own in given.items())
    if (most := max(map(len, found.repeats))) > 1:
        said.append(
            f"Figures are the median of {most} repeats, then their range. Waits by group are "
            "over all the repeats."
        )
    return said


def findings(found: Replay, quote: Quote) -> Iterator[tuple[str, list[str]]]:
    """Each reason for the exit code 1, with lines of detail. Repeats that agree are named once."""
    for repeats in found.repeats:
        same: dict[str, list[list[str]]] = {}
        for run in repeats:
            for finding, details in _findings(run, found.max_wait):
                same.setdefault(finding, []).append(details)
        for finding, (details, *again) in same.items():
            often = f" (in {1 + len(again)} of {len(repeats)} repeats)" * (len(repeats) > 1)
            lines = list(map(quote, some_lines(details, _NAMED)))
            yield f"{quote(repeats[0].title)}: {finding}{often}", lines


def _findings(run: ReplayRun, max_wait: float | None) -> Iterator[tuple[str, list[str]]]:
    stuck: dict[tuple[bool, str | None], list[ReplayedJob]] = {}
    for job in run.stuck:
        stuck.setdefault((job.start is None, job.reason), []).append(job)
    for (never, reason), jobs in stuck.items():
        what = "never started" if never else "never started again after an eviction"
        yield (
            f"{counted(len(jobs), 'job')} {what}: {reason}",
            [f"{job.name}  {job.message}" for job in jobs],
        )
    if run.loops:
        loops = [f"at {loop.time} s: {', '.join(loop.jobs)}" for loop in run.loops]
        yield counted(len(loops), "preemption loop"), loops
    if run.over_max_wait:
        longest = sorted(run.jobs, key=lambda job: -job.wait)[: run.over_max_wait]
        yield (
            f"{counted(len(longest), 'job')} waited longer than {max_wait:.15g} s",
            [f"{job.name}  waited {job.wait} s" for job in longest],
        )


def notes(found: Replay, quote: Quote) -> list[str]:
    said = list(map(quote, found.notes))
    if any(run.stuck for run in found.runs):
        said.append(
            "A job that is left waiting counts as waiting until its run ends. A wait with > "
            "before it would have gone on growing."
        )
    said += (f"{run.random}, so runs may differ." for run in found.runs if run.random)
    said += (
        f"Not to scale, since {run.scheduler} runs these timers in real time: "
        f"{'; '.join(run.not_to_scale)}."
        for run in found.runs
        if run.not_to_scale
    )
    return list(dict.fromkeys(said))
