"""When waiting workloads will start, as copies of their cluster show it."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

from gpulab.capture.model import Capture, CapturedWorkload
from gpulab.components.registry import scheduler
from gpulab.kube.objects import name
from gpulab.labs.temporary import temporary_lab
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State
from gpulab.plan.copy import copy_spec_for, store_copy
from gpulab.plan.ends import Durations, PastJob, limits_of, remove_limits
from gpulab.plan.forecast import PRECISION, Basis, Forecast, Start, TimerPassed
from gpulab.plan.stand_ins import WorkloadName, fidelity, wait_for_idle_copy, workloads_in
from gpulab.plan.tries import Tries
from gpulab.runner.results import Listener, Provisioning
from gpulab.spec.lab import Choices, LabSpec
from gpulab.support.errors import GpulabError, InputError, LabError
from gpulab.targets import target_for

ALREADY_RUNS = "it already runs"


class Unfaithful(GpulabError):
    """Not a `LabError`, since no lab is at fault, and there are no logs to save."""

    exit_code = LabError.exit_code


@dataclass(frozen=True)
class Question:
    capture: Capture
    #: A workload or one of its pods. With none, all that wait.
    name: str | None = None
    namespace: str | None = None
    past: Sequence[PastJob] = ()
    #: Answer even from a copy that is not faithful.
    accept_differences: bool = False
    tries: int | None = None


@dataclass(frozen=True)
class Answer:
    #: The moment of the capture, from which every time counts.
    captured: str | None
    workloads: Sequence[Start]
    assumptions: Sequence[str] = ()
    #: How the copy differs from the cluster. Empty without `--accept-differences`.
    differences: Sequence[str] = ()
    tries: int = 0
    #: Some workload started at unlike times in those tries.
    varies: bool = False


def when(question: Question, base: LabSpec, emit: Listener) -> Answer:
    """`base` says only where programs come from."""
    capture, asked = question.capture, _asked(question)
    running = [
        Start(each.namespace, each.name, 0, Basis.LIMITS, earliest=0, note=ALREADY_RUNS)
        for each in asked
        if each.state is State.RUNNING
    ]
    if len(running) == len(asked):
        return Answer(capture.time, running)
    wanted = {WorkloadName.of(each): each for each in asked if each.state is not State.RUNNING}
    limits = {WorkloadName.of(w): own for w, own in limits_of(capture, Durations(question.past))}
    copy_spec = copy_spec_for(capture, replace(base, components=(), choices=Choices()))
    origin = time.time()  # the copy's objects have their ages from now
    remove_limits(copy_spec.objects)
    gaps = [*copy_spec.gaps, *(gap for gap in capture.left_out if gap.bears_on_scheduling)]
    _accepted(question, map(str, gaps))

    has_timers = threading.Event()

    def timers_due(cluster: Snapshot) -> Iterator[float]:
        for each in capture.schedulers:
            yield from scheduler(each.name).timers_due(cluster, each.configuration or {})

    def attempt(number: int) -> Answer:
        """Most clusters have no other timer that matters, and steps take most of the time."""
        if not has_timers.is_set():
            with suppress(TimerPassed):
                return forecast(number, in_steps=False)
        has_timers.set()
        return forecast(number, in_steps=True)

    def forecast(number: int, in_steps: bool) -> Answer:
        with tries.new_copy() as spec, tries.watching(spec) as watcher:
            first = wait_for_idle_copy(watcher, spec)
            if first.loop:
                raise LabError(f"no start can be told: {', '.join(first.loop)} keep being evicted")
            doubts = fidelity(capture, workloads_in(first.snapshot)).doubts
            differences = _accepted(question, [*map(str, (*gaps, *stored.refused)), *doubts])
            emit(Provisioning("Let time pass" + (f", try {number}" if number > 1 else "")))
            settle = partial(wait_for_idle_copy, watcher, spec, first)
            chance = tries.note_chance if number == 1 else lambda: None
            passing = Forecast(watcher, settle, limits, timers_due, origin, chance, in_steps)
            starts = passing.run(first.snapshot, wanted)
            found = [_with_doubts(starts[called], each) for called, each in wanted.items()]
            assumptions = _assumptions(question, target_for(spec).fixed_clock_reason())
            return Answer(capture.time, found, assumptions, differences, tries=1)

    with temporary_lab(copy_spec.spec, "when") as spec:
        tries = Tries(stored := store_copy(replace(copy_spec, spec=spec), emit), "when")
        answer = tries.run(attempt, combined, question.tries)
    return replace(answer, workloads=sorted([*running, *answer.workloads], key=_lateness))


def _asked(question: Question) -> list[CapturedWorkload]:
    prefix, _, called = (question.name or "").rpartition("/")
    every = [w for w in question.capture.workloads if question.namespace in (None, w.namespace)]
    if question.name is None:
        return [each for each in every if each.state is not State.RUNNING]
    found = [
        each
        for each in every
        if called in (each.name, each.root.name, *map(name, each.pods))
        and prefix.lower() in ("", each.namespace, each.kind.name.lower(), "pod")
    ]
    if not found:
        where = f" in namespace {question.namespace}" if question.namespace else ""
        near = get_close_matches(called, {each.name for each in every}, n=1)
        hint = f"did you mean {near[0]}?" if near else "with no name, `when` takes all that wait"
        raise InputError(f"no workload '{question.name}' runs or waits{where}; {hint}")
    return found


def _accepted(question: Question, differences: Iterable[str]) -> list[str]:
    if (found := list(differences)) and not question.accept_differences:
        lines = "".join(f"  {each}\n" for each in found)
        raise Unfaithful(
            f"a copy of this cluster would not be faithful, so no time is given:\n{lines}"
            "--accept-differences gives the copy's answer all the same."
        )
    return found


def _with_doubts(start: Start, captured: CapturedWorkload) -> Start:
    """Mark a workload that waits in the cluster for something which a copy lacks."""
    if captured.reason is Reason.SCALING_UP:
        return replace(start, uncertain=True, note="an autoscaler is adding a node for it")
    if captured.state is State.UNDECIDED:
        note = "in the cluster it was neither placed nor refused, and its controller may be stuck"
        return replace(start, uncertain=True, note=note)
    return start


def _assumptions(question: Question, fixed_clock_reason: str | None) -> list[str]:
    ends = "Each job runs to its time limit, and one with no limit runs on."
    if question.past:
        ends = "Each job runs as long as similar jobs did, or else to its time limit, or runs on."
    found = ["Nothing new arrives, and no node or queue changes.", ends]
    found.append("Pods start and stop in no time.")
    if fixed_clock_reason:
        found.append(f"No timer of a scheduler falls due, since {fixed_clock_reason}.")
    return found


def _lateness(start: Start) -> tuple[int, int]:
    """Those with a time come first, and those that never start last."""
    return {Basis.UNBOUNDED: 1, Basis.NEVER: 2}.get(start.basis, 0), start.starts_in or 0


def combined(tries: Sequence[Answer]) -> Answer:
    """Each workload's latest start, marked if another try had it start at another time."""

    def differ(seen: Sequence[Start]) -> bool:
        (kind, first), (other_kind, last) = min(map(_lateness, seen)), max(map(_lateness, seen))
        return kind != other_kind or last - first > PRECISION

    def latest(seen: Sequence[Start]) -> Start:
        earliest = min((each.earliest for each in seen if each.earliest is not None), default=None)
        is_uncertain = differ(seen) or any(each.uncertain for each in seen)
        return replace(max(seen, key=_lateness), earliest=earliest, uncertain=is_uncertain)

    by_workload = list(zip(*(each.workloads for each in tries), strict=True))
    differences = dict.fromkeys(found for each in tries for found in each.differences)
    return replace(
        tries[0],
        workloads=list(map(latest, by_workload)),
        differences=list(differences),
        tries=len(tries),
        varies=any(map(differ, by_workload)),
    )
