"""A run's progress through its steps: its waits, what was checked, and the first failure."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from gpulab.components import CATALOG
from gpulab.components.idle import SENTINEL
from gpulab.kube.objects import Ref, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State
from gpulab.runner.results import Expected, Listener, StepResult, StepStarted, StepStatus
from gpulab.runner.session import Run
from gpulab.runner.watcher import Miss, Reading
from gpulab.scenario import arguments, clock
from gpulab.scenario.expectation import Control, Expectation
from gpulab.support import timeouts
from gpulab.support.errors import ExpectationFailed, InputError, unknown
from gpulab.support.text import some
from gpulab.targets.target import CONTAINERS

Read = Callable[[Snapshot], Reading]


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
    #: In an attempt at an exercise: the student's file for each of the exercise's own.
    edited: Mapping[Path, Path] | None = None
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


class Waits:
    """`lab` is what a predicate is handed, if it takes an argument."""

    def __init__(self, run: Run, steps: Steps, lab: object) -> None:
        self._watcher, self._journal, self._steps, self._lab = run.watcher, run.journal, steps, lab
        #: The lab as the last wait left it.
        self._before = Snapshot({})
        #: The step and the workloads with which the schedulers were last found idle.
        self._run, self._idle_with = run, cast(object, None)

    def note_change(self) -> None:
        """Something was written that a scheduler may act on, though no workload shows it yet."""
        self._idle_with = None

    def predicate(self, function: Callable[..., object]) -> Callable[[], bool]:
        if not callable(function):
            raise InputError(f"a predicate is a function, not {function!r}; put `lambda:` first")
        parameters = inspect.signature(function).parameters.values()
        given = [self._lab] if any(p.default is p.empty for p in parameters) else []
        return lambda: arguments.predicate_result(function(*given))

    def submitted(self) -> set[Ref]:
        """Every workload that this run has made."""
        return {ref for ref in self._journal.objects if ref.kind in CATALOG.kinds}

    def is_steady(self, cluster: Snapshot) -> bool:
        return self._watcher.group(self.submitted(), cluster).is_steady

    def until(
        self,
        read: Read,
        timeout: float | None,
        hold: float,
        roots: Collection[Ref] | None = None,
        wanted: Expectation | None = None,
    ) -> Miss | None:
        """Wait for `read` to hold. `roots` is the group that it reads, and `wanted` its counts."""
        if self._steps.edited is not None and timeout is None and hold:
            self._await_idle()
            timeout, hold = 0, 0
        if timeout is None:
            pulling = CONTAINERS in self._steps.features
            timeout = timeouts.EXPECT + (timeouts.IMAGE_PULL if pulling else 0)
        control = self._steps.control if self._steps.must_fail else None
        if control and control.instead is not None:
            roots = self.submitted() if roots is None else roots
            read = partial(self._read_instead, read, control, roots, wanted)
        settle = control.settle if control else None
        miss = self._watcher.until(read, timeout, hold, settle, confirm=True)
        self._before = self._watcher.snapshot()
        self._steps.missed |= miss is not None
        return miss

    def _await_idle(self) -> None:
        """A student gets a verdict once the schedulers are idle, with no time-out and no hold."""

        def state() -> object:
            found = activity(self._watcher.snapshot())
            return len(self._steps.done), [row for row in found if not row[0].startswith(SENTINEL)]

        if state() != self._idle_with:
            if loop := clock.settle(self._run).loop:
                said = f"a preemption loop: {some(loop)} keep being evicted"
                raise ExpectationFailed(f"  expected  an idle scheduler\n  observed  {said}")
            self._idle_with = state()

    def stays_unchanged(self) -> bool:
        """After a bare assertion failed: whether no later moment could have satisfied it."""
        then = activity(self._watcher.snapshot())

        def read(cluster: Snapshot) -> Reading:
            return Reading(activity(cluster) != then or not self.is_steady(cluster), None, True)

        miss = self.until(read, None, hold=0)
        return miss is not None and miss.is_steady

    def _read_instead(
        self,
        read: Read,
        control: Control,
        roots: Collection[Ref],
        wanted: Expectation | None,
        cluster: Snapshot,
    ) -> Reading:
        if (reading := read(cluster)).holds:
            return reading
        state = self._watcher.group(roots, cluster)
        if callable(control.instead):
            seen = self.predicate(control.instead)()
            self._steps.mismatch = None if seen else "its `instead` returned False"
        elif counts := control.counts:
            seen = counts.holds(state)
            self._steps.mismatch = None if seen else f"{counts.observed(state)}, and not {counts}"
        # A slow feature looks just like an absent one, unless pods started that should not have.
        earlier = {uid(pod) for each in CATALOG.workloads(self._before) for pod in each.pods}
        started = any(uid(pod) not in earlier for each in state.workloads for pod in each.pods)
        overrun = started and wanted is not None and wanted.exceeded_by(state)
        final = seen and (overrun or control.bounds_delay)
        return replace(reading, state=(reading.state, seen), final=final)


def activity(cluster: Snapshot) -> list[tuple[str, State, int, bool]]:
    """Changes whenever any workload in the lab does. While it changes, nothing has settled."""
    return [(w.name, w.state, len(w.pods), w.is_steady) for w in CATALOG.workloads(cluster)]
