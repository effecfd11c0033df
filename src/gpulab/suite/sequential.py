"""Running scenarios and their controls, and judging how each ended."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.errors import (
    ExpectationFailed,
    GpulabError,
    InputError,
    LabError,
    NotApplicable,
    Unavailable,
    in_user_file,
    line_in,
)
from gpulab.runner.events import BodyFinished, Listener, ScenarioFinished, ScenarioStarted
from gpulab.runner.manifests import read_manifests
from gpulab.runner.results import Report, Result, Status, StepStatus
from gpulab.runner.session import Session, open_session
from gpulab.scenario.api import Lab
from gpulab.scenario.control import Control
from gpulab.scenario.loader import Scenario
from gpulab.scenario.steps import ControlOver, Steps
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve, refuse
from gpulab.targets.target import Origins


@dataclass(frozen=True)
class _Ending:
    status: Status
    message: str = ""
    exit_code: int = 0


@dataclass(frozen=True)
class Task:
    """One run of a scenario, or of its control."""

    scenario: Scenario
    round: int
    control: bool
    named: bool
    keep: bool = False


def tasks(
    scenarios: Sequence[Scenario], control: bool, named: Collection[str], repeat: int
) -> list[Task]:
    return [
        Task(scenario, number, control=control, named=scenario.name in named)
        for number in range(1, repeat + 1)
        for scenario in scenarios
    ]


def run(
    spec: LabSpec,
    scenarios: Sequence[Scenario],
    emit: Listener,
    *,
    control: bool = False,
    keep: bool = False,
    named: Collection[str] = (),
    repeat: int = 1,
    approve: Approve = refuse,
) -> Report:
    """Run scenarios in turn, and all of them `repeat` times.

    One that the lab cannot serve is skipped, unless it is in `named`.
    """
    planned = tasks(scenarios, control, named, repeat)
    if keep:
        planned[-1] = replace(planned[-1], keep=True)
    return run_tasks(spec, planned, emit, approve)


def run_tasks(
    spec: LabSpec,
    planned: Iterable[Task],
    emit: Listener,
    approve: Approve = refuse,
    restore: bool = True,
) -> Report:
    """`restore` puts the lab's values and shape back afterwards."""
    results: list[Result] = []
    versions: Mapping[str, str] = {}
    origins = Origins()
    try:
        with open_session(spec, emit, approve, restore=restore) as session:
            versions, origins = session.versions, session.origins
            for task in planned:
                results.append(run_one(session, task))
                emit(ScenarioFinished(results[-1]))
    except LabError as error:  # the verdicts so far still stand, and still get reported
        results.append(
            Result("(putting the lab back)", Status.ERROR, 0, str(error), error.exit_code)
        )
        emit(ScenarioFinished(results[-1]))
    return Report(spec.inventory, versions, results, origins.sources, origins.images)


def run_one(session: Session, task: Task) -> Result:
    started, scenario = time.monotonic(), task.scenario
    control = scenario.definition.control if task.control else None
    about = control.description if control else None
    session.emit(ScenarioStarted(scenario.name, scenario.summary, about))
    steps = Steps(session.target.features, session.emit, control, whole=not scenario.calls("step"))
    try:
        if task.control and not control:
            raise NotApplicable("it has no control")
        _validate(scenario, control)
        needs = scenario.definition.needs
        if control and control.shape:
            needs = replace(needs, shape=control.shape)
        plan = session.plan(
            scenario.name, scenario.folder, needs, control.values if control else {}
        )
        with session.start_run(plan, keep=task.keep) as run:
            failure = _call(scenario, Lab(run, steps, scenario.folder))
            if failure or not steps.done:
                run.recorder.show(steps.broken.title if steps.broken else "At the end")
            session.emit(BodyFinished(str(failure) if failure else None))
        ending = (
            _judge_control(control, steps, failure, scenario) if control else _judge(steps, failure)
        )
    except (NotApplicable, Unavailable) as error:
        ending = _Ending(Status.SKIPPED, str(error))
        if task.named:
            ending = _Ending(Status.ERROR, str(error), error.exit_code)
    except GpulabError as error:
        ending = _Ending(Status.ERROR, str(error), error.exit_code)
    seconds = round(time.monotonic() - started, 2)
    return Result(
        scenario.name,
        ending.status,
        seconds,
        message=ending.message,
        exit_code=ending.exit_code,
        control=task.control,
        steps=tuple(steps.done),
        round=task.round,
    )


def _validate(scenario: Scenario, control: Control | None) -> None:
    scenario.validate()
    for path in (path for pair in control.replace.items() for path in pair) if control else ():
        try:
            read_manifests(scenario.folder / path)
        except InputError as error:
            raise in_user_file(error, scenario.file) from None


def _call(scenario: Scenario, lab: Lab) -> ExpectationFailed | None:
    """Run the scenario's function, and return the expectation that failed, if one did."""
    try:
        scenario.definition(lab)
    except ControlOver:
        pass
    except ExpectationFailed as failure:
        return failure
    except AssertionError as error:
        where = f"{scenario.file}:{line_in(error, scenario.file)}"
        return ExpectationFailed(f"  {where}: assertion failed: {error}".rstrip(": "), settled=True)
    except (LabError, NotApplicable):
        raise
    except (Exception, SystemExit) as error:
        raise in_user_file(error, scenario.file) from None
    return None


def _where(steps: Steps) -> str:
    step = steps.broken
    return f"step {step.number}: {step.title}" if step else "outside any step"


def _judge(steps: Steps, failure: ExpectationFailed | None) -> _Ending:
    if failure:
        return _Ending(Status.FAILED, f"{_where(steps)}\n{failure}", 1)
    unchecked = [step for step in steps.done if step.status is StepStatus.NOT_CHECKED]
    lines = (f"step {step.number} was not checked: it needs containers" for step in unchecked)
    return _Ending(Status.PASSED, "; ".join(lines))


def _judge_control(
    control: Control, steps: Steps, failure: ExpectationFailed | None, scenario: Scenario
) -> _Ending:
    at, title = control.fails_at, f"the control ({control.description})"
    if failure is None:
        if at > max(len(steps.done), steps.whole):
            raise InputError(f"fails_at={at}, but only {len(steps.done)} steps ran", scenario.file)
        if steps.done and steps.done[-1].status is StepStatus.NOT_CHECKED:
            raise NotApplicable(f"its control fails at step {at}, which needs containers")
        return _Ending(Status.FAILED, f"{title} passed step {at}, so that step shows nothing", 1)
    if (steps.broken.number if steps.broken else int(steps.whole)) != at:
        message = f"{title} should fail at step {at}, but failed at {_where(steps)}\n{failure}"
        return _Ending(Status.FAILED, message, 1)
    if not failure.settled:
        return _Ending(Status.FAILED, f"{title} never came to rest at step {at}\n{failure}", 1)
    return _Ending(Status.PASSED, f"{title} failed as it should, at step {at}\n{failure}")
