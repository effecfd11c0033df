"""The steps in their order: shown for a cluster, or carried out from where the record ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.fractions.saved.record import Order, Record
from gpulab.fractions.upgrade import platform
from gpulab.fractions.upgrade.context import Blocked, Context, UpgradeStep
from gpulab.fractions.upgrade.gpu_stack import DRIVER, OPERATOR
from gpulab.fractions.upgrade.resubmitting import RESUBMIT
from gpulab.fractions.upgrade.stopping import MIGRATE, STOP
from gpulab.fractions.verify import Probing, verify
from gpulab.provision.checks import Check

_VERIFY = UpgradeStep(
    "verify",
    "Verify",
    lambda _: ["Check the versions and the limits, and run a small fraction on each node"],
    lambda _: None,  # its checks are the upgrade's result, so `perform` makes them
)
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
        return int(bool(self.problems) or any(check.failed for check in self.checks))


def _planned(context: Context, step: UpgradeStep, *, with_lines: bool = True) -> PlannedStep:
    number, done = _STEPS[context.record.order].index(step) + 1, step.name in context.record.done
    lines = step.plan(context) if with_lines and not done else []
    return PlannedStep(number, step.name, step.title, done, lines)


def runbook(context: Context) -> list[PlannedStep]:
    """What `perform` would do. This only reads."""
    if platform.PLATFORM.name not in context.record.done:
        platform.check_reachable(context)
    return [_planned(context, step) for step in _STEPS[context.record.order]]


def perform(
    context: Context, probing: Probing, announce: Callable[[PlannedStep], None]
) -> UpgradeOutcome:
    record, checks = context.record, []
    if platform.PLATFORM.name not in record.done:
        platform.check_reachable(context)
        platform.fetch(context)
    try:
        for step in _STEPS[record.order]:
            # These say what they do as they go.
            quiet = step in (STOP, MIGRATE, RESUBMIT, _VERIFY)
            announce(planned := _planned(context, step, with_lines=not quiet))
            if planned.done:
                continue
            step.run(context)
            if step is _VERIFY:
                wanted = platform.wanted_version(context)
                checks = verify(context.spec, probing, context.approve, wanted, context.folder)
            record.done.append(step.name)
            context.save()
    except Blocked as blocked:
        return UpgradeOutcome(context.folder, record, blocked.problems)
    return UpgradeOutcome(context.folder, record, checks=checks)
