"""Resources as maps from a name to an amount: what a pod asks for, what a node has, and fit."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache

from gpulab.documents import Obj, dig

#: CPUs in cores, memory in bytes, and anything else as a count. Decimals, so that ten requests
#: of 100m fit one core exactly.
Resources = Mapping[str, Decimal]

_NONE = Decimal(0)
_ONE_POD = {"pods": Decimal(1)}


@lru_cache(maxsize=4096)
def quantity(written: str | float) -> Decimal:
    """A Kubernetes quantity as a number. Raises ValueError for anything else."""
    if (text := str(written)).isdecimal():  # most are, and the parser is slow to import
        return Decimal(text)
    from kubernetes.utils.quantity import parse_quantity

    return Decimal(parse_quantity(text))  # type: ignore[no-untyped-call]


def parse(quantities: Mapping[str, str | float]) -> Resources:
    return {resource: quantity(written) for resource, written in quantities.items()}


def allocatable(node: Obj) -> Resources:
    return parse(dig(node, "status", "allocatable", default={}))


def requests(pod: Obj) -> Resources:
    """What a scheduler sets aside for a pod, or a pod template, with its place among the pods."""
    return _summed(pod["spec"], "requests", _stated) | _ONE_POD


def limits(pod: Obj) -> Resources:
    """The sum of a pod's limits, as a quota or a LimitRange counts it."""
    return _summed(
        pod["spec"], "limits", lambda c: parse(dig(c, "resources", "limits", default={}))
    )


def _summed(spec: Obj, field: str, stated: Callable[[Obj], Resources]) -> dict[str, Decimal]:
    sidecars: list[Resources] = []
    moments = []
    # Init containers run one at a time, beside the sidecars that have started before them.
    for container in spec.get("initContainers") or ():
        moments.append(total([*sidecars, stated(container)]))
        if container.get("restartPolicy") == "Always":
            sidecars.append(stated(container))
    needed = total([*sidecars, *map(stated, spec["containers"])])
    for moment in moments:
        needed |= {r: amount for r, amount in moment.items() if amount > needed.get(r, _NONE)}
    if whole_pod := dig(spec, "resources", field):
        needed |= parse(whole_pod)
    if overhead := spec.get("overhead"):
        needed = total([needed, parse(overhead)])
    return {resource: amount for resource, amount in needed.items() if amount}


def _stated(container: Obj) -> Resources:
    """A limit without a request is the request. The API server fills that in only on a pod."""
    stated = container.get("resources") or {}
    return parse((stated.get("limits") or {}) | (stated.get("requests") or {}))


def total(many: Iterable[Resources]) -> dict[str, Decimal]:
    summed: dict[str, Decimal] = {}
    for resources in many:
        for resource, amount in resources.items():
            summed[resource] = summed.get(resource, _NONE) + amount
    return summed


def minus(room: Resources, taken: Resources) -> Resources:
    """What is left of `room`. An amount is negative where more was taken than there is."""
    return {resource: amount - taken.get(resource, _NONE) for resource, amount in room.items()}


def shortfall(wanted: Resources, room: Resources) -> Resources:
    """How much is missing of each resource that is short. Empty where `wanted` fits."""
    missing = {r: amount - max(room.get(r, _NONE), _NONE) for r, amount in wanted.items()}
    return {resource: amount for resource, amount in missing.items() if amount > 0}


def fits(wanted: Resources, room: Resources) -> bool:
    return not shortfall(wanted, room)


def as_numbers(resources: Resources) -> dict[str, float]:
    """The same amounts for JSON, in which whole ones stay whole."""
    return {r: int(n) if n == int(n) else float(n) for r, n in resources.items()}
