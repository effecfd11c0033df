"""What a lab on GPU nodes stores about its hosts (`hosts.json`), and where its files are there."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from gpulab.documents.stored import read_stored, write_stored
from gpulab.spec.lab import LabSpec
from gpulab.support.validation import parser

_VERSION = 2
#: gpulab's own records on a host, among them the mark of its lab.
STATE = "/var/lib/gpulab"
POD_NETWORK = "10.244.0.0/16"


@dataclass(frozen=True)
class HostPaths:
    """Where containerd, the kubelet and their files are on a host."""

    #: containerd's systemd unit, and the name of its folders in /run and /var/lib.
    service: str
    bin: str
    config_dir: str
    cni_bin: str
    cni_config: str

    @property
    def config(self) -> str:
        return f"{self.config_dir}/config.toml"

    @property
    def nvidia_config(self) -> str:
        """Where the GPU Operator adds its runtimes."""
        return f"{self.config_dir}/conf.d/99-nvidia.toml"

    @property
    def socket(self) -> str:
        return f"/run/{self.service}/containerd.sock"

    @property
    def nri_socket(self) -> str:
        """By default, every containerd 2 on a host claims the same one."""
        folder = "/var/run" if self.service == "containerd" else f"/run/{self.service}"
        return f"{folder}/nri/nri.sock"


PATHS = {
    # Shares nothing with the containerd that a host has for Docker.
    "separate": HostPaths(
        "gpulab-containerd",
        "/opt/gpulab/bin",
        "/etc/gpulab/containerd",
        "/opt/gpulab/cni",
        "/etc/gpulab/cni",
    ),
    # Only labs with a version 1 file have these.
    "standard": HostPaths(
        "containerd", "/usr/local/bin", "/etc/containerd", "/opt/cni/bin", "/etc/cni/net.d"
    ),
}


@dataclass(frozen=True)
class StoredHost:
    """Enough to reach a host that the inventory does not list."""

    name: str
    ssh: dict[str, Any]


@dataclass(frozen=True)
class DriverUpgrade:
    """The upgrade of one host, from before its drain until it is back in service."""

    host: str
    #: When the host was told to reboot, in seconds since the epoch.
    rebooted_at: float | None = None


@dataclass(frozen=True)
class HostsState:
    #: Written on each host before anything else is, to mark it as this lab's.
    mark: str
    control_plane: str
    #: A host is listed here before it is marked. None in a file from before this key.
    hosts: tuple[StoredHost, ...] | None = None
    upgrading: DriverUpgrade | None = None
    # The rest is of version 2, and the defaults are what version 1 stands for.
    paths: Literal["standard", "separate"] = "standard"
    #: Who installs the driver, if the inventory does not say.
    driver: Literal["operator", "host"] = "operator"
    pod_network: str = POD_NETWORK


def state_file(spec: LabSpec) -> Path:
    return spec.folder / "hosts.json"


def read_hosts_state(spec: LabSpec) -> HostsState | None:
    if not (path := state_file(spec)).exists():
        return None
    fix = f"its mark is in {STATE}/lab on each host"
    return read_stored(path, _VERSION, parser(HostsState), fix)


def separate_paths(spec: LabSpec) -> HostPaths | None:
    """The lab's paths, if it has hosts and its containerd is not where programs look for one."""
    state = read_hosts_state(spec)
    return PATHS[state.paths] if state and state.paths == "separate" else None


def write_hosts_state(spec: LabSpec, state: HostsState) -> None:
    """Write `hosts.json`. A lab with containerd's standard paths keeps version 1 until `down`."""
    body, version = asdict(state), _VERSION
    if state.paths == "standard":
        version = 1
        del body["paths"], body["driver"], body["pod_network"]
    write_stored(state_file(spec), version, body)
