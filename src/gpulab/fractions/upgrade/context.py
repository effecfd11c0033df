"""What the steps of one upgrade share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gpulab import timeouts
from gpulab.errors import InputError, LabError
from gpulab.fractions.platform import Platform, find_platform
from gpulab.fractions.saved.record import Record
from gpulab.kube.client import Kube, connect
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.request import Approve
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

    @property
    def target(self) -> Target:
        return target_for(self.spec)

    @property
    def kube(self) -> Kube:
        return connect(self.target.spec.kubeconfig)

    @property
    def platform(self) -> Platform:
        return find_platform(self.kube, self.target)

    def save(self) -> None:
        self.record.write(self.folder)

    def change(self, component: str, choices: Choices) -> None:
        self.converge(component, choices)
        self.spec = replace(self.spec, choices=self.spec.choices.then(choices))

    def ask(self, plan: list[str]) -> None:
        if plan and not self.approve(plan):
            raise InputError(
                "that was not approved, so the upgrade ends here; a script passes --yes"
            )

    def wait_for_admin(self, not_done_reason: Callable[[], str | None]) -> None:
        """Wait, with no time limit, for work that someone else must do."""
        said = None
        while True:
            try:
                reason = not_done_reason()
            except LabError as error:  # the API server may restart along with its node
                reason = str(error)
            if reason is None:
                return
            if reason != said:
                self.say(f"Waiting: {(said := reason)}")
            time.sleep(timeouts.RECHECK)


@dataclass(frozen=True)
class UpgradeStep:
    #: As in the record and in JSON.
    name: str
    title: str
    #: What it would do to this cluster, a line each.
    plan: Callable[[Context], list[str]]
    run: Callable[[Context], None]
