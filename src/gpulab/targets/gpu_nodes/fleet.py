"""A lab's hosts taken together: those that its inventory lists, and those that it has stored."""

import secrets
import time
from dataclasses import replace
from functools import cached_property

from gpulab import progress, timeouts
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.targets.gpu_nodes import checks, facts
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host, Unconnected, host_named, hosts_of
from gpulab.targets.gpu_nodes.kubeadm import JOINED, ClusterHost
from gpulab.targets.gpu_nodes.state import (
    DriverUpgrade,
    HostsState,
    StoredHost,
    read_state,
    write_state,
)
from gpulab.waiting import wait_for

UNLISTED = "it is part of this lab, but not in the inventory; list it again, or run `gpulab down`"


class Fleet:
    def __init__(self, spec: LabSpec) -> None:
        self.spec, self.listed = spec, hosts_of(spec)
        self._facts: dict[Host, Facts] = {}
        if self.read_state() is None and not self.listed:
            raise spec.error("it lists no hosts; copy inventories/gpu_nodes.py, and add yours")

    @cached_property
    def hosts(self) -> list[Host]:
        """The listed hosts, with the control plane first."""
        first = self._state().control_plane
        if first not in (host.name for host in self.listed):
            fix = "list it again, or run `gpulab down`"
            raise self.spec.error(f"it no longer lists {first}, the control plane; {fix}")
        return sorted(self.listed, key=lambda host: host.name != first)

    def read_state(self) -> HostsState | None:
        return read_state(self.spec)

    def _state(self) -> HostsState:
        """The stored state, or else a new one."""
        return self.read_state() or HostsState(
            f"{self.spec.name}-{secrets.token_hex(8)}", self.listed[0].name, ()
        )

    def stored(self) -> list[Host]:
        """The hosts that gpulab may have changed."""
        state = self._state()
        if state.hosts is not None:
            return [host_named(host.name, host.ssh) for host in state.hosts]
        if any(host.name == state.control_plane for host in self.listed):
            return self.listed
        return [host_named(state.control_plane, {}), *self.listed]

    def unlisted(self) -> list[Host]:
        listed = {host.endpoint for host in self.listed}
        return [host for host in self.stored() if host.endpoint not in listed]

    def is_stored(self, hosts: list[Host]) -> bool:
        return self._state().hosts == tuple(map(StoredHost.of, hosts))

    def store(self, hosts: list[Host]) -> None:
        write_state(self.spec, replace(self._state(), hosts=tuple(map(StoredHost.of, hosts))))

    def mark(self) -> str:
        return self._state().mark

    def upgrading(self) -> Host | None:
        """The host whose driver upgrade has begun, and has not ended."""
        begun = self._state().upgrading
        return next((host for host in self.listed if begun and host.name == begun.host), None)

    def store_upgrade(self, upgrade: DriverUpgrade | None) -> None:
        write_state(self.spec, replace(self._state(), upgrading=upgrade))

    def facts(self, host: Host) -> Facts:
        """Read once, and again after `changed`."""
        if host not in self._facts:
            self._facts[host] = facts.read(host)
        return self._facts[host]

    def changed(self, host: Host) -> None:
        self._facts.pop(host, None)

    def await_reboot(self) -> None:
        """Wait for the host that was told to reboot, by this process or by one that was cut off."""
        host, upgrade = self.upgrading(), self._state().upgrading
        if host is None or upgrade is None or upgrade.rebooted_at is None:
            return

        def away() -> str | None:
            host.disconnect()
            self.changed(host)
            try:
                known = self.facts(host)
            except Unconnected as error:
                return str(error)
            return "it has not restarted" if known.rebooting or not known.systemd else None

        if (left := upgrade.rebooted_at + timeouts.REBOOT - time.time()) > 0 and away():
            progress.say(f"Waiting for {host.name} to reboot")
            wait_for(f"{host.name} to reboot", away, left)

    def is_ours(self, host: Host) -> bool:
        return self.facts(host).lab == self.mark()

    def is_joined(self, host: Host) -> bool:
        return JOINED in self.facts(host).steps and self.facts(host).cluster is not None

    def node(self, host: Host) -> ClusterHost:
        known = self.facts(host)
        return ClusterHost(host, checks.node_name(host, known), checks.node_address(host, known))

    def checks(self) -> list[Check]:
        """The checks of every host. One that fails does not stop the others."""
        found: list[Check] = []
        named: dict[str, str] = {}
        pin = kubernetes_version(self.spec)
        self.await_reboot()
        for host in self.hosts:
            try:
                known = self.facts(host)
            except Unconnected as error:
                found.append(checks.unconnected(host, str(error)))
                continue
            found += checks.judge(self.spec, host, known, ours=self.is_ours(host), kubernetes=pin)
            if (other := named.setdefault(self.node(host).name, host.name)) != host.name:
                found.append(Check("node name", f"the same as {other}", "set node_name", host.name))
            if (joined := known.steps.get(JOINED, pin)) != pin:
                fix = f"gpulab does not upgrade Kubernetes: pin {joined}, or run `gpulab down`"
                found.append(Check("pin", f"it was joined at {joined}", fix, host.name))
        return found + [Check("inventory", UNLISTED, where=str(host)) for host in self.unlisted()]
