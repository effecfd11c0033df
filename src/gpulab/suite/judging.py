"""From how a scenario's function ended to its verdict."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gpulab.errors import InputError, NotApplicable
from gpulab.runner.results import Status, StepStatus
from gpulab.scenario.control import Control
from gpulab.scenario.steps import FirstFailure, Steps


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
