"""What a run found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


class StepStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    NOT_CHECKED = "not-checked"


@dataclass(frozen=True)
class StepResult:
    number: int
    title: str
    status: StepStatus


@dataclass(frozen=True)
class Result:
    scenario: str
    status: Status
    seconds: float
    message: str = ""
    exit_code: int = 0
    #: This is the result of the scenario's control.
    control: bool = False
    steps: tuple[StepResult, ...] = ()
    #: The round of `--repeat` in which the scenario ran.
    round: int = 1
    #: The folder in which a failed run's objects, events and logs were saved.
    saved: str | None = None


@dataclass(frozen=True)
class Tally:
    """How often one scenario passed. A run that was skipped is not counted."""

    scenario: str
    runs: int
    passed: int


@dataclass(frozen=True)
class Report:
    inventory: str
    versions: Mapping[str, str]
    results: Sequence[Result]
    #: Where each program came from, and each image's digest, as in the target's `Origins`.
    sources: Mapping[str, str] = field(default_factory=dict)
    images: Mapping[str, str] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        return max((result.exit_code for result in self.results), default=0)

    @property
    def rounds(self) -> int:
        return max((result.round for result in self.results), default=1)

    @property
    def tallies(self) -> list[Tally]:
        statuses: dict[str, list[Status]] = {}
        for result in self.results:
            statuses.setdefault(result.scenario, []).append(result.status)
        return [
            Tally(name, len(runs) - runs.count(Status.SKIPPED), runs.count(Status.PASSED))
            for name, runs in statuses.items()
        ]
