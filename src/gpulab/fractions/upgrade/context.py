"""What the steps of one upgrade share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpulab.components.kai.scheduler import KAI
from gpulab.fractions.probes import Probing
from gpulab.fractions.readiness import RUNAI, Platform, find_platform
from gpulab.fractions.record import Record
from gpulab.kube.client import Kube, connect
from gpulab.spec.lab import Approve, Choices, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.support.waiting import wait_aloud
from gpulab.targets import target_for
from gpulab.targets.target import Target


class Blocked(Exception):
    """The upgrade cannot go on until someone has seen to these. It can then be run again."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems


@dataclass
class Context:
    #: The lab before the step at hand, without the pins that are still to be reached.
    spec: LabSpec
    folder: Path
    record: Record
    approve: Approve
    say: Callable[[str], None]
    #: Converges one component with these choices, and has the lab keep them.
    converge: Callable[[str, Choices], None]
    probing: Probing = field(default_factory=Probing)

    @property
    def target(self) -> Target:
        return target_for(self.spec)

    @property
    def kube(self) -> Kube:
        return connect(self.target.spec.kubeconfig)

    @property
    def platform(self) -> Platform:
        return find_platform(self.kube, self.target)

    @property
    def wanted_version(self) -> str | None:
        """KAI's, where one was named."""
        return None if self.platform.name == RUNAI else self.record.choices.pins.get(KAI.name)

    @property
    def will_enforce_limits(self) -> bool:
        """Whether the platform to reach has the new fractions. A rehearsal's does not."""
        wanted = self.wanted_version
        return wanted is None or replace(self.platform, version=wanted).enforces_limits

    def save(self) -> None:
        self.record.write(self.folder)

    def change(self, component: str, choices: Choices) -> None:
        self.converge(component, choices)
        self.spec = replace(self.spec, choices=self.spec.choices.then(choices))

    def ask(self, plan: list[str]) -> None:
        if plan and not self.approve(plan):
            raise InputError(
                "that was not approved, so the upgrade ends here; in a script, pass --yes"
            )

    def wait(self, what: str, not_done_reason: Callable[[], str | None], timeout: float) -> None:
        wait_aloud(what, not_done_reason, timeout, self.say)

    def wait_for_admin(self, what: str, not_done_reason: Callable[[], str | None]) -> None:
        """Wait, with no time limit, for work that someone else must do."""

        def reason() -> str | None:
            try:
                return not_done_reason()
            except LabError as error:  # the API server may restart along with its node
                return str(error)

        wait_aloud(what, reason, math.inf, self.say, pause=timeouts.RECHECK)


@dataclass(frozen=True)
class UpgradeStep:
    #: As in the record and in JSON.
    name: str
    title: str
    #: What it would do to this cluster, a line each.
    plan: Callable[[Context], list[str]]
    run: Callable[[Context], None]
