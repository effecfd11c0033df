"""How a scenario is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from gpulab.runner.needs import Needs, Values
from gpulab.scenario import arguments
from gpulab.scenario.api import Lab
from gpulab.scenario.expectation import Control
from gpulab.support.errors import InputError


@dataclass(frozen=True)
class Exercise:
    """What makes a scenario an exercise for `gpulab learn`. Its steps judge the student's files."""

    #: What is wrong, and what the student is to bring about.
    task: str
    #: The files that the student gets. The folder `solution` has each as it should be.
    edit: Sequence[str]
    #: In order, from a nudge to the answer.
    hints: Sequence[str] = ()

    def __post_init__(self) -> None:
        arguments.check_text("an exercise's task", self.task)
        arguments.check_texts("edit", self.edit)
        arguments.check_texts("hints", self.hints)
        paths = list(map(PurePath, self.edit))
        if not paths or any(path.is_absolute() or ".." in path.parts for path in paths):
            raise InputError('edit must list files in the exercise: edit=["queues.yaml"]')


@dataclass(frozen=True)
class Definition:
    function: Callable[[Lab], object]
    needs: Needs
    control: Control | None
    exercise: Exercise | None = None

    def __post_init__(self) -> None:
        arguments.check_function(self.function)

    def __call__(self, lab: Lab) -> None:
        arguments.check_returned(self.function(lab))


def scenario(
    *,
    needs: Sequence[str] = (),
    control: Control | None = None,
    values: Values | None = None,
    shape: str | None = None,
    gpus: int | None = None,
    scales: bool = False,
    fills: bool = False,
    pins: Mapping[str, str] | None = None,
    exercise: Exercise | None = None,
) -> Callable[[Callable[[Lab], None]], Definition]:
    """Mark the function in a `scenario.py` that runs the scenario.

    `needs` names the components to install, and `values` overrides their Helm values until the
    scenario ends. `gpus` is how many must be free; left out, all of them. `shape` is for a
    scenario whose outcome depends on the lab's exact size or topology.

    A scenario that `scales` runs on a smaller lab with every GPU quantity divided by 2, 4 or 8; its
    pods take at most 8 GPUs. A scenario that `fills` the lab needs exactly `gpus` GPUs.
    `pins` gives the versions of components to start from, for a scenario about an upgrade.
    `exercise` lets `gpulab learn` give the scenario to a student.
    """
    if not isinstance(control, Control | None):
        raise InputError("control must be a gpulab.Control")
    if not isinstance(exercise, Exercise | None):
        raise InputError("exercise must be a gpulab.Exercise")
    if shape is not None:
        arguments.check_path("shape", shape)
    wanted = Needs(
        needs, values or {}, shape=shape, gpus=gpus, scales=scales, fills=fills, pins=pins or {}
    )
    return lambda function: Definition(function, wanted, control, exercise)
