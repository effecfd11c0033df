"""What a run asks of a lab."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpulab.components.registry import component
from gpulab.documents import Obj
from gpulab.errors import InputError
from gpulab.spec.pins import checked_pin

#: For each component, Helm values to lay over the lab's: a mapping, or the path of a file.
Values = Mapping[str, str | Obj]


@dataclass(frozen=True)
class Needs:
    """What a scenario requires of a lab. The `scenario` decorator documents each field."""

    components: Sequence[str] = ()
    values: Values = field(default_factory=dict)
    shape: str | None = None
    gpus: int | None = None
    scales: bool = False
    fills: bool = False
    pins: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.components, str):
            raise InputError(f'needs must be a list: needs=["{self.components}"]')
        if self.gpus is not None and (type(self.gpus) is not int or self.gpus < 0):
            raise InputError("gpus must be a whole number")
        if not isinstance(self.shape, str | Path | None):
            raise InputError("shape must be a name, or the path of a file")
        if (self.scales or self.fills) and not self.gpus:
            raise InputError("scales and fills need gpus=N, the number of GPUs at full size")
        object.__setattr__(self, "values", self.values or {})
        check_values(self.values)
        names = tuple(component(name).name for name in self.components)
        object.__setattr__(self, "components", names)
        object.__setattr__(self, "pins", checked_pins(self.pins, names))


def checked_pins(pins: object, components: Sequence[str]) -> dict[str, str]:
    if not isinstance(pins, Mapping) or not all(name in components for name in pins):
        raise InputError('pins must map components in needs to versions: pins={"NAME": "1.2.3"}')
    return {name: checked_pin(name, str(version)) for name, version in pins.items()}


def check_values(values: object) -> None:
    if not isinstance(values, Mapping):
        raise InputError('values must map components to Helm values: values={"NAME": "file.yaml"}')
    for name, given in values.items():
        component(name)
        if not isinstance(given, dict | str | Path):
            raise InputError(f"the values of {name} must be a dict, or the path of a file")
        try:
            json.dumps(given if isinstance(given, dict) else None)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the values of {name} must be serializable as JSON: {error}"
            ) from None
