"""How a scenario is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpulab.runner.needs import Needs, Values
from gpulab.scenario import arguments
from gpulab.scenario.api import Lab
from gpulab.scenario.expectation import Control
from gpulab.support.errors import InputError


@dataclass(frozen=True)
class Definition:
    function: Callable[[Lab], object]
    needs: Needs
    control: Control | None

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
) -> Callable[[Callable[[Lab], None]], Definition]:
    """Mark the function in a `scenario.py` that runs the scenario.

    `needs` names the components to install, and `values` overrides their Helm values until the
    scenario ends. `gpus` is how many must be free; left out, all of them. `shape` is for a
    scenario whose outcome depends on the lab's exact size or topology.

    A scenario that `scales` runs on a smaller lab with every GPU quantity divided by 2, 4 or 8; its
    pods take at most 8 GPUs. A scenario that `fills` the lab needs exactly `gpus` GPUs.
    `pins` gives the versions of components to start from, for a scenario about an upgrade.
    """
    if not isinstance(control, Control | None):
        raise InputError("control must be a gpulab.Control")
    if shape is not None:
        arguments.check_path("shape", shape)
    wanted = Needs(
        needs, values or {}, shape=shape, gpus=gpus, scales=scales, fills=fills, pins=pins or {}
    )
    return lambda function: Definition(function, wanted, control)
