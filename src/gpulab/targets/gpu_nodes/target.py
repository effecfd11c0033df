"""The `gpu_nodes` target."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

from gpulab import progress
from gpulab.components.gpu_operator.install import GPU_OPERATOR, on_hosts
from gpulab.provision.checks import Check
from gpulab.provision.image_mirror import MIRROR_URL
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import ConvergeRequest
from gpulab.targets.gpu_nodes import driver, kubeadm, operations, removal
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.fleet import UNLISTED, Fleet
from gpulab.targets.target import CONTAINERS, Target
from gpulab.versions import at_least


class GpuNodesTarget(Target):
    features = frozenset({CONTAINERS})
    settings: ClassVar[Mapping[str, Any]] = {
        "hosts": dict,
        "reboot": bool,
        "download_mirror": MIRROR_URL,
        "image_mirror": MIRROR_URL,
        "chart_source": str,
        "kubeadm_patches": dict[Literal[*kubeadm.API_VERSIONS], dict],  # type: ignore[valid-type, type-arg]
        **GPU_OPERATOR.settings,
    }

    def __init__(self, spec: LabSpec) -> None:
        super().__init__(spec)
        self._fleet = Fleet(spec)
        GPU_OPERATOR.check_settings(spec)
        pins = {"kubernetes": kubernetes_version(spec), "containerd": spec.pin("containerd")}
        for (name, pin), minimum in zip(pins.items(), ("1.34", "2.0"), strict=True):
            if not at_least(pin, minimum):
                raise spec.error(f"{name} is pinned at {pin}, below the minimum of {minimum}")

    def cluster(self, request: ConvergeRequest) -> None:
        spec, fleet = self.spec, self._fleet
        for host in fleet.unlisted():
            progress.say_once(f"{host}: {UNLISTED}")
        operations.stored(spec, fleet, fleet.hosts, name="Record the hosts")
        operations.prepared(spec, fleet, name="Install containerd and Kubernetes on each host")
        if on_hosts(spec):
            operations.host_drivers(spec, fleet, request.approve, name="Upgrade each host's driver")
        operations.cluster(spec, fleet, name="Start the control plane")
        operations.joined(spec, fleet, name="Join the other hosts")
        operations.open_nodes(spec, fleet, name="Connect and label the nodes")

    def checks(self) -> list[Check]:
        return self._fleet.checks()

    def await_restart(self) -> None:
        driver.await_restart(self._fleet)

    @cached_property
    def _removal(self) -> removal.Removal:
        """Planned once, so that `down` changes no host that it did not ask about."""
        return removal.plan(self._fleet)

    def removals(self) -> list[str]:
        what = "Remove Kubernetes and containerd, with their data"
        return [f"{what}, from {host}" for host in self._removal.marked]

    def down(self) -> None:
        removal.carry_out(self._fleet, self._removal)
