"""What a run asks of a lab, and running a scenario on fewer GPUs than that."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpulab.components.registry import component, schedulers
from gpulab.documents import Obj
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.spec.lab import checked_pin
from gpulab.support.errors import InputError, NotApplicable

#: For each component, Helm values to lay over the lab's: a mapping, or the path of a file.
Values = Mapping[str, str | Obj]

#: The most GPUs that a pod takes in a scenario that scales.
_MAX_GPUS_PER_POD = 8
_DIVISORS = (1, 2, 4, 8)

#: In a container, a LimitRange or a queue, and then in a ResourceQuota.
_GPU_KEYS = (GPU, f"requests.{GPU}", f"limits.{GPU}")
#: Nothing below these keys is a GPU count, even under a GPU resource's name.
_KEYS_WITHOUT_GPU_COUNTS = (
    "labels",
    "matchLabels",
    "nodeLabels",
    "nodeSelector",
    "maxLimitRequestRatio",
    "kubectl.kubernetes.io/last-applied-configuration",
)
#: The name of some other share of a GPU: a MIG slice, a fraction, another vendor's resource.
_OTHER_GPU = re.compile(r"gpu(?!lab)[^/]*$|/mig-", re.IGNORECASE)
_GPUS_IN_TEXT = re.compile(rf"{re.escape(GPU)}[\\\"']*\s*[:=][\s\\\"']*\d")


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
    #: It calls `lab.advance`, which the loader sees in a scenario's source.
    clock: bool = False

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


def divisor(needs: Needs, nodes: Sequence[int], where: str) -> int:
    """The smallest divisor with which a scenario fits nodes of these sizes.

    `where` names the nodes in the error if it fits with none.
    """
    needed, total = needs.gpus or 0, sum(nodes)
    divisors = _DIVISORS if needs.scales else (1,)
    for by in divisors:
        # A pod cannot span nodes, so what is left over on each is of no use.
        usable = (
            sum(size - size % (_MAX_GPUS_PER_POD // by) for size in nodes)
            if needs.scales
            else total
        )
        if usable * by == needed or (usable * by > needed and not needs.fills):
            return by
    wanted = f"exactly {needed} GPUs" if needs.fills else f"{needed} GPUs"
    scaled = ", or a half, a quarter or an eighth of that" if needs.scales else ""
    raise NotApplicable(f"it needs {wanted}{scaled}, and {where} has {total}")


def divided(value: Any, by: int, key: str = "", *, rounding: bool = False) -> Any:
    """A manifest with its requests and quotas divided. Raises if it counts GPUs in another way.

    With `rounding`, a count that does not divide is rounded down.
    """
    if by == 1 or key in _KEYS_WITHOUT_GPU_COUNTS:
        return value
    if isinstance(value, list):
        return [divided(item, by, key, rounding=rounding) for item in value]
    if isinstance(value, str) and _GPUS_IN_TEXT.search(value):
        raise _cannot_scale(f"a GPU count inside the string {key} cannot be divided")
    if not isinstance(value, dict):
        return value
    if other := _other_gpus(value):
        raise _cannot_scale(f"{other} cannot be divided as {GPU} is")
    quotas = (scheduler.gpu_quota_fields(value, key) for scheduler in schedulers().values())
    fields = {*_GPU_KEYS, *(field for found in quotas for field in found)}
    return {
        inner: _divide_quantity(item, by, rounding)
        if inner in fields
        else divided(item, by, inner, rounding=rounding)
        for inner, item in value.items()
    }


def _other_gpus(mapping: Obj) -> str | None:
    """What in this mapping counts GPUs, or parts of them, under another name than the usual."""
    if "deviceClassName" in mapping:
        return f"a claim for devices of {mapping['deviceClassName']}"
    named = str(mapping.get("name"))
    if named != GPU and "/" in named and _OTHER_GPU.search(named):
        return named
    others = (key for key in mapping if key not in _GPU_KEYS and _OTHER_GPU.search(str(key)))
    return next((key for key in others if _count(mapping[key]) > 0), None)


def _divide_quantity(quantity: Any, by: int, rounding: bool) -> Any:
    # A negative quota means no limit. A value that is not a number is for the API server to refuse.
    if (count := _count(quantity)) <= 0:
        return quantity
    if count % by and not rounding:
        raise _cannot_scale(f"{quantity} GPUs do not divide by {by}")
    return type(quantity)(int(count) // by)


def _count(value: Any) -> float:
    """A quantity as a number, or 0 if the value is not a quantity."""
    try:
        return amount(value)
    except ValueError:
        return 0


def _cannot_scale(why: str) -> InputError:
    return InputError(f"{why}, so this scenario cannot scale")
