"""Whether a host can be a node. Unknown is never a pass."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from gpulab.components import gpu_operator
from gpulab.model.checks import Check
from gpulab.model.spec import LabSpec
from gpulab.model.versions import at_least
from gpulab.targets.gpu_nodes.downloads import ARCHITECTURES
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host

_SYSTEMS = {"ubuntu": "22.04", "debian": "12"}
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
_UNKNOWN = "unknown"


def node_name(host: Host, facts: Facts) -> str:
    return str(host.data.get("node_name") or facts.hostname or "").lower()


def node_address(host: Host, facts: Facts) -> str:
    return str(host.data.get("address") or facts.address or "")


def unconnected(host: Host, error: str) -> Check:
    if "Authentication" in error or "No such private key" in error:
        mend = "check ssh_user and ssh_key"
    elif "does not match" in error:
        mend = "if the host was reinstalled, remove its old key with `ssh-keygen -R`"
    elif "known_hosts" in error:
        mend = "connect once with ssh, and confirm the host's key"
    else:
        mend = "check the host's name, and that sshd runs there"
    return Check("ssh", error, mend, host.name)


def judge(lab: LabSpec, host: Host, facts: Facts, ours: bool, kubernetes: str) -> list[Check]:
    """`ours` says that this lab has claimed the host, so what is on it is the lab's doing."""

    def check(subject: str, found: object, fine: object, mend: str) -> Check:
        return Check(subject, str(found or _UNKNOWN), None if fine else mend)

    system, _, release = (facts.os or "").partition(" ")
    supported = system in _SYSTEMS and at_least(release or None, _SYSTEMS[system])
    name, address = node_name(host, facts), node_address(host, facts)
    # From 1.35 the kubelet refuses cgroup v1.
    cgroup_fine = facts.cgroup == 2 or (facts.cgroup == 1 and not at_least(kubernetes, "1.35"))
    models = ", ".join(f"{count} x {model}" for model, count in Counter(facts.models).items())
    theirs = not ours and (facts.lab or facts.cluster or facts.kubelet)
    found = [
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
        _driver(lab, facts),
        check(
            "containerd",
            facts.containerd or ", ".join(facts.data) or "none",
            ours or not (facts.containerd or facts.data),
            "gpulab did not put it there, and would replace it; remove it, with any Docker",
        ),
        check(
            "Kubernetes",
            f"in another cluster ({facts.cluster or 'not yet joined'})"
            if theirs
            else facts.kubelet or "none",
            not theirs,
            "take it out of that cluster first, or use that one with `-i existing`",
        ),
    ]
    return [replace(each, where=host.name) for each in found]


def _driver(lab: LabSpec, facts: Facts) -> Check:
    """A driver that is missing or old is no fault: `up` is what installs it."""
    if facts.driver is None:
        broken = facts.host_driver and not gpu_operator.on_hosts(lab)
        mend = 'remove the host\'s driver packages, or set "driver": "host"' if broken else None
        return Check("driver", "none is loaded" if not broken else _UNKNOWN, mend)
    found = f"{facts.driver}, CUDA {facts.cuda or _UNKNOWN}"
    if facts.host_driver and not gpu_operator.on_hosts(lab):
        mend = 'the GPU Operator cannot replace a host\'s own driver: set "driver": "host"'
        return Check("driver", found, mend)
    if facts.cuda is None:
        return Check("driver", found, "see why `nvidia-smi --query` fails there")
    wanted = lab.pin("driver")
    return Check("driver", found + f"; `up` brings {wanted}" * (not at_least(facts.driver, wanted)))
