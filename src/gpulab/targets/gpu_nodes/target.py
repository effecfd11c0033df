"""The `gpu_nodes` target."""

from collections.abc import Mapping
from functools import cached_property
from ipaddress import IPv4Network
from typing import Any, ClassVar, Literal

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.provision.checks import Check
from gpulab.provision.image_mirror import MIRROR_URL
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support import progress
from gpulab.support.validation import Rule
from gpulab.support.versions import at_least
from gpulab.targets.gpu_nodes import driver, kubeadm, operations, removal
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.fleet import UNLISTED, Fleet
from gpulab.targets.gpu_nodes.hosts import KEYS
from gpulab.targets.target import CONTAINERS, Target

# Kubernetes gives each node a /24, out of at most 65536.
_POD_NETWORK = Rule(
    lambda value: isinstance(value, str) and 8 <= IPv4Network(value).prefixlen <= 23,
    "{key} must be an IPv4 network from /8 to /23, such as 100.64.0.0/16",
)


class GpuNodesTarget(Target):
    features = frozenset({CONTAINERS})
    settings: ClassVar[Mapping[str, Any]] = {
        "hosts": dict,
        "node_group": str,
        "pod_network": _POD_NETWORK,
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
        operations.stored(spec, fleet, name="Record the hosts")
        operations.programs(fleet, name="Install containerd and Kubernetes")
        operations.runtime(fleet, name="Start containerd")
        approve = request.approve
        operations.cut_off_upgrade(fleet, approve, name="Finish a driver upgrade", _serial=True)
        operations.host_driver(fleet, approve, name="Upgrade the driver", _serial=True)
        operations.control_plane(fleet, name="Start the control plane")
        operations.kubeconfig(spec, fleet, name="Fetch the kubeconfig")
        operations.joined(fleet, name="Join the cluster")
        operations.pod_ranges(spec, fleet, name="Wait for pod addresses")
        operations.pod_network(fleet, name="Set up the pod network")
        operations.open_nodes(spec, fleet, name="Label the nodes")

    def listed_hosts(self) -> list[tuple[str, dict[str, Any]]]:
        return [
            (
                host.name,
                {key: str(host.data[key]) for key in KEYS if key in host.data} | host.stored.ssh,
            )
            for host in self._fleet.listed
        ]

    def checks(self) -> list[Check]:
        return self._fleet.checks()

    def await_restart(self) -> None:
        driver.await_restart(self._fleet)

    @cached_property
    def _removal(self) -> removal.Removal:
        """The removal, planned once so that `down` changes no host that it did not ask about."""
        return removal.plan(self._fleet)

    def removals(self) -> list[str]:
        what = "Remove Kubernetes and the lab's containerd, with their data"
        return [f"{what}, from {host}" for host in self._removal.marked]

    def down(self) -> None:
        removal.carry_out(self._fleet, self._removal)
