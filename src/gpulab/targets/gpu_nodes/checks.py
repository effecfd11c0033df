"""Whether a host can be a node. Unknown is never a pass."""

import re
from collections.abc import Iterator
from ipaddress import ip_network

from gpulab.provision.checks import Check
from gpulab.spec.hosts import STATE, HostsState
from gpulab.spec.lab import LabSpec
from gpulab.targets.gpu_nodes import gpu_checks
from gpulab.targets.gpu_nodes.downloads import ARCHITECTURES, kubernetes_version
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.versions import at_least

_SYSTEMS = {"ubuntu": "22.04", "debian": "12"}
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
_UNKNOWN = "unknown"


def node_name(host: Host, facts: Facts) -> str:
    return str(host.data.get("node_name") or facts.hostname or "").lower()


def node_address(host: Host, facts: Facts) -> str:
    return str(host.data.get("address") or facts.address or "")


def unconnected(host: Host, error: str) -> Check:
    if "Authentication" in error or "No such private key" in error:
        fix = "check ssh_user and ssh_key"
    elif "does not match" in error:
        fix = "if the host was reinstalled, remove its old key with `ssh-keygen -R`"
    elif "known_hosts" in error:
        fix = "connect once with ssh, and confirm the host's key"
    else:
        fix = "check the host's name, and that sshd runs there"
    return Check("ssh", error, fix, host.name)


def judge(spec: LabSpec, state: HostsState, host: Host, facts: Facts) -> list[Check]:
    """Check one host, for a lab that has this state or will have it."""

    def check(subject: str, found: object, fine: object, fix: str) -> Check:
        return Check(subject, str(found or _UNKNOWN), None if fine else fix, host.name)

    system, _, release = (facts.os or "").partition(" ")
    supported = system in _SYSTEMS and at_least(release or None, _SYSTEMS[system])
    name, address = node_name(host, facts), node_address(host, facts)
    # From 1.35 the kubelet refuses cgroup v1.
    takes_v1 = not at_least(kubernetes_version(spec), "1.35")
    rows = [*gpu_checks.rows(spec, state, facts), *_installed(spec, state, facts)]
    return [
        check("root", "yes" if facts.root else "no", facts.root, "allow sudo with no password"),
        check("os", facts.os, supported and facts.systemd, "use Ubuntu 22.04+ or Debian 12+"),
        check("machine", facts.machine, facts.machine in ARCHITECTURES, "use x86_64 or aarch64"),
        check("node name", name, _NODE_NAME.fullmatch(name), "set node_name to a DNS name"),
        check("address", address, address, "set address: the host has no default route"),
        Check("pod network", *_pod_network(state, facts, address), host.name),
        check(
            "cgroup",
            facts.cgroup and f"v{facts.cgroup}",
            facts.cgroup == 2 or (facts.cgroup == 1 and takes_v1),
            "boot with systemd.unified_cgroup_hierarchy=1",
        ),
        *(Check(subject, found, fix, host.name) for subject, found, fix in rows),
    ]


def _pod_network(state: HostsState, facts: Facts, address: str) -> tuple[str, str | None]:
    if facts.lab == state.mark:  # its routes to pods are the lab's own
        return state.pod_network, None
    for route in (*facts.routes, *filter(None, [address])):
        # A VPN takes the place of the default route with two of length 1.
        if ip_network(route).prefixlen > 1 and ip_network(route).overlaps(
            ip_network(state.pod_network)
        ):
            fix = 'set "pod_network" to a range that the hosts do not use, such as 100.64.0.0/16'
            return f"{state.pod_network} overlaps the host's {route}", fix
    return state.pod_network, None


def _installed(spec: LabSpec, state: HostsState, facts: Facts) -> Iterator[gpu_checks.Row]:
    """Whether the host has a containerd or a Kubernetes that the lab's would replace."""
    if facts.unreadable:
        yield "Kubernetes", f"{_UNKNOWN}: {facts.unreadable}", f"let gpulab read {STATE} as root"
        return
    ours, found = facts.lab == state.mark, facts.containerd or ", ".join(facts.containerd_data)
    if not found or (ours and state.paths == "standard"):
        yield "containerd", found or "none", None
    elif state.paths == "separate":
        yield "containerd", f"{found}; the lab runs its own beside it", None
    else:
        fix = "an earlier gpulab made this lab, which would replace it: run `gpulab down` first"
        yield "containerd", found, fix
    if ours:
        pin = kubernetes_version(spec)
        fix = f"gpulab does not upgrade Kubernetes: pin {facts.joined}, or run `gpulab down`"
        yield "Kubernetes", facts.joined or "none", None
        if facts.joined not in (None, pin):
            yield "pin", f"it was joined at {facts.joined}", fix
    elif facts.lab or facts.cluster or facts.kubelet:
        fix = "take it out of that cluster first, or use that one with `-i existing`"
        yield "Kubernetes", f"in another cluster ({facts.cluster or 'not yet joined'})", fix
    elif facts.etcd_data:
        yield "Kubernetes", "/var/lib/etcd exists", "move it away, since `down` would delete it"
    else:
        yield "Kubernetes", "none", None
