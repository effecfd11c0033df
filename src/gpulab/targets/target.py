"""What every target provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gpulab.artifacts import sources
from gpulab.components.base import Component
from gpulab.hardware.shape import LEVELS
from gpulab.provision import charts
from gpulab.provision.checks import Check
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support.validation import Rule

#: Pods run real containers.
CONTAINERS = "containers"
#: The GPUs are fake, and the whole cluster is the lab's.
FAKE_NODES = "fake-nodes"
#: Changing shape costs nothing, so a scenario may ask for its own.
RESHAPE = "reshape"
#: The cluster is someone else's: every change needs consent, and `down` leaves it standing.
SHARED = "shared"


def _is_toleration(given: object) -> bool:
    return (
        isinstance(given, dict)
        and given.keys() <= {"key", "operator", "value", "effect"}
        and all(isinstance(value, str) for value in given.values())
        and given.get("operator") in (None, "Equal", "Exists")
        and given.get("effect") in (None, "NoSchedule", "PreferNoSchedule", "NoExecute")
        and bool(given.get("key") or given.get("operator") == "Exists")
        and not (given.get("operator") == "Exists" and given.get("value"))
    )


#: The inventory keys that mean the same on every target, and the type of each.
SHARED_SETTINGS = {
    "tolerations": Rule(
        lambda given: isinstance(given, list) and all(map(_is_toleration, given)),
        "{key} must be a list, each with a key and optionally a value and an effect, as in "
        '[{{"key": "nvidia.com/gpu", "effect": "NoSchedule"}}]',
    )
}


@dataclass(frozen=True)
class Origins:
    """Where the programs of a `local` lab came from."""

    #: For etcd, KWOK and each component: "image", "build" or "custom".
    sources: dict[str, str] = field(default_factory=dict)
    #: The digest of each image.
    images: dict[str, str] = field(default_factory=dict)


class LabClock(ABC):
    """The time that a lab's controllers see. Between jumps it runs as the real time does."""

    @abstractmethod
    def now(self) -> float:
        """In seconds since 1970."""

    @abstractmethod
    def jump(self, seconds: float) -> None:
        """Move forward at once, and return when every process has been woken to its timers.

        Call it at rest: a request that is under way may time out.
        """

    @abstractmethod
    def await_quiet(self) -> bool:
        """Wait until the lab has done what a jump set off. False if it is still busy after 2 s.

        True shows only that its processes sleep, not that a scheduler has nothing left to decide.
        """

    @abstractmethod
    def check_room(self, seconds: float) -> None:
        """Raise `InputError` if the clock cannot go this much further."""


class Target(ABC):
    """A place where a lab runs. `cluster`, `install` and `conclude` declare pyinfra operations."""

    #: The inventory keys that the target reads, and the type of each.
    settings: ClassVar[Mapping[str, Any]]
    #: The node label for each level of the topology.
    levels: Mapping[str, str] = LEVELS

    def __init__(self, spec: LabSpec) -> None:
        self.spec = spec

    @property
    @abstractmethod
    def features(self) -> frozenset[str]: ...

    @abstractmethod
    def checks(self) -> list[Check]:
        """Check whether this machine can run the lab."""

    @abstractmethod
    def cluster(self, request: ConvergeRequest) -> None:
        """Give the lab a cluster with GPU nodes."""

    def install(self, component: Component) -> None:
        """Give the cluster a working component, from its published chart and images."""
        from gpulab.provision import controllers, helm, state  # pyinfra is slow to import

        spec, name, chart = self.spec, component.name, charts.published(self.spec, component)
        state.cached(spec, chart, name=f"Cache {chart}")
        self.prepare(component)
        shared = SHARED in self.features
        helm.release(spec, component, chart, shared=shared, name=f"Install {name} {chart.version}")
        controllers.ready(spec, component, name=f"Wait for {name} to answer")

    def fetch(self, component: Component) -> None:
        """Put in the cache what installing a component takes, and change nothing else."""
        charts.published(self.spec, component).ensure()

    def prepare(self, component: Component) -> None:  # noqa: B027
        """Declare what must come before a component's Helm release."""

    def conclude(self) -> None:  # noqa: B027
        """Declare what needs the whole lab in place."""

    @abstractmethod
    def down(self) -> None:
        """Remove everything that gpulab made for the lab, except the lab's folder."""

    def listed_hosts(self) -> list[tuple[str, dict[str, Any]]]:
        """The lab's hosts but `@local`, as an inventory lists them, without any password."""
        return []

    def await_restart(self) -> None:  # noqa: B027
        """Wait for the API server, if a command that was cut off left its machine rebooting."""

    def removals(self) -> list[str]:
        """The changes that `down` must get approval for."""
        return []

    def adopted(self, component: Component) -> Component | None:
        """The component as the cluster has it, if someone else installed it."""
        return None

    def unavailable(self, component: Component) -> str | None:
        """Why a component that has no build cannot be fetched, if it cannot."""
        if self.adopted(component):
            return None
        return sources.chart_refusal(charts.published(self.spec, component))

    def origins(self) -> Origins:
        """Where the lab's programs came from, on a target where gpulab itself starts them."""
        return Origins()

    @property
    def clock(self) -> LabClock | None:
        """The lab's clock, or None where it cannot be moved."""
        return None

    def fixed_clock_reason(self) -> str | None:
        """Why `clock` is None, if it is."""
        return f"only a `local` lab's can, and this one runs on {self.spec.target}"

    def suspension_check(self) -> Callable[[], str | None]:
        """A function that names a program of the lab that is suspended, where that can be seen."""
        return lambda: None

    def failure_reason(self) -> str | None:
        """Why the cluster stopped answering, where that is known."""
        return None
