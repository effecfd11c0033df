"""A run's progress through its steps, and what that means for a control."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gpulab.errors import InputError, unknown
from gpulab.runner.events import Listener, StepStarted
from gpulab.runner.results import StepResult, StepStatus
from gpulab.scenario.control import Control
from gpulab.targets.target import CONTAINERS


class ControlOver(BaseException):
    """The step that a control must fail at ended without failing. Nothing later matters."""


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
    _open: bool = False

    @property
    def settle(self) -> float | None:
        """How long another state must rest to be final; None where no failure is expected."""
        number = len(self.done) + 1 if self._open or self.whole else None
        return self.control.settle if self.control and number == self.control.fails_at else None

    @contextmanager
    def step(self, title: str, needs: str | None) -> Iterator[None]:
        if needs not in (None, CONTAINERS):
            raise InputError(unknown("need", str(needs), [CONTAINERS]))
        if self._open:
            raise InputError("steps cannot be nested")
        number, status = len(self.done) + 1, StepStatus.ERROR
        self._open, self.checking = True, needs is None or needs in self.features
        self.emit(StepStarted(number, title))
        try:
            yield
            status = StepStatus.PASSED if self.checking else StepStatus.NOT_CHECKED
        except AssertionError:
            status = StepStatus.FAILED
            raise
        finally:
            self.done.append(StepResult(number, title, status))
            self._open, self.checking = False, True
        if self.control and number == self.control.fails_at:
            raise ControlOver

    @property
    def broken(self) -> StepResult | None:
        """The step that the run ended in, if it ended in one."""
        bad = (StepStatus.FAILED, StepStatus.ERROR)
        return self.done[-1] if self.done and self.done[-1].status in bad else None
