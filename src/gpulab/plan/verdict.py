"""What a plan found, and the verdict that it earns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gpulab.capture.model import NotCopied
from gpulab.check.findings import Finding
from gpulab.kube.objects import Ref
from gpulab.observe.picture import natural
from gpulab.observe.workloads import State
from gpulab.plan.difference import QueueChange, WorkloadChange
from gpulab.plan.stand_ins import Fidelity, WorkloadName
from gpulab.support.errors import ExpectationFailed, LabError
from gpulab.support.text import counted, some


class Safety(StrEnum):
    SAFE = "safe"
    UNSAFE = "unsafe"
    CANNOT_TELL = "cannot-tell"


@dataclass(frozen=True)
class Prediction:
    #: The version of each component of the copy, before the change and after it.
    versions: Mapping[str, tuple[str, str]]
    fidelity: Fidelity
    omissions: Sequence[NotCopied]
    changes: Sequence[WorkloadChange]
    queues: Sequence[QueueChange]
    #: The pods that a drain could not evict, and why.
    blocked: Mapping[str, str]
    #: The workloads that go on evicting each other after the change.
    loop: Sequence[str]
    #: Those that did so before it.
    earlier_loop: Sequence[str] = ()
    #: Each thing that the copy or the change lacks, and on which the outcome may depend.
    gaps: Sequence[str] = ()
    #: False for a plan that was given no change.
    has_change: bool = True
    #: How many times the change was made.
    tries: int = 1
    #: The errors of `gpulab check` that the change adds.
    errors: Sequence[Finding] = ()
    #: The rollouts that wait for something, each with why the copy did not show its end.
    held_rollouts: Mapping[Ref, str] = field(default_factory=dict)
    #: What the change does only once other workloads have ended.
    later_harms: Sequence[str] = ()

    @property
    def varies(self) -> bool:
        return any(change.varies for change in self.changes)

    @property
    def harms(self) -> list[str]:
        """What makes the change unsafe."""
        caused = [change for change in self.changes if not change.by_itself]
        stopped = Counter(not change.sometimes_spared for change in caused if change.stopped)
        lost = Counter(not change.varies for change in caused if change.newly_never)
        found = []
        if stopped[True]:
            found.append(f"stops {counted(stopped[True], 'running workload')}")
        if stopped[False]:
            more = "more" if stopped[True] else "running"
            found.append(f"may stop {counted(stopped[False], f'{more} workload')}")
        for is_certain, number in sorted(lost.items(), reverse=True):
            verb = "leaves" if is_certain else "may leave"
            found.append(f"{verb} {counted(number, 'workload')} unable ever to start")
        if self.loop and not self.earlier_loop:
            found.append("starts a preemption loop")
        if self.errors:
            found.append(f"adds {counted(len(self.errors), 'error')} to the queues")
        return [*found, *self.later_harms]

    @property
    def doubts(self) -> list[str]:
        """Why the copy cannot show that the change is safe."""
        found = [*self.gaps, *self.held_rollouts.values()]
        # In a loop no state lasts, so no two looks at the cluster would agree either.
        found += () if self.earlier_loop else self.fidelity.doubts
        if self.earlier_loop and self.has_change:
            found.append("a preemption loop that was there before hides what the change does")
        if self.blocked:
            found.append(f"the drain could not evict {counted(len(self.blocked), 'pod')}")
        if undecided := [c.workload for c in self.changes if c.after is State.UNDECIDED]:
            found.append(f"no scheduler has decided for good on {some(map(str, undecided))}")
        if open_ended := [c.workload for c in self.changes if c.may_never_start]:
            found.append(f"gpulab cannot tell whether {some(map(str, open_ended))} can ever start")
        return found

    @property
    def verdict(self) -> Safety:
        return Safety.UNSAFE if self.harms else Safety.CANNOT_TELL if self.doubts else Safety.SAFE

    def exit_code(self, accept_differences: bool = False) -> int:
        if self.verdict is Safety.CANNOT_TELL and not accept_differences:
            return LabError.exit_code
        return ExpectationFailed.exit_code if self.verdict is Safety.UNSAFE else 0


def combined(tries: Sequence[Prediction]) -> Prediction:
    """The worst of several tries, with every workload that fared otherwise in one marked."""
    # A loop may start and end by chance, so one that a single try saw may have been in any.
    if earlier_loop := max((each.earlier_loop for each in tries), key=len):
        tries = [_in_a_loop(each, earlier_loop) for each in tries]
    worst = max(tries, key=lambda each: (len(each.harms), sum(c.stopped for c in each.changes)))
    tries = sorted(tries, key=lambda each: each is not worst)
    seen = defaultdict[WorkloadName, list[WorkloadChange]](list)
    for each in tries:
        for change in each.changes:
            seen[change.workload].append(change)
    changes = [_worst(found, len(tries)) for found in seen.values()]
    return replace(
        worst,
        fidelity=max((each.fidelity for each in tries), key=lambda found: len(found.differ)),
        changes=sorted(changes, key=lambda change: natural(str(change.workload))),
        blocked={pod: why for each in tries for pod, why in each.blocked.items()},
        loop=max((each.loop for each in tries), key=len),
        gaps=list(dict.fromkeys(gap for each in tries for gap in each.gaps)),
        held_rollouts={ref: why for each in tries for ref, why in each.held_rollouts.items()},
        later_harms=list(dict.fromkeys(harm for each in tries for harm in each.later_harms)),
        tries=len(tries),
    )


def _in_a_loop(found: Prediction, loop: Sequence[str]) -> Prediction:
    changes = [c if c.is_direct else replace(c, by_itself=True) for c in found.changes]
    return replace(found, changes=changes, earlier_loop=loop)


def _worst(seen: Sequence[WorkloadChange], tries: int) -> WorkloadChange:
    """`seen` has what came of one workload in each try that changed it."""

    def harm(change: WorkloadChange) -> tuple[bool, ...]:
        doubtful = change.may_never_start or change.after is State.UNDECIDED
        return not change.by_itself, change.stopped, change.newly_never, doubtful

    def fate(change: WorkloadChange) -> object:
        return change.after, change.stopped, change.never

    worst = max(seen, key=harm)
    alike = sum(fate(each) == fate(worst) for each in seen)
    return replace(
        worst,
        tied_with=tuple(sorted({name for each in seen for name in each.tied_with})),
        in_tries=alike if alike < tries else None,
        sometimes_spared=sum(each.stopped for each in seen) < tries,
    )
