"""The steps in their order: shown for a cluster, or carried out from where the record ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.fractions.record import Order, Record
from gpulab.fractions.upgrade import gpu_stack, platform
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.upgrade.gpu_stack import DRIVER, OPERATOR
from gpulab.fractions.upgrade.resubmission import RESUBMIT, probe
from gpulab.fractions.upgrade.stop import MIGRATE, STOP
from gpulab.fractions.verification import exit_code, verify
from gpulab.provision.checks import Check


def _probe_the_rest(context: Context) -> None:
    if not (context.record.is_finished and context.record.probes):
        probe(context)


_VERIFY = UpgradeStep(
    "verify",
    "Verify",
    lambda _: ["Check the versions and the limits, and probe each node that has not yet passed"],
    _probe_the_rest,
)
_AT_GOAL = "Skipped: the platform, the drivers and the GPU Operator need no upgrade"
_STEPS: dict[Order, tuple[UpgradeStep, ...]] = {
    "stack-first": (STOP, MIGRATE, DRIVER, OPERATOR, platform.PLATFORM, RESUBMIT, _VERIFY),
    "platform-first": (STOP, MIGRATE, platform.PLATFORM, DRIVER, OPERATOR, RESUBMIT, _VERIFY),
}


@dataclass(frozen=True)
class PlannedStep:
    number: int
    name: str
    title: str
    done: bool
    #: Empty for one that is done.
    lines: list[str]


@dataclass(frozen=True)
class UpgradeOutcome:
    folder: Path
    record: Record
    #: What stopped it short, if anything did.
    problems: Sequence[str] = ()
    checks: list[Check] = field(default_factory=list)

    @property
    def unavailable_seconds(self) -> float | None:
        """From the first workload's deletion until those that ran were running again."""
        began, ended = self.record.stopped_at, self.record.resumed_at
        return round(ended - began, 1) if began and ended else None

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else exit_code(self.checks)


def _planned(
    context: Context, step: UpgradeStep, *, at_goal: bool, with_lines: bool = True
) -> PlannedStep:
    number, lines = _STEPS[context.record.order].index(step) + 1, []
    done = step.name in context.record.done and step is not _VERIFY
    if at_goal and not done and step is not _VERIFY:
        lines = [_AT_GOAL] if step is STOP else ["Skipped"]
    elif with_lines and not done:
        lines = step.plan(context)
    return PlannedStep(number, step.name, step.title, done, lines)


def _is_at_goal(context: Context) -> bool:
    """Whether there is no cause to stop a workload. Raises if the goal cannot be reached."""
    record = context.record
    if record.is_past_resubmission:
        return True
    if platform.PLATFORM.name not in record.done:
        platform.check_reachable(context)
    has_begun = record.stopped_at is not None
    return not (has_begun or platform.is_outdated(context) or gpu_stack.is_outdated(context))


def runbook(context: Context) -> list[PlannedStep]:
    """What `perform` would do. This changes nothing."""
    at_goal = _is_at_goal(context)
    return [_planned(context, step, at_goal=at_goal) for step in _STEPS[context.record.order]]


def perform(context: Context, announce: Callable[[PlannedStep], None]) -> UpgradeOutcome:
    record, at_goal = context.record, _is_at_goal(context)
    for step, fetch in ((platform.PLATFORM, platform.fetch), (OPERATOR, gpu_stack.fetch)):
        if not at_goal and step.name not in record.done:
            fetch(context)
    try:
        for step in _STEPS[record.order]:
            # These say what they do as they go.
            quiet = step in (STOP, MIGRATE, RESUBMIT, _VERIFY)
            announce(planned := _planned(context, step, at_goal=at_goal, with_lines=not quiet))
            if step is _VERIFY:
                step.run(context)
            elif not planned.done and not at_goal:
                step.run(context)
                record.done.append(step.name)
                context.save()
    except Blocked as blocked:
        return UpgradeOutcome(context.folder, record, blocked.problems)
    checks = verify(context.spec, record.probes, context.wanted_version, context.folder)
    if exit_code(checks) == 0 and not record.is_finished:
        record.done.append(_VERIFY.name)
        context.save()
    return UpgradeOutcome(context.folder, record, checks=checks)
