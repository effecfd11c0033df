"""A rough model of waits, which only chooses the sizes that a real scheduler is given to try."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import inf

from gpulab.hardware.fake_node import FakeNode
from gpulab.hardware.labels import product_of
from gpulab.replay.setups import matching
from gpulab.replay.trace import TraceJob


def rough_waits(jobs: Sequence[TraceJob], nodes: Iterable[FakeNode]) -> list[float]:
    """Each GPU model is one heap of GPUs with no quotas. Any job that fits starts, by priority."""
    free = Counter[str]()
    for node in nodes:
        free[product_of(node.labels) or ""] += node.gpus
    takes = {own: matching(own, free) if own else list(free) for own in {j.products for j in jobs}}
    #: Ends, which have a GPU model, and after them arrivals, which have none.
    events: list[tuple[float, bool, int, str]] = [
        (j.submit, True, n, "") for n, j in enumerate(jobs)
    ]
    waits, queue = [inf] * len(jobs), list[int]()
    while events:
        now, is_arrival, index, product = heapq.heappop(events)
        if is_arrival:
            queue.append(index)
        else:
            free[product] += jobs[index].total_gpus
        for waiting in [index] if is_arrival else sorted(queue, key=lambda n: -jobs[n].priority):
            job = jobs[waiting]
            fitting = (each for each in takes[job.products] if free[each] >= job.total_gpus)
            if (chosen := next(fitting, None)) is not None:
                free[chosen] -= job.total_gpus
                waits[waiting] = now - job.submit
                queue.remove(waiting)
                heapq.heappush(events, (now + job.duration, False, waiting, chosen))
    return waits


def peak(demands: Iterable[tuple[TraceJob, float]]) -> float:
    """The most that these jobs ask for together, if none waits. Each comes with what it asks."""
    changes = (
        change
        for job, amount in demands
        for change in ((job.submit, amount), (job.submit + max(job.duration, 1e-3), -amount))
    )
    return max(accumulate(amount for _, amount in sorted(changes)), default=0)
