"""A run's progress through its steps: what was checked, and the first thing that went wrong."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.errors import ExpectationFailed, InputError, unknown
from gpulab.runner.events import Expected, Listener, StepStarted
from gpulab.runner.results import StepResult, StepStatus
from gpulab.scenario import arguments
from gpulab.scenario.control import Control
from gpulab.targets.target import CONTAINERS


class ControlOver(BaseException):
    """The step that a control must fail at ended without failing. Nothing later matters."""


@dataclass(frozen=True)
class FirstFailure:
    error: ExpectationFailed
    #: The number and title of the step in which it was raised.
    step: tuple[int, str] | None
    #: The scenario caught the error, and went on.
    caught: bool


@dataclass
class Steps:
    features: Collection[str]
    emit: Listener
    control: Control | None = None
    #: The scenario has no steps, so all of it counts as step 1.
    whole: bool = False
    done: list[StepResult] = field(default_factory=list)
    #: False within a step that this target cannot check.
    checking: bool = True
    #: How many expectations held, and how many this target could not check.
    checked: int = 0
    unchecked: int = 0
    #: The first exception that left an expectation, or failed a step. The scenario may catch it.
    raised: Exception | None = None
    raised_in: tuple[int, str] | None = None
    #: A wait has ended without reaching the expected state.
    missed: bool = False
    #: Set once the scenario's function has ended.
    failure: FirstFailure | None = None
    #: The manifests that the control has replaced so far.
    replaced: set[Path] = field(default_factory=set)
    #: The names of the values that the control has varied so far.
    varied: set[str] = field(default_factory=set)
    #: What was last seen, if it was not the control's `instead`.
    mismatch: str | None = None
    _open: tuple[int, str] | None = None

    @property
    def must_fail(self) -> bool:
        """Whether a control must fail in the open step, or in the one that has just failed."""
        step = self._open or self.raised_in
        number = step[0] if step else int(self.whole)
        return self.control is not None and number == self.control.fails_at

    @contextmanager
    def step(self, title: str, needs: str | None) -> Iterator[None]:
        arguments.check_text("a step's title", title)
        if needs not in (None, CONTAINERS):
            raise InputError(unknown("need", str(needs), [CONTAINERS]))
        if self._open:
            raise InputError("steps cannot be nested")
        number, status = len(self.done) + 1, StepStatus.ERROR
        self._open, self.checking = (number, title), needs is None or needs in self.features
        self.emit(StepStarted(number, title))
        try:
            yield
            status = StepStatus.PASSED if self.checking else StepStatus.NOT_CHECKED
        except AssertionError as error:
            self.note(error)
            status = StepStatus.FAILED
            raise
        finally:
            if self.raised_in == self._open and isinstance(self.raised, AssertionError):
                status = StepStatus.FAILED
            self.done.append(StepResult(number, title, status))
            self._open, self.checking = None, True
        if self.control and number == self.control.fails_at:
            raise ControlOver

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """Record what the block raises, so that a scenario that catches it cannot pass."""
        try:
            yield
        except Exception as error:
            self.note(error)
            raise

    def note(self, error: Exception) -> None:
        if self.raised is None:
            self.raised, self.raised_in = error, self._open

    def expected(self, text: str) -> None:
        """Count and report an expectation that held, or that this target cannot check."""
        if self.checking:
            self.checked += 1
        else:
            self.unchecked += 1
        self.emit(Expected(text, checked=self.checking))
