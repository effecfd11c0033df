"""The `kind` target."""

from collections.abc import Mapping
from typing import Any, ClassVar

from gpulab.artifacts import conda, kubernetes
from gpulab.components.base import Component
from gpulab.provision import state
from gpulab.provision.checks import Check, disk_check
from gpulab.provision.image_mirror import MIRROR_URL
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support.errors import LabError
from gpulab.support.paths import cache, home
from gpulab.targets.kind import checks, cluster, engine, operations, workers
from gpulab.targets.kind.cluster import KIND, Cluster
from gpulab.targets.target import CONTAINERS, FAKE_NODES, Target


class KindTarget(Target):
    features = frozenset({CONTAINERS, FAKE_NODES})
    settings: ClassVar[Mapping[str, Any]] = {
        "node_image": str,
        "kind_patches": dict,
        "image_mirror": MIRROR_URL,
        "chart_source": str,
    }

    def __init__(self, spec: LabSpec) -> None:
        super().__init__(spec)
        workers.check_shape(spec.shape)
        self.kind = Cluster(spec)
        self._tools = [tool.entry(spec) for tool in (KIND, conda.HELM)]
        self.kind.config()  # so that bad kind_patches are refused before anything runs

    def cluster(self, request: ConvergeRequest) -> None:
        spec = self.spec
        # Asked before any operation runs, so that a refusal leaves `lab.json` as it is too.
        may_replace = cluster.is_remake_approved(request, self._node_count())
        # kind needs no kubectl, and conda-forge has none for an Intel Mac.
        kubectl = [] if conda.subdir() == "osx-64" else [kubernetes.kubectl_entry(spec)]
        for tool in (*self._tools, *kubectl):
            state.cached(spec, tool, name=f"Cache {tool}")
        if spec.image_mirror:
            operations.mirror(spec, name="Point the nodes at the image mirror")
        title = f"Make kind cluster {self.kind.name}"
        operations.cluster(spec, may_replace=may_replace, name=title)
        operations.fake_gpus(spec, name=f"Give {spec.shape.nodes} workers fake GPUs")
        if request.images:
            operations.images(spec, request.images, "worker", name="Load the workloads' images")

    def _node_count(self) -> int:
        try:
            return len(self.kind.ours(engine.nodes(self.kind.name)))
        except LabError:  # the checks say what is wrong with Docker
            return 0

    def prepare(self, component: Component) -> None:
        spec, name = self.spec, component.name
        component.check_runs_on_fake_gpus()
        if not component.on_workers:
            operations.on_control_plane(spec, component, name=f"Run {name} on the control plane")
        role = "worker" if component.on_workers else "control-plane"
        operations.images(spec, component.images(spec), role, name=f"Load {name}'s images")
        if injected := component.injected_images(spec):
            operations.images(spec, injected, "worker", name=f"Load {name}'s images for workloads")

    def checks(self) -> list[Check]:
        cached = all(tool.is_complete() for tool in self._tools)
        return [
            *checks.checks(self.kind),
            disk_check("GPULAB_HOME", home(), 0.1),
            disk_check("GPULAB_CACHE", cache(), 0 if cached else 1),
        ]

    def failure_reason(self) -> str | None:
        return cluster.stopped_reason(self.kind.ours(engine.nodes(self.kind.name)))

    def down(self) -> None:
        engine.remove(self.kind.ours(engine.nodes(self.kind.name)))
