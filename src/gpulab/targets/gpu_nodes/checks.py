"""Whether a host can be a node, and its GPUs will work on the lab's driver. Unknown is no pass."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.documents import dig
from gpulab.provision.checks import Check
from gpulab.spec.hosts import STATE, HostsState
from gpulab.spec.lab import LabSpec
from gpulab.support.versions import at_least
from gpulab.targets.gpu_nodes.downloads import ARCHITECTURES, kubernetes_version
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.targets.gpu_nodes.hosts import Host

#: A subject, what was found, and any fix.
Row = tuple[str, str, str | None]

#: NVIDIA numbers its PCI devices by generation, and Turing starts here.
_TURING = 0x1E00
#: The first branch without Maxwell, Pascal and Volta.
_TURING_ONLY = "590"
#: The supported systems for which NVIDIA publishes a driver image.
_IMAGES = ("ubuntu 22.04", "ubuntu 24.04", "ubuntu 26.04")
_HOST = 'set "driver": "host"'

_SYSTEMS = {"ubuntu": "22.04", "debian": "12"}
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
_UNKNOWN = "unknown"


def gpu_rows(spec: LabSpec, state: HostsState, facts: Facts) -> Iterator[Row]:
    on_hosts, loaded = state.driver == "host", facts.driver["version"]
    installs = not at_least(loaded, spec.pin("driver"))
    yield "GPUs", *_gpus(spec, facts, on_hosts, installs)
    yield "driver", *_driver(spec, facts, on_hosts)
    if _runs_driver_image(spec, state) and not _has_own_image(spec) and facts.os not in _IMAGES:
        fix = f"{_HOST}, use an LTS Ubuntu, or name your own image in the value driver.repository"
        yield "driver image", f"NVIDIA publishes none for {facts.os or 'an unknown system'}", fix
    if not facts.secure_boot["enabled"]:
        yield "Secure Boot", "off", None
    elif on_hosts and installs and not facts.secure_boot["dkms_key_enrolled"]:
        fix = "turn it off, enrol DKMS's key with `mokutil --import`, or install a signed driver"
        yield "Secure Boot", "on, and it would refuse the module that DKMS builds", fix
    elif _runs_driver_image(spec, state) and installs and not _value(spec, "usePrecompiled"):
        fix = f"turn it off, or install a signed driver and {_HOST}"
        yield "Secure Boot", "on, and it would refuse the GPU Operator's unsigned module", fix
    else:
        yield "Secure Boot", "on", None


def mixed_fleet(spec: LabSpec, state: HostsState, systems: Mapping[str, str]) -> Iterator[Check]:
    """Check that the hosts' `systems` are alike: a ClusterPolicy has one driver image."""
    if _runs_driver_image(spec, state) and not _value(spec, "nvidiaDriverCRD", "enabled"):
        first = next(iter(systems), "")
        fix = f"the GPU Operator runs one driver image: give every host the same system, or {_HOST}"
        for host, system in systems.items():
            if system != systems[first]:
                yield Check("mixed fleet", f"{system}, and {first} has {systems[first]}", fix, host)


def _runs_driver_image(spec: LabSpec, state: HostsState) -> bool:
    return state.driver == "operator" and GPU_OPERATOR.name in spec.components


def _has_own_image(spec: LabSpec) -> bool:
    return bool(_value(spec, "repository") or _value(spec, "image"))


def _value(spec: LabSpec, *keys: str) -> object:
    return dig(GPU_OPERATOR.values(spec), "driver", *keys)


def _gpus(spec: LabSpec, facts: Facts, on_hosts: bool, installs: bool) -> tuple[str, str | None]:
    models = Counter((gpu["name"], gpu["memory_mib"]) for gpu in facts.driver["gpus"])
    found = ", ".join(
        f"{count} x {model}, {f'{memory} MiB' if memory else 'unknown memory'}"
        for (model, memory), count in models.items()
    )
    found = found or f"{len(facts.gpus)} devices"
    if not facts.gpus and not models:
        return found, "use a host with NVIDIA GPUs"
    old = next((gpu for gpu in facts.gpus if gpu["device_id"] < _TURING), None)
    if old is None or not installs:
        return found, None
    found += f"; {old['address']} (10de:{old['device_id']:04x}) is older than Turing"
    if at_least(spec.pin("driver"), _TURING_ONLY):
        return found, f'driver {spec.pin("driver")} cannot run it: set "stack": "older", for r580'
    if on_hosts:
        return found, f"nvidia-open cannot run it: install {spec.pin('driver')} there yourself"
    return found, None


def _driver(spec: LabSpec, facts: Facts, on_hosts: bool) -> tuple[str, str | None]:
    """The driver that was found, and any fix. `up` installs a missing or old driver itself."""
    loaded, cuda = facts.driver["version"], facts.driver["cuda"]
    conflict = facts.driver["on_host"] and not on_hosts
    if loaded is None:
        fix = f"remove the host's driver packages, or {_HOST}"
        return ("unknown", fix) if conflict else ("none is loaded", None)
    found = f"{loaded}, CUDA {cuda or 'unknown'}"
    if conflict:
        return found, f"the GPU Operator cannot replace a host's own driver: {_HOST}"
    wanted = spec.pin("driver")
    old = not at_least(loaded, wanted)
    # Between an upgrade's install and its reboot, nvidia-smi does not match the loaded module.
    if cuda is None and not (old and on_hosts):
        return found, "see why `nvidia-smi --query` fails there"
    return f"{found}; `up` installs {wanted}" if old else found, None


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
    rows = [*gpu_rows(spec, state, facts), *_installed(spec, state, facts)]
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


def _installed(spec: LabSpec, state: HostsState, facts: Facts) -> Iterator[Row]:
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
