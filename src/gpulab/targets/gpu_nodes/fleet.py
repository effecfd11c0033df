"""A lab's hosts taken together, and its record of them (`hosts.json`)."""

from __future__ import annotations

import secrets
from dataclasses import asdict, dataclass

from gpulab.model.checks import Check
from gpulab.model.spec import LabSpec
from gpulab.model.stored import read_stored, write_stored
from gpulab.targets.gpu_nodes import checks, facts
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host, Unconnected, hosts_of
from gpulab.targets.gpu_nodes.kubeadm import JOINED, Node

_VERSION = 1


@dataclass(frozen=True)
class Claim:
    #: Written on each host before anything else is, to mark it as this lab's.
    mark: str
    control_plane: str


class Fleet:
    def __init__(self, lab: LabSpec) -> None:
        self.lab, self._path = lab, lab.folder / "hosts.json"
        self.hosts = hosts_of(lab)
        self._facts: dict[str, Facts] = {}
        if claim := self.claim():
            if claim.control_plane not in (host.name for host in self.hosts):
                raise lab.error(f"it no longer lists {claim.control_plane}, the control plane")
            self.hosts.sort(key=lambda host: host.name != claim.control_plane)

    def claim(self) -> Claim | None:
        if not self._path.exists():
            return None
        mend = f"its mark is in {facts.STATE}/lab on each host"
        return read_stored(self._path, _VERSION, lambda body: Claim(**body), mend)

    def claimed(self) -> Claim:
        if (claim := self.claim()) is None:
            claim = Claim(f"{self.lab.name}-{secrets.token_hex(8)}", self.hosts[0].name)
            write_stored(self._path, _VERSION, asdict(claim))
        return claim

    def facts(self, host: Host) -> Facts:
        """Read once, and again after `changed`."""
        if host.name not in self._facts:
            self._facts[host.name] = facts.read(host)
        return self._facts[host.name]

    def changed(self, host: Host) -> None:
        self._facts.pop(host.name, None)

    def is_ours(self, host: Host) -> bool:
        claim = self.claim()
        return claim is not None and self.facts(host).lab == claim.mark

    def is_joined(self, host: Host) -> bool:
        return JOINED in self.facts(host).steps and self.facts(host).cluster is not None

    def node(self, host: Host) -> Node:
        known = self.facts(host)
        return Node(host, checks.node_name(host, known), checks.node_address(host, known))

    def checks(self) -> list[Check]:
        """Of every host, whatever is wrong with the others."""
        found: list[Check] = []
        named: dict[str, str] = {}
        version = kubernetes_version(self.lab)
        for host in self.hosts:
            try:
                known = self.facts(host)
            except Unconnected as error:
                found.append(checks.unconnected(host, str(error)))
                continue
            found += checks.judge(self.lab, host, known, self.is_ours(host), version)
            if (other := named.setdefault(self.node(host).name, host.name)) != host.name:
                found.append(Check("node name", f"the same as {other}", "set node_name", host.name))
            if (joined := known.steps.get(JOINED, version)) != version:
                mend = f"gpulab does not upgrade Kubernetes: pin {joined}, or run `gpulab down`"
                found.append(Check("pin", f"it was joined at {joined}", mend, host.name))
        return found
