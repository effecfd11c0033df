"""Virtual time, with a scheduler whose every answer is given."""

from types import SimpleNamespace

import pytest

from gpulab.components.jobs import JobDemand, Settled
from gpulab.components.replay_clock import ReplayClock
from gpulab.replay.playback import play_trace
from gpulab.replay.results import JobHistory, RunInterval
from gpulab.replay.trace import TraceJob


def played(evicted, looping=()):
    """`low` runs from 0. `high` comes at 10, evicts it, and ends at 30."""
    answers = iter(
        [
            Settled({"low"}, [], []),
            Settled({"high"}, evicted, list(looping)),
            Settled({"low"}, [], []),
            Settled(set(), [], []),
        ]
    )
    scheduler = SimpleNamespace(submit=id, end=id, settle=lambda: next(answers))
    scheduler.clock, scheduler.catch_up = ReplayClock(None), lambda: None
    jobs = [TraceJob("low", 0, 100, 8), TraceJob("high", 10, 20, 8)]
    histories = {job.name: JobHistory(job, "q") for job in jobs}
    play_trace(scheduler, [JobDemand(job.name, "q", 0, 1, {}) for job in jobs], histories, id)
    return histories["low"]


@pytest.mark.parametrize("times", [1, 2, 3])
def test_evictions_on_the_way_to_idle_count_once(times):
    low = played(["low"] * times)
    assert low.evictions == 1
    assert low.stints == [RunInterval(0, 10, evicted=True), RunInterval(30, 130)]


def test_every_eviction_of_a_loop_counts():
    assert played(["low"] * 4, looping=["low"]).evictions == 4
