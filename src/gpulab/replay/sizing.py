"""The fewest nodes of one pool with which a trace meets a target, found in few runs."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import ceil, inf, log
from statistics import fmean

from gpulab.hardware import resources
from gpulab.hardware.labels import GPU, product_of
from gpulab.replay import guess
from gpulab.replay.pools import SizedPool
from gpulab.replay.results import Replay, ReplayRun, Size, SizeTried, Sizing, full_wait, spread
from gpulab.replay.runs import Event
from gpulab.replay.series import Series
from gpulab.replay.setups import ReplayRequest, Setup, matching, queue_of, setups
from gpulab.replay.trace import Trace, TraceJob
from gpulab.scenario.arguments import duration
from gpulab.support.errors import InputError
from gpulab.support.text import counted, some

#: No larger pool is tried, unless it is that large already.
_MOST_NODES = 1000
#: After this many sizes, waits have shown that they follow no curve, and the search goes by halves.
_MOST_AIMED = 6
_TARGET = re.compile(r"\s*(p50|p95|max|mean)\s*<?=\s*(\S+)\s*")


@dataclass(frozen=True)
class Target:
    #: p50, p95, max or mean.
    statistic: str
    seconds: float

    def of(self, waits: Iterable[float]) -> float:
        return fmean(waits) if self.statistic == "mean" else getattr(spread(waits), self.statistic)


def read_target(text: str) -> Target:
    if not (found := _TARGET.fullmatch(text.lower())):
        raise InputError(
            f"--target takes p50, p95, max or mean and a wait, as p95=1h; not '{text}'"
        )
    is_zero = re.fullmatch(r"0[smhd]?", found[2])
    return Target(found[1], 0 if is_zero else duration("the wait in --target", found[2]))


def size(
    request: ReplayRequest,
    called: str,
    target: Target,
    progress: Callable[[str, Event], None],
    keep: Callable[[Replay], None],
) -> Replay:
    """This takes it that more nodes never make the waits longer."""
    base, *others = setups(request)
    if others:
        titles = some(each.title for each in (base, *others))
        raise InputError(f"--size takes one scheduler and configuration, and there are {titles}")
    pool, trace = SizedPool(base, called), request.trace
    today, least = len(pool.members), 0 if pool.others else 1
    most = min(max(_enough(pool, base, trace), today), max(_MOST_NODES, today))
    sizes: dict[str | None, int] = {}

    def described(found: Replay) -> Replay:
        runs = sorted(found.runs, key=lambda run: sizes[run.configuration])
        found = replace(found, runs=runs)
        tried = [_tried(sizes[each[0].configuration], each, target) for each in found.repeats]
        is_over = not (found.unfinished or search.next_sizes(_waits(tried)))
        fewest = min((each.nodes for each in tried if each.meets), default=None)
        limit = _limit(runs[-1], trace, pool, target) if is_over and fewest is None else None
        return replace(
            found,
            size=Size(called, fewest) if is_over and fewest is not None else None,
            sizing=Sizing(called, today, target.statistic, target.seconds, tried, limit),
        )

    def is_roughly_met(count: int) -> bool:
        nodes = [*pool.others, *[pool.members[0]] * count]
        return target.of(guess.rough_waits(trace.jobs, nodes)) <= target.seconds

    first = least + bisect_left(range(least, most), True, key=is_roughly_met)
    series = Series(request, [base], progress, lambda found: keep(described(found)))
    search, waits = Search(target.seconds, first, least, most), dict[int, float]()
    while counts := search.next_sizes(waits, request.jobs // request.repeats or 1):
        planned = {count: pool.with_nodes(count) for count in counts}
        sizes |= {setup.configuration: count for count, setup in planned.items()}
        found = described(series.run(list(planned.values())))
        waits = _waits(found.sizing.tried if found.sizing else ())
    return found


@dataclass(frozen=True)
class Search:
    """For the fewest nodes from `least` to `most` with a wait of `seconds`, starting at `first`."""

    seconds: float
    first: int
    least: int
    most: int

    def next_sizes(self, waits: Mapping[int, float], at_once: int = 1) -> list[int]:
        """`waits` has the sizes that were tried. There are none to try once the search is over."""
        enough = min((n for n in waits if waits[n] <= self.seconds), default=self.most + 1)
        short = max((n for n in waits if n < enough), default=self.least - 1)
        if enough - short <= 1:
            return []
        step = max(1, round(self.first / 8))
        if not waits:
            aim = self.first
        elif len(waits) < _MOST_AIMED and (crossing := self._crossing(waits)) is not None:
            aim = crossing
        elif enough > self.most:
            aim = short + step if len(waits) == 1 else self.most
        elif short < self.least:
            aim = enough - step * 2 ** (len(waits) - 1)
        else:
            aim = (short + enough) // 2
        apart = max(1, min(step, (enough - short) // (at_once + 1)))
        around = (aim + apart * (-1) ** n * ((n + 1) // 2) for n in range(at_once))
        return sorted({min(max(size, short + 1), enough - 1) for size in around})

    def _crossing(self, waits: Mapping[int, float]) -> int | None:
        """Where waits meet the target, if each node cuts them by as large a share as it has."""
        above = {
            n: log((wait + 1) / (self.seconds + 1)) for n, wait in waits.items() if 0 < wait < inf
        }
        if len(above) < 2:
            return None
        nearest = sorted(above, key=lambda n: abs(above[n]))
        pairs = [(nearest[0], nearest[1])]
        if min(above.values()) > 0:
            # A percentile falls in steps, so it may be level here though it falls on the whole.
            pairs.append((max(above), min(above)))
        for start, other in pairs:
            if (slope := (above[other] - above[start]) / (other - start)) < 0:
                return ceil(start - above[start] / slope)
        return None


def _waits(tried: Iterable[SizeTried]) -> dict[int, float]:
    return {each.nodes: inf if each.wait is None else each.wait for each in tried}


def _can_use(job: TraceJob, pool: SizedPool) -> bool:
    node = pool.members[0]
    has_product = not job.products or matching(job.products, [product_of(node.labels) or ""])
    return bool(has_product) and _pods_per_node(job, pool) > 0


def _pods_per_node(job: TraceJob, pool: SizedPool) -> int:
    offered = resources.parse(pool.members[0].allocatable)
    asked: dict[str, int | Decimal] = {
        GPU: job.gpus,
        "cpu": job.cpu,
        "memory": job.memory,
        "pods": 1,
    }
    return min(int(offered.get(resource, 0) // n) for resource, n in asked.items() if n)


def _enough(pool: SizedPool, base: Setup, trace: Trace) -> int:
    """With this many nodes, no job waits for one of them, or for a quota that grows with them."""
    jobs = [job for job in trace.jobs if _can_use(job, pool)]
    # However badly pods are packed, each job may then have whole nodes to itself.
    nodes = guess.peak((job, ceil(job.pods / _pods_per_node(job, pool))) for job in jobs)
    queues = [queue_of(job, trace, base.queues) for job in jobs]
    peaks = {
        queue: ceil(
            guess.peak((j, j.total_gpus) for j, q in zip(jobs, queues, strict=True) if q == queue)
        )
        for queue in set(queues)
    }
    return max(ceil(nodes), pool.nodes_for_quotas(peaks))


def _tried(nodes: int, repeats: Sequence[ReplayRun], target: Target) -> SizeTried:
    """By the worst of the repeats."""
    wait = max(target.of(map(full_wait, run.jobs)) for run in repeats)
    return SizeTried(nodes, None if wait == inf else wait, wait <= target.seconds)


def _limit(largest: ReplayRun, trace: Trace, pool: SizedPool, target: Target) -> str:
    """Why jobs still wait too long with the most nodes that could help."""
    pairs = zip(trace.jobs, largest.jobs, strict=True)
    late = [(job, ran) for job, ran in pairs if full_wait(ran) > target.seconds]
    causes = Counter[str]()
    for job, ran in late:
        if not _can_use(job, pool):
            needs = f"another pool's {'|'.join(job.products)}" if job.products else "larger nodes"
            causes[f"they need {needs}"] += 1
        elif ran.reason:
            causes[f"they never start in queue {ran.queue}: {ran.reason}"] += 1
        else:
            causes[f"queue {ran.queue} keeps them from the pool's idle nodes, by its quota"] += 1
    return "; ".join(f"{counted(n, 'job')}, since {why}" for why, n in causes.most_common(3))
