"""The schedulers and operators that a lab can install."""

from __future__ import annotations

from collections.abc import Iterable

from gpulab.components.component import Component
from gpulab.components.kueue import KUEUE
from gpulab.model.errors import InputError, unknown

#: In the order of installation.
COMPONENTS = {component.name: component for component in (KUEUE,)}

#: Where the cluster's own pods live, as opposed to workloads.
SYSTEM_NAMESPACES = frozenset(
    {"kube-system", "local-path-storage", *(each.namespace for each in COMPONENTS.values())}
)


def component(name: str) -> Component:
    if name not in COMPONENTS:
        raise InputError(unknown("component", name, COMPONENTS))
    return COMPONENTS[name]


def in_order(names: Iterable[str]) -> list[Component]:
    """These components and all that they need, in the order of installation."""
    wanted = set(names)
    for name in sorted(wanted):
        wanted.update(needed.name for needed in in_order(component(name).needs))
    return [each for each in COMPONENTS.values() if each.name in wanted]
