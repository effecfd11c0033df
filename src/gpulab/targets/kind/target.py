"""The `kind` target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from gpulab.components.component import Component
from gpulab.model.checks import Check
from gpulab.model.paths import cache, home
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec
from gpulab.provision import components, machine, mirror, state
from gpulab.targets.kind import checks, engine, health, operations
from gpulab.targets.kind.cluster import KIND, Cluster
from gpulab.targets.target import CONTAINERS, FAKE_NODES, Target
from gpulab.tools import conda

_TOOLS = (KIND, conda.KUBECTL, conda.HELM)


class KindTarget(Target):
    features = frozenset({CONTAINERS, FAKE_NODES})
    settings: ClassVar[Mapping[str, type]] = {
        "node_image": str,
        "kind_patches": dict,
        "image_mirror": str,
        "chart_source": str,
    }
    levels: Mapping[str, str] = LEVELS

    def __init__(self, lab: LabSpec) -> None:
        self.lab, self.kind = lab, Cluster(lab)
        mirror.check(lab, "image_mirror")
        self.kind.config()

    def cluster(self) -> None:
        lab = self.lab
        for tool in (each.entry(lab) for each in _TOOLS):
            state.cached(lab, tool, name=f"Cache {tool}")
        if self.kind.mirror:
            operations.mirror(lab, name="Point the nodes at the image mirror")
        operations.cluster(lab, name=f"Make kind cluster {self.kind.name}")
        operations.fake_gpus(lab, name=f"Give {lab.shape.nodes} workers fake GPUs")
        if lab.images:
            operations.images(lab, lab.images, "worker", name="Load the workloads' images")

    def install(self, component: Component) -> None:
        lab, name = self.lab, component.name
        component.check_runs_on_fake_gpus()
        if not component.on_workers:
            operations.on_control_plane(lab, component, name=f"Run {name} on the control plane")
        role = "worker" if component.on_workers else "control-plane"
        operations.images(lab, component.images(lab), role, name=f"Load {name}'s images")
        if injected := [f"{image}:{lab.pin(name)}" for image in component.injects]:
            operations.images(lab, injected, "worker", name=f"Load {name}'s images for workloads")
        components.installed(lab, component)

    def conclude(self) -> None:
        pass

    def adopted(self, component: Component) -> Component | None:
        return None

    def checks(self) -> list[Check]:
        tools = (each.entry(self.lab) for each in _TOOLS)
        return [
            *checks.checks(self.kind),
            machine.room("GPULAB_HOME", home(), 0.1),
            machine.room("GPULAB_CACHE", cache(), 0 if all(t.is_whole() for t in tools) else 1),
        ]

    def last_words(self) -> str | None:
        return health.stopped(self.kind.ours(engine.nodes(self.kind.name)))

    def removals(self) -> list[str]:
        return []

    def down(self) -> None:
        engine.remove(self.kind.ours(engine.nodes(self.kind.name)))
