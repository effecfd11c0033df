"""The `gpu_nodes` target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import ClassVar

from gpulab.components import gpu_operator
from gpulab.components.component import Component
from gpulab.model.checks import Check
from gpulab.model.errors import unknown
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec
from gpulab.model.versions import at_least
from gpulab.provision import components, mirror
from gpulab.targets.gpu_nodes import kubeadm, operations, steps
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.targets.target import CONTAINERS, Target


class GpuNodesTarget(Target):
    features = frozenset({CONTAINERS})
    settings: ClassVar[Mapping[str, type]] = {
        "hosts": dict,
        "reboot": bool,
        "download_mirror": str,
        "image_mirror": str,
        "chart_source": str,
        "kubeadm_patches": dict,
        **gpu_operator.SETTINGS,
    }
    levels: Mapping[str, str] = LEVELS

    def __init__(self, lab: LabSpec) -> None:
        self.lab, self._fleet = lab, Fleet(lab)
        mirror.check(lab, "image_mirror", "download_mirror")
        gpu_operator.check_settings(lab)
        for kind, patch in lab.settings.get("kubeadm_patches", {}).items():
            if kind not in kubeadm.API_VERSIONS:
                raise lab.error(
                    f"in kubeadm_patches, {unknown('kind', kind, kubeadm.API_VERSIONS)}"
                )
            if not isinstance(patch, dict):
                raise lab.error(f"in kubeadm_patches, {kind} must be a dict")
        pins = {"kubernetes": kubernetes_version(lab), "containerd": lab.pin("containerd")}
        for (name, pin), minimum in zip(pins.items(), ("1.34", "2.0"), strict=True):
            if not at_least(pin, minimum):
                raise lab.error(f"{name} is pinned at {pin}, below the minimum of {minimum}")

    def cluster(self) -> None:
        lab, fleet = self.lab, self._fleet
        operations.prepared(lab, fleet, name="Install containerd and Kubernetes on each host")
        if gpu_operator.on_hosts(lab):
            operations.host_drivers(lab, fleet, name="Upgrade each host's driver")
        operations.cluster(lab, fleet, name="Start the control plane")
        operations.joined(lab, fleet, name="Join the other hosts")
        operations.open_nodes(lab, fleet, name="Connect and label the nodes")

    def install(self, component: Component) -> None:
        components.installed(self.lab, component)

    def conclude(self) -> None:
        pass

    def adopted(self, component: Component) -> Component | None:
        return None

    def checks(self) -> list[Check]:
        return self._fleet.checks()

    def last_words(self) -> str | None:
        return None

    def removals(self) -> list[str]:
        hosts = self._ours(self._fleet.hosts)
        return [f"Remove Kubernetes and containerd, with their data, from {h.name}" for h in hosts]

    def down(self) -> None:
        for host in self._ours(reversed(self._fleet.hosts)):
            host.run("remove Kubernetes", steps.REMOVE)

    def _ours(self, hosts: Iterable[Host]) -> Iterable[Host]:
        return filter(self._fleet.is_ours, hosts) if self._fleet.claim() else ()
