"""How a scenario is declared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpulab.components import component
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.errors import InputError

if TYPE_CHECKING:
    from gpulab.engine.lab import Lab

#: For each component, Helm values to lay over the lab's: a mapping, or the path of a file.
Values = Mapping[str, str | Obj]


@dataclass(frozen=True)
class Control:
    """The same steps with the feature taken away. They must fail, and at the right step."""

    description: str
    #: From a manifest that the scenario uses to the one to use instead.
    replace: Mapping[str, str] = field(default_factory=dict)
    #: The step that shows the feature, counted from 1.
    fails_at: int = 1
    #: Laid over the scenario's own values.
    values: Values = field(default_factory=dict)
    shape: str | None = None
    #: Seconds at rest after which the other state counts as final. Where the feature acts after
    #: a delay, make this longer than that delay.
    settle: float = timeouts.SETTLE

    def __post_init__(self) -> None:
        if type(self.fails_at) is not int or self.fails_at < 1:
            raise InputError("fails_at counts steps from 1")
        _check_values(self.values)


@dataclass(frozen=True)
class Needs:
    """What a scenario asks of a lab."""

    components: tuple[str, ...] = ()
    values: Values = field(default_factory=dict)
    shape: str | None = None
    gpus: int | None = None
    scales: bool = False
    fills: bool = False

    @classmethod
    def of(
        cls,
        needs: Sequence[str] = (),
        values: Values | None = None,
        shape: str | None = None,
        gpus: int | None = None,
        scales: bool = False,
        fills: bool = False,
    ) -> Needs:
        if isinstance(needs, str):
            raise InputError(f'needs is a list: needs=["{needs}"]')
        if gpus is not None and (type(gpus) is not int or gpus < 0):
            raise InputError("gpus must be a whole number")
        if (scales or fills) and not gpus:
            raise InputError("scales and fills need gpus, the number at full size")
        _check_values(values or {})
        names = tuple(component(name).name for name in needs)
        return cls(names, values or {}, shape, gpus, scales, fills)


@dataclass(frozen=True)
class Definition:
    function: Callable[[Lab], None]
    needs: Needs
    control: Control | None

    def __call__(self, lab: Lab) -> None:
        self.function(lab)


def scenario(
    *,
    needs: Sequence[str] = (),
    control: Control | None = None,
    values: Values | None = None,
    shape: str | None = None,
    gpus: int | None = None,
    scales: bool = False,
    fills: bool = False,
) -> Callable[[Callable[[Lab], None]], Definition]:
    """Mark the function in a `scenario.py` that runs the scenario.

    `needs` names the components to install, and `values` overrides their Helm values until the
    scenario ends. `gpus` is how many must be free; left out, all of them. `shape` is for a
    scenario whose outcome depends on the lab's exact size or topology.

    One that `scales` runs on a smaller lab with every GPU quantity divided by 2, 4 or 8; its pods
    take at most 8 GPUs. One that `fills` the lab needs that many GPUs and no more.
    """
    if not isinstance(control, Control | None):
        raise InputError("control must be a gpulab.Control")
    wanted = Needs.of(needs, values, shape, gpus, scales, fills)
    return lambda function: Definition(function, wanted, control)


def _check_values(values: object) -> None:
    if not isinstance(values, Mapping):
        raise InputError('values maps a component to its overrides: values={"kueue": "file.yaml"}')
    for name in values:
        component(name)
