"""Replays whose histories are written out by hand, in hours."""

from gpulab.replay.results import (
    JobHistory,
    Replay,
    RunConditions,
    RunInterval,
    Stuck,
    Window,
    measure,
)
from gpulab.replay.trace import TraceJob

HOUR = 3600.0


def history(name, submit, gpus, *stints, queue="a", products=()):
    """Each stint is its start, its end, and then True if it was evicted."""
    found = JobHistory(TraceJob(name, submit * HOUR, HOUR, gpus, products=products), queue)
    found.stints = [RunInterval(start * HOUR, end * HOUR, *rest) for start, end, *rest in stints]
    found.evictions = sum(stint.evicted for stint in found.stints)
    if found.end is None:
        found.stuck = Stuck("too-large", f"it said {name}")
    return found


def run(*histories, max_wait=None, loops=(), products=None, **conditions):
    products = products or {"H100": 8}
    usual = RunConditions("s", "v1", None, [], 1, sum(products.values()), {}, ["a timer"], None)
    return measure(histories, loops, RunConditions(**vars(usual) | conditions), products, max_wait)


def together(*runs, max_wait=None, unfinished=()):
    return Replay("t.csv", Window(None, None, None), [], max_wait, list(runs), list(unfinished))


def replayed(*histories, max_wait=None, **more):
    return together(run(*histories, max_wait=max_wait, **more), max_wait=max_wait)
