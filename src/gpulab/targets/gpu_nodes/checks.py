"""Whether a host can be a node. Unknown is never a pass."""

import re
from collections import Counter
from collections.abc import Iterator

from gpulab.components.gpu_operator.install import on_hosts
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.targets.gpu_nodes.downloads import ARCHITECTURES
from gpulab.targets.gpu_nodes.facts import STATE, Facts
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


def judge(spec: LabSpec, host: Host, facts: Facts, *, ours: bool, kubernetes: str) -> list[Check]:
    """Check one host. `ours` says that it has this lab's mark, so the lab put there what it has."""

    def check(subject: str, found: object, fine: object, fix: str) -> Check:
        return Check(subject, str(found or _UNKNOWN), None if fine else fix, host.name)

    system, _, release = (facts.os or "").partition(" ")
    supported = system in _SYSTEMS and at_least(release or None, _SYSTEMS[system])
    name, address = node_name(host, facts), node_address(host, facts)
    # From 1.35 the kubelet refuses cgroup v1.
    cgroup_fine = facts.cgroup == 2 or (facts.cgroup == 1 and not at_least(kubernetes, "1.35"))
    models = ", ".join(f"{count} x {model}" for model, count in Counter(facts.models).items())
    return [
        check("root", "yes" if facts.root else "no", facts.root, "allow sudo with no password"),
        check("os", facts.os, supported and facts.systemd, "use Ubuntu 22.04+ or Debian 12+"),
        check("machine", facts.machine, facts.machine in ARCHITECTURES, "use x86_64 or aarch64"),
        check("node name", name, _NODE_NAME.fullmatch(name), "set node_name to a DNS name"),
        check("address", address, address, "set address: it has no default route"),
        check(
            "cgroup",
            facts.cgroup and f"v{facts.cgroup}",
            cgroup_fine,
            "boot with systemd.unified_cgroup_hierarchy=1",
        ),
        check("GPUs", models or f"{facts.gpus} devices", facts.gpus, "use a host with NVIDIA GPUs"),
        Check("driver", *_driver(spec, facts), where=host.name),
        *_installed(host, facts, ours=ours),
    ]


def _installed(host: Host, facts: Facts, *, ours: bool) -> Iterator[Check]:
    """Whether the host has a containerd or a Kubernetes that is not this lab's."""
    if facts.unreadable:
        fix = f"let gpulab read {STATE} as root"
        yield Check("Kubernetes", f"{_UNKNOWN}: {facts.unreadable}", fix, host.name)
        return
    found = facts.containerd or ", ".join(facts.data)
    fix = "gpulab did not put it there, and would replace it; remove it, with any Docker"
    yield Check("containerd", found or "none", fix if found and not ours else None, host.name)
    if not ours and (facts.lab or facts.cluster or facts.kubelet):
        found = f"in another cluster ({facts.cluster or 'not yet joined'})"
        fix = "take it out of that cluster first, or use that one with `-i existing`"
        yield Check("Kubernetes", found, fix, host.name)
    else:
        yield Check("Kubernetes", facts.kubelet or "none", None, host.name)


def _driver(spec: LabSpec, facts: Facts) -> tuple[str, str | None]:
    """What was found, and any fix. A missing or old driver needs none: `up` installs it."""
    conflict = facts.host_driver and not on_hosts(spec)
    if facts.driver is None:
        fix = 'remove the host\'s driver packages, or set "driver": "host"'
        return (_UNKNOWN, fix) if conflict else ("none is loaded", None)
    found = f"{facts.driver}, CUDA {facts.cuda or _UNKNOWN}"
    if conflict:
        return found, 'the GPU Operator cannot replace a host\'s own driver: set "driver": "host"'
    old = not at_least(facts.driver, wanted := spec.pin("driver"))
    # Between an upgrade's install and its reboot, nvidia-smi does not match the loaded module.
    if facts.cuda is None and not (old and on_hosts(spec)):
        return found, "see why `nvidia-smi --query` fails there"
    return f"{found}; `up` brings {wanted}" if old else found, None
