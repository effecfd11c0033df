"""Playing a trace's arrivals and ends to a scheduler, in virtual time."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from gpulab.components.idle import is_part_of_loop
from gpulab.components.jobs import JobDemand, Settled, Submitter
from gpulab.replay.results import JobHistory, Loop, RunInterval

#: A job that can never be placed may time out and be queued again without end. Once nothing runs
#: or is to come, a replay ends after this many timers for each job that waits.
_TIMERS_IN_VAIN = 6


@dataclass(frozen=True)
class Tick:
    """How far a replay has got."""

    time: float
    jobs: int
    ended: int
    running: int
    waiting: int


def play_trace(
    submitter: Submitter,
    jobs: Sequence[JobDemand],
    histories: Mapping[str, JobHistory],
    tick: Callable[[Tick], None],
) -> list[Loop]:
    """Fill in the histories, which are by the jobs' names. The jobs are in the order of arrival."""
    arrivals, loops, ended = deque(jobs), list[Loop](), 0
    #: When each running job will end, unless it is evicted.
    ends: dict[str, float] = {}
    clock, waiting, fruitless = submitter.clock, 0, 0
    while arrivals or ends or (clock.next_timer < inf and fruitless < _TIMERS_IN_VAIN * waiting):
        next_end = min(ends.values(), default=inf)
        next_arrival = histories[arrivals[0].name].job.submit if arrivals else inf
        next_timer = clock.next_timer if waiting else inf  # a timer can only let a job start
        clock.advance_to(now := min(next_timer, next_end, next_arrival))
        submitter.catch_up()
        if next_timer == now:
            fruitless = 0 if arrivals or ends else fruitless + 1
        elif next_end == now:
            ending = [name for name, end in ends.items() if end == now]
            submitter.end(ending)
            ended += len(ending)
            for name in ending:
                del ends[name]
        else:
            submitter.submit(arrivals.popleft())
        settled = submitter.settle()
        _record(settled, now, histories, ends)
        if settled.looping:
            often = {n for n in settled.evicted if is_part_of_loop(settled.evicted.count(n))}
            loops.append(Loop(now, tuple(histories[name].job.name for name in sorted(often))))
        waiting = len(jobs) - len(arrivals) - ended - len(ends)
        tick(Tick(now, len(jobs), ended, len(ends), waiting))
    return list(dict.fromkeys(loops))


def _record(
    settled: Settled, now: float, histories: Mapping[str, JobHistory], ends: dict[str, float]
) -> None:
    for name in settled.evicted:
        history = histories[name]
        was_running = ends.pop(name, None) is not None
        if was_running:
            history.stints[-1] = RunInterval(history.stints[-1].start, now, evicted=True)
        # How often a job is placed and evicted again on the way to idle depends on timing.
        if was_running or settled.looping:
            history.evictions += 1
    for name in sorted(settled.running - ends.keys()):
        # Rounded, so that an end and an arrival at 0.1 + 0.2 and at 0.3 are at one instant.
        ends[name] = max(now, round(now + histories[name].job.duration, 6))
        histories[name].stints.append(RunInterval(now, ends[name]))
