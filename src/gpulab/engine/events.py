"""What the runner says as it goes. Reports are made of these and of nothing else."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpulab.model.results import Result
from gpulab.observe.picture import Picture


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
class StepStarted:
    number: int
    title: str


@dataclass(frozen=True)
class Expected:
    """An expectation that held, or that this target cannot check."""

    text: str
    checked: bool = True


@dataclass(frozen=True)
class Seen:
    """The lab as the scenario left it, before clean-up."""

    picture: Picture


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
    | StepStarted
    | Expected
    | Seen
    | Plotted
    | Note
    | ScenarioFinished
)
Listener = Callable[[Event], None]
