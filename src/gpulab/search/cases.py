"""A case: the jobs that arrive and end and the nodes that fail, and what may go wrong in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gpulab.components.rules import Rule
from gpulab.hardware.labels import PRODUCT
from gpulab.support.text import some

#: All below 100, from which a scheduler may no longer evict a job.
LOW, NORMAL, HIGH = PRIORITIES = 10, 50, 90


@dataclass(frozen=True)
class Job:
    """A gang of equal pods, which runs until a step ends it."""

    name: str
    queue: str
    pods: int
    #: Of each pod.
    gpus: int
    priority: int = NORMAL
    #: The labels that its nodes must have.
    selector: Mapping[str, str] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self.pods * self.gpus


@dataclass(frozen=True)
class Arrival:
    jobs: tuple[Job, ...]


@dataclass(frozen=True)
class End:
    job: str


@dataclass(frozen=True)
class NodeFailure:
    node: str


@dataclass(frozen=True)
class Wait:
    seconds: float


Step: TypeAlias = Arrival | End | NodeFailure | Wait


@dataclass(frozen=True)
class Violation:
    rule: Rule
    queue: str
    #: What happened, as a clause.
    message: str
    #: The job that shows it, if one does.
    job: str | None = None
    #: How long that job may take to start.
    within: float = 0
    #: The GPUs that the queue may use.
    limit: int = 0


@dataclass(frozen=True)
class Counterexample:
    steps: Sequence[Step]
    violation: Violation


def jobs_in(steps: Sequence[Step]) -> Iterator[Job]:
    return (job for step in steps if isinstance(step, Arrival) for job in step.jobs)


def on_nodes(selector: Mapping[str, str]) -> str:
    """The words that follow a number of GPUs to say where they are, if that is not anywhere."""
    labels = (value if key == PRODUCT else f"{key}={value}" for key, value in selector.items())
    return f" on {some(labels)}" if selector else ""
