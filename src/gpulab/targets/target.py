"""What every target provides."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Protocol

from gpulab.components.component import Component
from gpulab.model.checks import Check
from gpulab.model.results import Origins
from gpulab.model.spec import LabSpec

#: Pods run real containers.
CONTAINERS = "containers"
#: The GPUs are gpulab's own invention, and the whole cluster is the lab's.
FAKE_NODES = "fake-nodes"
#: Changing shape costs nothing, so a scenario may ask for its own.
RESHAPE = "reshape"
#: The cluster is someone else's: every change needs consent, and `down` leaves it standing.
SHARED = "shared"


class Target(Protocol):
    lab: LabSpec
    #: The inventory keys that it reads, and the type of each.
    settings: ClassVar[Mapping[str, type]]
    #: The node label for each level of the topology.
    levels: Mapping[str, str]

    def __init__(self, lab: LabSpec) -> None: ...

    @property
    def features(self) -> frozenset[str]: ...

    def cluster(self) -> None:
        """Declare the pyinfra operations that give the lab a cluster with GPU nodes."""

    def install(self, component: Component) -> None:
        """Declare the pyinfra operations that give the cluster a working component."""

    def conclude(self) -> None:
        """Declare any operations that need the whole lab in place."""

    def adopted(self, component: Component) -> Component | None:
        """The component as the cluster has it, if someone else installed it."""

    def unavailable(self, component: Component) -> str | None:
        """Why a component that has no build cannot be had, if it cannot."""
        from gpulab.provision import charts, sources

        if self.adopted(component):
            return None
        return sources.chart_refusal(charts.published(self.lab, component))

    def origins(self) -> Origins:
        """Where the lab's programs came from, on a target where gpulab itself starts them."""
        return Origins()

    def checks(self) -> list[Check]:
        """Whether this machine can run the lab."""

    def last_words(self) -> str | None:
        """Why the cluster stopped answering, where that is known."""

    def removals(self) -> list[str]:
        """What `down` would take out of a shared cluster."""

    def down(self) -> None:
        """Remove everything that gpulab made for the lab, less the lab's folder."""
