"""How cases are made: the hard ones for a guarantee, random ones, and smaller ones."""

import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, cycle, islice
from math import gcd

from gpulab.components.rules import Rule
from gpulab.hardware.labels import LEVELS
from gpulab.search.cases import (
    HIGH,
    LOW,
    NORMAL,
    PRIORITIES,
    Arrival,
    Counterexample,
    End,
    Job,
    NodeFailure,
    Step,
    jobs_in,
)
from gpulab.search.guarantees import AtMost, Gets, Guarantee
from gpulab.search.model import Model
from gpulab.search.player import Player, Violated

#: Plays one case, once `Player.start` has been called.
Case = Callable[[Player], None]
_STEPS_IN_A_CASE, _MOST_PODS, _PODS_IN_A_GANG = 16, 16, 4


def hard_cases(guarantee: Guarantee) -> dict[str, Case]:
    """Each case, by a description that follows "with"."""
    if isinstance(guarantee, Gets):
        return {
            "jobs of high priority": partial(_after_others, guarantee, HIGH, 1),
            "gangs": partial(_after_others, guarantee, NORMAL, _PODS_IN_A_GANG),
            "small pods on every node": partial(_after_small_pods, guarantee),
        }
    if isinstance(guarantee, AtMost):
        return {
            "jobs of high priority": partial(_alone, guarantee.queue, HIGH, 1),
            "gangs": partial(_alone, guarantee.queue, NORMAL, _PODS_IN_A_GANG),
        }
    return {
        "other queues' jobs of high priority": partial(_before_others, guarantee.queue, False),
        "its own jobs of high priority": partial(_before_others, guarantee.queue, True),
    }


def _node_size(model: Model, selector: Mapping[str, str]) -> int:
    return min(node.gpus for node in model.selected(selector))


def _rivals(model: Model, queue: str, selector: Mapping[str, str]) -> list[str]:
    """The other queues that may use some of these nodes."""
    nodes = {node.name for node in model.selected(selector)}
    near = (p for p in model.promises if any(n.name in nodes for n in model.selected(p.selector)))
    return list(dict.fromkeys(promise.queue for promise in near if promise.queue != queue))


def _fill(
    player: Player,
    queues: Sequence[str],
    selector: Mapping[str, str],
    gpus: int,
    priority: int,
    pods: int = 1,
) -> None:
    """These queues take turns to submit jobs, until the nodes are full or each has one waiting."""
    while queues and (room := sum(free // gpus for free in player.free(selector).values())):
        sizes = [*[pods] * (room // pods), *filter(None, [room % pods])]
        turns = zip(cycle(queues), sizes)
        jobs = [player.new_job(queue, size, gpus, priority, selector) for queue, size in turns]
        player.play(Arrival(tuple(jobs)))
        running = set(player.running)
        held_back = {job.queue for job in jobs if job.name not in running}
        queues = [queue for queue in queues if queue not in held_back]


def _ask(player: Player, gets: Gets, gpus: int) -> None:
    job = player.new_job(gets.queue, gets.gpus // gpus, gpus, LOW, gets.selector)
    player.play(Arrival((job,)))


def _after_others(gets: Gets, priority: int, pods: int, player: Player) -> None:
    size, rivals = (
        _node_size(player.model, gets.selector),
        _rivals(player.model, gets.queue, gets.selector),
    )
    _fill(player, rivals, gets.selector, size, priority, pods)
    sizes = [gets.gpus, *(node.gpus for node in player.model.selected(gets.selector))]
    _ask(player, gets, gets.per_pod if gets.per_pod > 1 else gcd(*sizes))


def _after_small_pods(gets: Gets, player: Player) -> None:
    model, selector = player.model, gets.selector
    if rivals := _rivals(model, gets.queue, selector):
        pinned = ({**selector, LEVELS["node"]: node.name} for node in model.selected(selector))
        turns = zip(cycle(rivals), pinned)
        player.play(Arrival(tuple(player.new_job(q, 1, 1, NORMAL, on) for q, on in turns)))
        _fill(player, rivals[::-1], selector, max(1, _node_size(model, selector) - 1), NORMAL)
    _ask(player, gets, gets.per_pod)


def _selectors(model: Model, queue: str) -> list[Mapping[str, str]]:
    return [promise.selector for promise in model.promises if promise.queue == queue]


def _alone(queue: str, priority: int, pods: int, player: Player) -> None:
    for selector in _selectors(player.model, queue):
        _fill(player, [queue], selector, _node_size(player.model, selector), priority, pods)
        player.play(Arrival((player.new_job(queue, 1, 1, priority, selector),)))


def _before_others(queue: str, by_itself: bool, player: Player) -> None:
    model = player.model
    _alone(queue, LOW, 1, player)
    for selector in _selectors(model, queue):
        rivals = [queue] if by_itself else _rivals(model, queue, selector)
        size, turns = (
            _node_size(model, selector),
            islice(cycle(rivals), len(model.selected(selector))),
        )
        if jobs := tuple(player.new_job(rival, 1, size, HIGH, selector) for rival in turns):
            player.play(Arrival(jobs))


def random_case(chance: random.Random, player: Player) -> None:
    """Jobs are large enough for a few to fill the nodes, since faults need a full cluster."""
    model, failures = player.model, 0
    # Most faults need only a few queues, which want the same nodes.
    selector = chance.choice(model.promises).selector
    queues = [promise.queue for promise in model.promises if promise.selector == selector]
    queues = chance.sample(queues, min(len(queues), chance.randint(2, 4)))
    nodes, size = model.selected(selector), _node_size(model, selector)
    for _ in range(_STEPS_IN_A_CASE):
        roll = chance.random()
        if roll < 0.15 and player.running:
            player.play(End(chance.choice(player.running)))
        elif roll > 0.95 and (failures := failures + 1) < len(nodes) / 3:
            player.play(NodeFailure(chance.choice(sorted(player.free(selector)))))
        else:
            gpus = chance.choice([size, size, size, max(1, size // 2), 1])
            pods = chance.choice([1, 2, chance.randint(1, max(1, len(nodes) // 2))])
            queue, priority = chance.choice(queues), chance.choice(PRIORITIES)
            job = player.new_job(queue, min(pods, _MOST_PODS), gpus, priority, selector)
            player.play(Arrival((job,)))


def outcome(
    player: Player, case: Case, guarantees: Sequence[Guarantee], rules: Collection[Rule]
) -> Counterexample | None:
    try:
        player.start(guarantees, rules)
        case(player)
    except Violated as violated:
        return violated.example
    return None


def shrunk(
    example: Counterexample, player: Player, guarantees: Sequence[Guarantee], seconds: float
) -> list[Counterexample]:
    """Ever smaller cases that break the same rule, from this one on, as far as the time allows."""
    found, deadline, rule = [example], time.monotonic() + seconds, example.violation.rule
    failed: list[Sequence[Step]] = []
    while True:
        for steps in (each for each in _smaller(found[-1].steps) if each not in failed):
            if time.monotonic() > deadline:
                return found
            smaller = outcome(player, partial(_replay, steps), guarantees, [rule])
            if smaller and smaller.violation.rule is rule:
                found.append(smaller)
                break
            failed.append(steps)
        else:
            return found


def _replay(steps: Sequence[Step], player: Player) -> None:
    for step in steps:
        player.play(step)


def _smaller(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The changes that remove the most come first."""
    jobs = list(jobs_in(steps))
    ended = {step.job for step in steps if isinstance(step, End)}
    if ended:
        yield _edited(steps, dict.fromkeys(ended))
    alike = [
        [job for job in jobs if _kind(job) == kind and job.name not in ended]
        for kind in dict.fromkeys(map(_kind, jobs[:-1]))
    ]
    if gangs := [group for group in alike if len(group) > 1]:
        yield _edited(steps, {name: job for g in gangs for name, job in _merged(g).items()})
    size = len(jobs) // 2
    while size:
        for start in range(0, len(jobs), size):
            yield _edited(steps, dict.fromkeys(job.name for job in jobs[start : start + size]))
        size //= 2
    for index, step in enumerate(steps):
        if not isinstance(step, Arrival):
            yield [*steps[:index], *steps[index + 1 :]]
    yield from (_edited(steps, _merged(group)) for group in gangs)
    for pair in combinations(jobs, 2):
        if len({(job.queue, job.gpus, str(job.selector)) for job in pair}) == 1:
            yield _edited(steps, _merged(pair))


def _kind(job: Job) -> object:
    return job.queue, job.gpus, job.priority, tuple(job.selector.items())


def _merged(jobs: Sequence[Job]) -> dict[str, Job | None]:
    """The edits that make one gang of these jobs."""
    whole = replace(jobs[0], pods=sum(job.pods for job in jobs))
    return dict.fromkeys(job.name for job in jobs) | {whole.name: whole}


def _edited(steps: Sequence[Step], edits: Mapping[str, Job | None]) -> list[Step]:
    """With some jobs replaced, and without those whose replacement is None."""
    edited: list[Step] = []
    for step in steps:
        if not isinstance(step, Arrival):
            edited.append(step)
        elif jobs := tuple(filter(None, (edits.get(job.name, job) for job in step.jobs))):
            edited.append(Arrival(jobs))
    return edited
