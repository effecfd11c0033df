"""What a lab stores about its hosts (`hosts.json`)."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpulab.spec.lab import LabSpec
from gpulab.stored import read_stored, write_stored
from gpulab.targets.gpu_nodes.facts import STATE
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.validation import parser

_VERSION = 1
#: The SSH settings that are stored. The others may hold a password.
_STORED = (
    "ssh_hostname",
    "ssh_port",
    "ssh_user",
    "ssh_key",
    "ssh_allow_agent",
    "ssh_look_for_keys",
    "ssh_config_file",
    "ssh_known_hosts_file",
    "ssh_strict_host_key_checking",
)


@dataclass(frozen=True)
class StoredHost:
    """Enough to reach a host that the inventory does not list."""

    name: str
    ssh: dict[str, Any]

    @classmethod
    def of(cls, host: Host) -> "StoredHost":
        return cls(host.name, {key: host.data[key] for key in _STORED if key in host.data})


@dataclass(frozen=True)
class DriverUpgrade:
    """The upgrade of one host, from before its drain until it is back in service."""

    host: str
    #: When it was told to reboot, in seconds since the epoch.
    rebooted_at: float | None = None


@dataclass(frozen=True)
class HostsState:
    #: Written on each host before anything else is, to mark it as this lab's.
    mark: str
    control_plane: str
    #: Each is entered before it is marked. None in a file from before this key.
    hosts: tuple[StoredHost, ...] | None = None
    upgrading: DriverUpgrade | None = None


def state_file(spec: LabSpec) -> Path:
    return spec.folder / "hosts.json"


def read_state(spec: LabSpec) -> HostsState | None:
    if not (path := state_file(spec)).exists():
        return None
    fix = f"its mark is in {STATE}/lab on each host"
    return read_stored(path, _VERSION, parser(HostsState), fix)


def write_state(spec: LabSpec, state: HostsState) -> None:
    write_stored(state_file(spec), _VERSION, asdict(state))
