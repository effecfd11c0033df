"""The registered components, and all that is derived from them."""

from collections.abc import Iterable

from gpulab.components.base import Component
from gpulab.components.kube_scheduler import ApiServer, KubeScheduler, UnknownScheduler
from gpulab.components.scheduler import Scheduler
from gpulab.observe.catalog import Catalog
from gpulab.observe.kinds import BUILT_IN
from gpulab.observe.types import Observer
from gpulab.support.errors import InputError, unknown

#: In the order of installation. The package's `__init__` fills it.
COMPONENTS: dict[str, Component] = {}


def register(*components: Component) -> None:
    COMPONENTS.update((component.name, component) for component in components)


def component(name: str) -> Component:
    if name not in COMPONENTS:
        raise InputError(unknown("component", name, COMPONENTS))
    return COMPONENTS[name]


def in_order(names: Iterable[str]) -> list[Component]:
    """These components and all that they need, in the order of installation."""
    wanted = set(names)
    for name in sorted(wanted):
        wanted.update(needed.name for needed in in_order(component(name).needs))
    return [found for found in COMPONENTS.values() if found.name in wanted]


def schedulers() -> dict[str, Scheduler]:
    return {name: found for name, found in COMPONENTS.items() if isinstance(found, Scheduler)}


def scheduler(name: str) -> Scheduler:
    if name not in schedulers():
        raise InputError(unknown("scheduler", name, schedulers()))
    return schedulers()[name]


def system_namespaces() -> list[str]:
    """Where the cluster's own pods run, as opposed to workloads."""
    return ["kube-system", "local-path-storage", *(c.namespace for c in COMPONENTS.values())]


def catalog() -> Catalog:
    rows = [row for found in COMPONENTS.values() for row in found.workload_kinds]
    observers: list[Observer] = [
        found for found in COMPONENTS.values() if isinstance(found, Observer)
    ]
    observers += (KubeScheduler(), UnknownScheduler(), ApiServer())
    observers.sort(key=lambda observer: observer.stage)
    return Catalog({row.kind: row for row in (*rows, *BUILT_IN)}, observers, system_namespaces())
