"""Running scenarios and their controls one after another, and judging each."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from gpulab.documents import Obj
from gpulab.runner.manifests import read_manifests
from gpulab.runner.needs import Needs
from gpulab.runner.results import (
    BodyFinished,
    Listener,
    Report,
    Result,
    ScenarioFinished,
    ScenarioStarted,
    Status,
    StepStatus,
)
from gpulab.runner.session import ATTEMPT, Run, Session, open_session
from gpulab.scenario.api import Lab
from gpulab.scenario.expectation import Control
from gpulab.scenario.loader import Scenario
from gpulab.scenario.steps import ControlOver, FirstFailure, Steps, Waits
from gpulab.spec.lab import Approve, LabSpec, refuse
from gpulab.support.errors import (
    ExpectationFailed,
    GpulabError,
    InputError,
    LabError,
    NotApplicable,
    Unavailable,
    in_user_file,
    line_in,
)
from gpulab.targets.target import Origins


@dataclass(frozen=True)
class Ending:
    status: Status
    message: str = ""
    exit_code: int = 0


def judge(steps: Steps, file: Path, *, asserts: bool) -> Ending:
    """Judge a scenario's run. `asserts` says that its source has assert statements."""
    if steps.failure:
        return _failed(_describe_failure(steps.failure))
    if not steps.checked and not asserts:
        if steps.unchecked:
            why = "each of its expectations needs containers, which this target does not run"
        else:
            why = "add a lab.expect or a lab.check"
        raise InputError(f"it checked nothing: {why}", file)
    unchecked = [step for step in steps.done if step.status is StepStatus.NOT_CHECKED]
    lines = (f"step {step.number} was not checked: it needs containers" for step in unchecked)
    return Ending(Status.PASSED, "; ".join(lines))


def judge_control(control: Control, steps: Steps, file: Path, named: Collection[Path]) -> Ending:
    """Judge a control's run. `named` has every manifest that the scenario's source names."""
    at, title, failure = control.fails_at, f"the control ({control.description})", steps.failure
    if failure and failure.caught:
        return _failed(_describe_failure(failure))
    if failure and (failure.step[0] if failure.step else int(steps.whole)) != at:
        return _failed(
            f"{title} should fail at step {at}, but failed at {_describe_failure(failure)}"
        )
    if not failure and at > max(len(steps.done), steps.whole):
        raise InputError(f"fails_at={at}, but only {len(steps.done)} steps ran", file)
    for old in control.replace:
        path = (file.parent / old).resolve()
        # A control ends at the failing step, and one of its files may be for a later step.
        if path not in steps.replaced and not (steps.replaced and path in named):
            message = f"its control replaces {old}, which is not applied or submitted by step {at}"
            raise InputError(message, file)
    if unused := control.vary.keys() - steps.varied:
        raise InputError(
            f"its control varies '{min(unused)}', which lab.vary is not given by step {at}", file
        )
    if not failure:
        if steps.done and steps.done[-1].status is StepStatus.NOT_CHECKED:
            raise NotApplicable(f"its control fails at step {at}, which needs containers")
        return _failed(f"{title} passed step {at}, so that step shows nothing")
    if not failure.error.settled:
        return _failed(f"{title} never settled at step {at}\n{failure.error}")
    if steps.mismatch:
        return _failed(f"{title} failed step {at} another way: {steps.mismatch}\n{failure.error}")
    return Ending(Status.PASSED, f"{title} failed as it should, at step {at}\n{failure.error}")


def _failed(message: str) -> Ending:
    return Ending(Status.FAILED, message, 1)


def _describe_failure(failure: FirstFailure) -> str:
    where = "step {}: {}".format(*failure.step) if failure.step else "outside any step"
    note = "\n  The scenario caught this failure, which does not undo it." if failure.caught else ""
    return f"{where}\n{failure.error}{note}"


@dataclass(frozen=True)
class Task:
    """One run of a scenario, or of its control."""

    scenario: Scenario
    round: int
    control: bool
    named: bool
    keep: bool = False
    #: In an attempt at an exercise: the student's file for each of the exercise's own.
    edited: Mapping[Path, Path] | None = None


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

    A scenario that the lab cannot serve is skipped, unless it is in `named`.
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
    """Run tasks in one lab. `restore` puts the lab's values and shape back afterwards."""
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
    whole, is_attempt = not scenario.calls("step"), task.edited is not None
    steps = Steps(session.target.features, session.emit, control, whole, task.edited)
    plan = None
    try:
        if task.control and not control:
            raise NotApplicable("it has no control")
        _validate(scenario, control, task.edited or {})
        needs = _with_edited_values(scenario, task.edited or {})
        if control and control.shape:
            needs = replace(needs, shape=control.shape)
        plan = session.plan(
            ATTEMPT if is_attempt else scenario.name,
            scenario.folder,
            needs,
            control.values if control else {},
        )
        with session.start_run(plan, keep=task.keep) as run:
            failure = steps.failure = _call_scenario(scenario, run, steps)
            if failure or not steps.done:
                title = failure.step[1] if failure and failure.step else "At the end"
                run.recorder.show(title, passed=not failure)
            session.emit(BodyFinished(str(failure.error) if failure else None))
            with suppress(InputError):  # raised below, where it does not cancel `keep`
                ending = _judge_run(scenario, control, steps)
                if ending.status is Status.FAILED and not is_attempt:
                    plan.saver.save(ending.message)
        ending = _judge_run(scenario, control, steps)
    except (NotApplicable, Unavailable) as error:
        ending = Ending(Status.SKIPPED, str(error))
        if task.named:
            ending = Ending(Status.ERROR, str(error), error.exit_code)
    except GpulabError as error:
        ending = Ending(Status.ERROR, str(error), error.exit_code)
    seconds = round(time.monotonic() - started, 2)
    return Result(
        scenario.name,
        ending.status,
        seconds,
        message=plan.saver.named_in(ending.message) if plan else ending.message,
        exit_code=ending.exit_code,
        control=task.control,
        steps=tuple(steps.done),
        round=task.round,
        saved=plan.saver.saved.folder if plan and plan.saver.saved else None,
    )


def _judge_run(scenario: Scenario, control: Control | None, steps: Steps) -> Ending:
    if not control:
        return judge(steps, scenario.file, asserts=scenario.asserts)
    named = [path.resolve() for path in scenario.manifests()]
    return judge_control(control, steps, scenario.file, named)


def _with_edited_values(scenario: Scenario, edited: Mapping[Path, Path]) -> Needs:
    def own(given: str | Obj) -> str | Obj:
        found = None if isinstance(given, dict) else edited.get((scenario.folder / given).resolve())
        return str(found.resolve()) if found else given

    needs = scenario.definition.needs
    return replace(needs, values={name: own(given) for name, given in needs.values.items()})


def _validate(scenario: Scenario, control: Control | None, edited: Mapping[Path, Path]) -> None:
    scenario.validate(edited)
    if control is None:
        return
    for path in chain.from_iterable(control.replace.items()):
        try:
            read_manifests(scenario.folder / path)
        except InputError as error:
            raise in_user_file(error, scenario.file) from None


def _call_scenario(scenario: Scenario, run: Run, steps: Steps) -> FirstFailure | None:
    """Run the scenario's function, and return the first expectation that failed, if one did."""
    lab, ended_with = Lab(run, steps, scenario.folder), None
    try:
        scenario.definition(lab)
    except ControlOver:
        pass
    except AssertionError as error:
        steps.note(ended_with := error)
    except (Exception, SystemExit) as error:
        raise _with_source_line(error, scenario) from None
    if steps.raised is None:
        if scenario.asserts:  # they read the watches, and no expectation may have followed them
            run.watcher.confirm()
        return None
    if not isinstance(first := steps.raised, AssertionError):
        raise _with_source_line(first, scenario) from None
    caught = first not in _exception_chain(ended_with)
    failed = _as_failed_expectation(first, scenario)
    if steps.must_fail and failed.settled and not steps.missed and not caught:
        # A bare assertion reads one moment, and the feature may have been about to act.
        failed.settled = Waits(run, steps, lab).stays_unchanged()
    return FirstFailure(failed, steps.raised_in, caught)


def _exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, and each one that was being handled when it was raised."""
    while error:
        yield error
        error = error.__context__


def _as_failed_expectation(error: AssertionError, scenario: Scenario) -> ExpectationFailed:
    if isinstance(error, ExpectationFailed):
        return error
    where = f"{scenario.file}:{line_in(error, scenario.file)}"
    return ExpectationFailed(f"  {where}: assertion failed: {error}".rstrip(": "), settled=True)


def _with_source_line(error: BaseException, scenario: Scenario) -> BaseException:
    own = isinstance(error, LabError | NotApplicable)
    return error if own else in_user_file(error, scenario.file)
