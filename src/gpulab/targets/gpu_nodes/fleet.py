"""A lab's hosts taken together, and its stored state (`hosts.json`)."""

import secrets
from dataclasses import asdict, dataclass

from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.stored import read_stored, write_stored
from gpulab.targets.gpu_nodes import checks, facts
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host, Unconnected, hosts_of
from gpulab.targets.gpu_nodes.kubeadm import JOINED, ClusterHost
from gpulab.validation import parser

_VERSION = 1


@dataclass(frozen=True)
class HostsState:
    #: Written on each host before anything else is, to mark it as this lab's.
    mark: str
    control_plane: str


class Fleet:
    def __init__(self, spec: LabSpec) -> None:
        self.spec, self._path = spec, spec.folder / "hosts.json"
        self.hosts = hosts_of(spec)
        self._facts: dict[str, Facts] = {}
        if state := self.read_state():
            if state.control_plane not in (host.name for host in self.hosts):
                raise spec.error(f"it no longer lists {state.control_plane}, the control plane")
            self.hosts.sort(key=lambda host: host.name != state.control_plane)

    def read_state(self) -> HostsState | None:
        if not self._path.exists():
            return None
        fix = f"its mark is in {facts.STATE}/lab on each host"
        return read_stored(self._path, _VERSION, parser(HostsState), fix)

    def ensure_state(self) -> HostsState:
        if (state := self.read_state()) is None:
            state = HostsState(f"{self.spec.name}-{secrets.token_hex(8)}", self.hosts[0].name)
            write_stored(self._path, _VERSION, asdict(state))
        return state

    def facts(self, host: Host) -> Facts:
        """Read once, and again after `changed`."""
        if host.name not in self._facts:
            self._facts[host.name] = facts.read(host)
        return self._facts[host.name]

    def changed(self, host: Host) -> None:
        self._facts.pop(host.name, None)

    def is_ours(self, host: Host) -> bool:
        state = self.read_state()
        return state is not None and self.facts(host).lab == state.mark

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
        return found
