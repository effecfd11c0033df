"""What a run found, and the events that it emits. Reports are made of these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from gpulab.documents import Obj
from gpulab.observe.picture import Picture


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


@dataclass(frozen=True)
class Provisioning:
    change: str


@dataclass(frozen=True)
class ScenarioStarted:
    name: str
    summary: str
    #: The control's description, when that is what runs.
    control: str | None


@dataclass(frozen=True)
class Configured:
    """What a run is about to rely on."""

    versions: Mapping[str, str]
    #: The Helm values of each component that gpulab installed. They may hold secrets.
    values: Mapping[str, Obj]
    #: The digest of each image that a program came from.
    images: Mapping[str, str] = field(default_factory=dict)
    #: Where each piece of software came from.
    sources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
    """A question for a student, which the next step answers."""

    question: str
    choices: tuple[str, ...] = ()
    #: The choice that is right, if that step passes.
    answer: str | None = None


@dataclass(frozen=True)
class StepStarted:
    number: int
    title: str


@dataclass(frozen=True)
class Expected:
    """An expectation that held, or that this target cannot check."""

    text: str
    checked: bool = True


@dataclass(frozen=True)
class StepSnapshot:
    """The lab at the end of a step, or at a chosen moment of an audit."""

    title: str
    #: Seconds from the start of the run.
    at: float
    picture: Picture
    #: Lines for a shell that show the same.
    commands: Sequence[str]
    #: False if the step ended with an expectation that did not hold.
    passed: bool = True


@dataclass(frozen=True)
class BodyFinished:
    """The scenario's function has ended, and its objects are still there."""

    #: The text of the expectation that did not hold, if one did not.
    failure: str | None


@dataclass(frozen=True)
class FinalSnapshot:
    """The lab as the scenario left it, before clean-up."""

    picture: Picture


@dataclass(frozen=True)
class Holding:
    workload: str
    node: str
    gpus: int
    start: float
    end: float


@dataclass(frozen=True)
class Message:
    at: float
    workload: str
    text: str


@dataclass(frozen=True)
class History:
    """Which workload held which node, and what its scheduler said. Times are from the start."""

    seconds: float
    holdings: Sequence[Holding]
    messages: Sequence[Message]


@dataclass(frozen=True)
class Plotted:
    #: Seconds from the start, and the GPUs that each queue's running pods held from then on.
    samples: Sequence[tuple[float, Mapping[str, int]]]


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class ScenarioFinished:
    result: Result


Event = (
    Provisioning
    | ScenarioStarted
    | Configured
    | Question
    | StepStarted
    | Expected
    | StepSnapshot
    | BodyFinished
    | FinalSnapshot
    | History
    | Plotted
    | Note
    | ScenarioFinished
)
Listener = Callable[[Event], None]
