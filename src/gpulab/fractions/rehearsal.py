"""`fractions upgrade`, `check` and `verify`, for a scenario to call on its own lab.

`gpulab list` imports every scenario, so each function imports what it needs when it is called.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpulab.components.kai.scheduler import KAI
from gpulab.provision.checks import Check
from gpulab.runner.needs import checked_pins
from gpulab.scenario.api import Lab
from gpulab.spec.lab import Choices, refuse
from gpulab.support.errors import ExpectationFailed, NotApplicable
from gpulab.support.progress import say
from gpulab.targets import target_for
from gpulab.targets.target import FAKE_NODES

if TYPE_CHECKING:
    from gpulab.fractions.record import Order
    from gpulab.fractions.upgrade.runbook import UpgradeOutcome


def upgrade(lab: Lab, order: Order, kai: str) -> UpgradeOutcome:
    """Carry out the seven steps. KAI goes back to the lab's version when the run ends.

    + order: "stack-first" or "platform-first"
    + kai: the version to reach

    >>> outcome = rehearsal.upgrade(lab, "stack-first", kai="v0.16.9")
    """
    from gpulab.fractions.record import Record
    from gpulab.fractions.upgrade.context import Context
    from gpulab.fractions.upgrade.runbook import perform
    from gpulab.fractions.workloads import all_workloads

    run = lab.run
    if FAKE_NODES not in target_for(run.spec).features:
        raise NotApplicable("it rehearses an upgrade, which gpulab does only on fake nodes")
    for workload in all_workloads(run.kube):
        if workload.ref not in run.journal.objects:
            raise NotApplicable(f"it would stop {workload.ref}, which is not the scenario's")
    context = Context(
        spec=run.spec,
        folder=run.spec.folder / "rehearsals" / lab.namespace,
        record=Record(order, "", Choices(pins=checked_pins({KAI.name: kai}, [KAI.name]))),
        approve=lambda _: True,
        say=say,
        converge=lambda _, choices: run.reconfigure(choices),
    )
    outcome = perform(context, lambda step: say(f"{step.number}. {step.title}"))
    if outcome.problems:
        raise ExpectationFailed(f"  the upgrade stopped: {'; '.join(outcome.problems)}")
    return outcome


def check(lab: Lab) -> list[Check]:
    """The rows of `gpulab fractions check`."""
    from gpulab.fractions.readiness import check

    return check(lab.run.spec)


def verify(lab: Lab) -> list[Check]:
    """The rows of `gpulab fractions verify`, with the KAI that the run began with as the goal."""
    from gpulab.fractions.probes import Probing
    from gpulab.fractions.verification import run_probes, verify

    spec = lab.run.spec
    return verify(spec, run_probes(spec, Probing(), refuse), spec.pin(KAI.name))
