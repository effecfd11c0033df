"""The events that a run emits. Reports are made of these and of nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gpulab.documents import Obj
from gpulab.observe.picture import Picture
from gpulab.runner.results import Result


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
