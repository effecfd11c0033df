"""Running scenarios and their controls, and judging how each ended."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.engine.definition import Control
from gpulab.engine.discovery import Scenario
from gpulab.engine.events import Listener, Played, ScenarioFinished, ScenarioStarted
from gpulab.engine.lab import Lab
from gpulab.engine.manifests import read_manifests
from gpulab.engine.session import Session, session
from gpulab.engine.steps import ControlOver, Steps
from gpulab.model.errors import (
    ExpectationFailed,
    GpulabError,
    InputError,
    LabError,
    Unavailable,
    Unsuited,
    in_user_file,
    line_in,
)
from gpulab.model.results import Origins, Report, Result, Status, StepStatus
from gpulab.model.spec import LabSpec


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
        Task(scenario, number, control, scenario.name in named)
        for number in range(1, repeat + 1)
        for scenario in scenarios
    ]


def run(
    lab: LabSpec,
    scenarios: Sequence[Scenario],
    emit: Listener,
    *,
    control: bool = False,
    keep: bool = False,
    named: Collection[str] = (),
    repeat: int = 1,
) -> Report:
    """Run scenarios in turn, and all of them `repeat` times.

    One that the lab cannot serve is skipped, unless it is in `named`.
    """
    planned = tasks(scenarios, control, named, repeat)
    if keep:
        planned[-1] = replace(planned[-1], keep=True)
    return run_tasks(lab, planned, emit)


def run_tasks(
    lab: LabSpec, planned: Iterable[Task], emit: Listener, restore: bool = True
) -> Report:
    """`restore` puts the lab's values and shape back afterwards."""
    results: list[Result] = []
    versions: Mapping[str, str] = {}
    origins = Origins()
    try:
        with session(lab, emit, restore) as opened:
            versions, origins = opened.versions, opened.origins
            for task in planned:
                result = run_one(opened, task.scenario, task.control, task.keep, task.named)
                results.append(replace(result, round=task.round))
                emit(ScenarioFinished(results[-1]))
    except LabError as error:  # the verdicts so far still stand, and still get reported
        results.append(
            Result("(putting the lab back)", Status.ERROR, 0, str(error), error.exit_code)
        )
        emit(ScenarioFinished(results[-1]))
    return Report(lab.inventory, versions, results, origins.sources, origins.images)


def run_one(
    opened: Session, scenario: Scenario, control: bool, keep: bool = False, named: bool = False
) -> Result:
    started = time.monotonic()
    definition = scenario.definition
    chosen = definition.control if control else None
    about = chosen.description if chosen else None
    opened.emit(ScenarioStarted(scenario.name, scenario.summary, about))
    steps = Steps(opened.target.features, opened.emit, chosen, whole=not scenario.calls("step"))
    try:
        if control and not chosen:
            raise Unsuited("it has no control")
        _validate(scenario, chosen)
        lab = opened.fit(definition.needs, scenario.folder, chosen)
        with opened.lend(scenario.name, lab, definition.needs, scenario.folder, steps, keep) as run:
            failure = _play(scenario, run.lab)
            if failure or not steps.done:
                run.witness.show(steps.broken.title if steps.broken else "At the end")
            opened.emit(Played(str(failure) if failure else None))
        ending = (
            _judge_control(chosen, steps, failure, scenario) if chosen else _judge(steps, failure)
        )
    except (Unsuited, Unavailable) as error:
        ending = _Ending(Status.SKIPPED, str(error))
        if named:
            ending = _Ending(Status.ERROR, str(error), error.exit_code)
    except GpulabError as error:
        ending = _Ending(Status.ERROR, str(error), error.exit_code)
    seconds = round(time.monotonic() - started, 2)
    return Result(
        scenario.name,
        ending.status,
        seconds,
        ending.message,
        ending.exit_code,
        control,
        tuple(steps.done),
    )


def _validate(scenario: Scenario, control: Control | None) -> None:
    scenario.validate()
    for path in (path for pair in control.replace.items() for path in pair) if control else ():
        try:
            read_manifests(scenario.folder / path)
        except InputError as error:
            raise in_user_file(error, scenario.file) from None


def _play(scenario: Scenario, lab: Lab) -> ExpectationFailed | None:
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
    except (LabError, Unsuited):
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
            raise Unsuited(f"its control fails at step {at}, which needs containers")
        return _Ending(Status.FAILED, f"{title} passed step {at}, so that step shows nothing", 1)
    if (steps.broken.number if steps.broken else int(steps.whole)) != at:
        message = f"{title} should fail at step {at}, but failed at {_where(steps)}\n{failure}"
        return _Ending(Status.FAILED, message, 1)
    if not failure.settled:
        return _Ending(Status.FAILED, f"{title} never came to rest at step {at}\n{failure}", 1)
    return _Ending(Status.PASSED, f"{title} failed as it should, at step {at}\n{failure}")
