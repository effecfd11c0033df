"""A lab's hosts taken together: those that its inventory lists, and those that it has stored."""

import secrets
import time
from dataclasses import replace
from functools import cached_property
from typing import Literal

from gpulab.provision import ssh
from gpulab.provision.checks import Check
from gpulab.spec.hosts import (
    PATHS,
    POD_NETWORK,
    DriverUpgrade,
    HostPaths,
    HostsState,
    read_hosts_state,
    write_hosts_state,
)
from gpulab.spec.lab import LabSpec
from gpulab.support import progress, timeouts
from gpulab.support.waiting import wait_for
from gpulab.targets.gpu_nodes import checks, facts
from gpulab.targets.gpu_nodes.downloads import ARCHITECTURES
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host, SshError, hosts_of
from gpulab.targets.gpu_nodes.kubeadm import ClusterHost

UNLISTED = "it is part of this lab, but not in the inventory; list it again, or run `gpulab down`"


class Fleet:
    def __init__(self, spec: LabSpec) -> None:
        self.spec, self.listed = spec, hosts_of(spec)
        self._facts: dict[Host, Facts] = {}
        #: A deploy has got past the checks, and has recorded the hosts.
        self.is_checked = False
        if self.read_state() is None and not self.listed:
            fix = "copy inventories/gpu_nodes.py, and add yours"
            raise spec.error(f"the inventory lists no hosts; {fix}")

    @cached_property
    def hosts(self) -> list[Host]:
        """The listed hosts, with the control plane first."""
        first = self.state().control_plane
        if first not in (host.name for host in self.listed):
            problem = f"the inventory no longer lists {first}, the control plane"
            raise self.spec.error(f"{problem}; list it again, or run `gpulab down`")
        return sorted(self.listed, key=lambda host: host.name != first)

    def read_state(self) -> HostsState | None:
        return read_hosts_state(self.spec)

    def write_state(self, state: HostsState) -> None:
        write_hosts_state(self.spec, state)

    def state(self) -> HostsState:
        """The stored state, or else a new one."""
        return self.read_state() or HostsState(
            f"{self.spec.name}-{secrets.token_hex(8)}",
            self.listed[0].name,
            hosts=(),
            paths="separate",
            pod_network=self.spec.settings.get("pod_network", POD_NETWORK),
        )

    @property
    def paths(self) -> HostPaths:
        return PATHS[self.state().paths]

    def driver(self) -> Literal["operator", "host"]:
        """Who installs the driver. Unless the inventory says, a new lab goes by its hosts."""
        if named := self.spec.settings.get("driver"):
            return "host" if named == "host" else "operator"
        if state := self.read_state():
            return state.driver
        known = [found for found in map(self._read, self.listed) if isinstance(found, Facts)]
        return "host" if any(found.driver["on_host"] for found in known) else "operator"

    def stored(self) -> list[Host]:
        """The hosts that gpulab may have changed."""
        state = self.state()
        if state.hosts is not None:
            return [Host(host.name, host.ssh) for host in state.hosts]
        if any(host.name == state.control_plane for host in self.listed):
            return self.listed
        return [Host(state.control_plane, {}), *self.listed]

    def unlisted(self) -> list[Host]:
        listed = {host.endpoint for host in self.listed}
        return [host for host in self.stored() if host.endpoint not in listed]

    def wanted_state(self, hosts: list[Host]) -> HostsState:
        state = replace(self.state(), hosts=tuple(host.stored for host in hosts))
        return replace(state, driver=self.driver()) if state.paths == "separate" else state

    def store(self, hosts: list[Host]) -> None:
        self.write_state(self.wanted_state(hosts))

    def mark(self) -> str:
        return self.state().mark

    def upgrading(self) -> Host | None:
        """The host whose driver upgrade has begun, and has not ended."""
        begun = self.state().upgrading
        return next((host for host in self.listed if begun and host.name == begun.host), None)

    def store_upgrade(self, upgrade: DriverUpgrade | None) -> None:
        self.write_state(replace(self.state(), upgrading=upgrade))

    def facts(self, host: Host) -> Facts:
        """A host's facts. They are read once, and again after `changed`."""
        if (found := self._facts.get(host)) is None:
            found = self._facts[host] = facts.read(host)
        return found

    def _read(self, host: Host) -> Facts | SshError:
        try:
            return self.facts(host)
        except SshError as error:
            return error

    def can_be_node(self, host: Host) -> bool:
        """Whether enough of a host's facts can be read to plan its changes."""
        found = self._read(host)
        return isinstance(found, Facts) and not found.unreadable and found.machine in ARCHITECTURES

    def changed(self, host: Host) -> None:
        self._facts.pop(host, None)

    def await_reboot(self) -> None:
        """Wait for the host that was told to reboot, by this process or by one that was cut off."""
        host, upgrade = self.upgrading(), self.state().upgrading
        if host is None or upgrade is None or upgrade.rebooted_at is None:
            return

        def not_back_reason() -> str | None:
            host.disconnect()
            self.changed(host)
            known = self._read(host)
            if isinstance(known, SshError):
                return str(known)
            return "it has not restarted" if known.rebooting or not known.systemd else None

        if (left := upgrade.rebooted_at + timeouts.REBOOT - time.time()) > 0 and not_back_reason():
            progress.say(f"Waiting for {host.name} to reboot")
            wait_for(f"{host.name} to reboot", not_back_reason, left)

    def is_ours(self, host: Host) -> bool:
        return self.facts(host).lab == self.mark()

    def is_joined(self, host: Host) -> bool:
        return bool(self.facts(host).joined and self.facts(host).cluster)

    def node(self, host: Host) -> ClusterHost:
        known = self.facts(host)
        return ClusterHost(host, checks.node_name(host, known), checks.node_address(host, known))

    def checks(self) -> list[Check]:
        """The checks of every host. A host that fails does not stop the others' checks."""
        self.await_reboot()
        read = dict(zip(self.hosts, ssh.on_each(self._read, self.hosts), strict=True))
        state = replace(self.state(), driver=self.driver())
        if self.spec.settings.get("pod_network", state.pod_network) != state.pod_network:
            fix = "to change that, first run `gpulab down`"
            raise self.spec.error(f"the lab was made with pod_network {state.pod_network}; {fix}")
        found: list[Check] = []
        named: dict[str, str] = {}
        systems: dict[str, str] = {}
        for host, known in read.items():
            if isinstance(known, SshError):
                found.append(checks.unconnected(host, str(known)))
                continue
            found += checks.judge(self.spec, state, host, known)
            systems[host.name] = known.os or "an unknown system"
            other = named.setdefault(self.node(host).name, host.name)
            if other != host.name:
                found.append(Check("node name", f"the same as {other}", "set node_name", host.name))
        found += checks.mixed_fleet(self.spec, state, systems)
        return found + [Check("inventory", UNLISTED, where=str(host)) for host in self.unlisted()]
