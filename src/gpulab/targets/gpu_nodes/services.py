"""Files and systemd services on a host, and those of containerd and the kubelet."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import StringIO

from pyinfra.context import ctx_host
from pyinfra.facts.files import FileContents
from pyinfra.facts.server import Command
from pyinfra.facts.systemd import SystemdStatus
from pyinfra.operations import files, server, systemd

from gpulab.operations import Commands
from gpulab.provision.image_mirror import hosts_toml
from gpulab.provision.operation import Change
from gpulab.spec.hosts import HostPaths
from gpulab.spec.lab import LabSpec
from gpulab.support.versions import at_least
from gpulab.targets.gpu_nodes import downloads
from gpulab.targets.gpu_nodes.facts import ChangedSinceStart
from gpulab.targets.gpu_nodes.hosts import Host

SYSCTL = "/etc/sysctl.d/90-gpulab.conf"


def unit_file(service: str) -> str:
    return f"/etc/systemd/system/{service}.service"


def mirror_file(paths: HostPaths) -> str:
    return f"{paths.config_dir}/certs.d/_default/hosts.toml"


def unit(about: Sequence[str], service: Sequence[str]) -> str:
    lines = ["[Unit]", *about, "[Service]", *service, "[Install]", "WantedBy=multi-user.target"]
    return "\n".join(lines)


def put(path: str, text: str) -> Commands:
    yield from files.put._inner(StringIO(f"{text}\n"), path, mode=644)


def written(host: Host, texts: Mapping[str, str]) -> Iterator[Change]:
    """The changes that give each of these files its text."""
    for path, text in texts.items():
        yield from host.change(f"write {path}", put(path, text))


def running(host: Host, service: str, reads: list[str], *, outdated: bool) -> Iterator[Change]:
    """The service is enabled, and was started after the files that it reads were last written.

    `outdated` is for a plan, in which those files are still to be written.
    """

    def restart() -> Commands:
        remote, paths = ctx_host.get(), [unit_file(service), *reads]
        active = any(remote.get_fact(SystemdStatus, services=[service]).values())
        if outdated or not active or remote.get_fact(ChangedSinceStart, service, paths):
            yield from systemd.service._inner(service, restarted=True, daemon_reload=True)

    yield from host.change(f"start {service}", restart())
    yield from enabled(host, service)


def enabled(host: Host, service: str) -> Iterator[Change]:
    commands = systemd.service._inner(service, running=None, enabled=True)
    yield from host.change(f"enable {service}", commands)


def forwarding(host: Host) -> Iterator[Change]:
    yield from written(host, {SYSCTL: "net.ipv4.ip_forward = 1"})
    yield from host.change("turn on forwarding", server.sysctl._inner("net.ipv4.ip_forward", 1))


def containerd(spec: LabSpec, host: Host, paths: HostPaths) -> Iterator[Change]:
    service = [
        "Type=notify",
        f"Environment=PATH={paths.bin}:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
        "ExecStartPre=-/sbin/modprobe overlay",
        f"ExecStart={paths.bin}/containerd --config={paths.config}",
        *("Delegate=yes", "KillMode=process", "Restart=always", "TasksMax=infinity"),
    ]
    changes = [
        *host.change(f"write {paths.config}", _containerd_config(spec, paths)),
        *written(host, {unit_file(paths.service): unit(["After=network.target"], service)}),
    ]
    yield from changes
    if mirror := spec.image_mirror:
        yield from written(host, {mirror_file(paths): hosts_toml(mirror)})
    else:
        gone = files.file._inner(mirror_file(paths), present=False)
        yield from host.change(f"remove {mirror_file(paths)}", gone)
    reads = [paths.config, f"{paths.bin}/containerd"]
    yield from running(host, paths.service, reads, outdated=bool(changes))


def _containerd_config(spec: LabSpec, paths: HostPaths) -> Commands:
    """Write containerd's configuration if it differs as TOML: the GPU Operator reformats it."""
    remote, version = ctx_host.get(), downloads.kubernetes_version(spec)
    # The pause image that kubeadm pulls, which is the one that a mirror is told to hold.
    images = f"{paths.bin}/kubeadm config images list --kubernetes-version={version}"
    pause = remote.get_fact(Command, f"{images} 2> /dev/null | grep /pause: || true")
    text = containerd_config(paths, spec.pin("containerd"), pause or "")
    with suppress(tomllib.TOMLDecodeError):
        found = "\n".join(remote.get_fact(FileContents, path=paths.config) or [])
        if tomllib.loads(found) == tomllib.loads(text):
            return
    yield from put(paths.config, text)


def containerd_config(paths: HostPaths, version: str, pause: str) -> str:
    plugins = f'bin_dirs = ["{paths.cni_bin}"]'
    if not at_least(version, "2.1"):
        plugins = f'bin_dir = "{paths.cni_bin}"'
    return f"""\
version = 3
root = "/var/lib/{paths.service}"
state = "/run/{paths.service}"
imports = ["{paths.config_dir}/conf.d/*.toml"]
[grpc]
address = "{paths.socket}"
[plugins."io.containerd.nri.v1.nri"]
socket_path = "{paths.nri_socket}"
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/{paths.service}/opt"
[plugins."io.containerd.cri.v1.runtime".cni]
{plugins}
conf_dir = "{paths.cni_config}"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
BinaryName = "{paths.bin}/runc"
SystemdCgroup = true
[plugins."io.containerd.cri.v1.images".registry]
config_path = "{paths.config_dir}/certs.d"
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{pause}\""""


def kubelet(host: Host, paths: HostPaths, *, joined: bool) -> Iterator[Change]:
    """Set up the kubelet's service. Until the host has joined, kubeadm starts the kubelet."""
    about = [f"After={paths.service}.service", "ConditionPathExists=/var/lib/kubelet/config.yaml"]
    service = [
        "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env",
        f"ExecStart={paths.bin}/kubelet --config=/var/lib/kubelet/config.yaml"
        " --kubeconfig=/etc/kubernetes/kubelet.conf"
        " --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS",
        *("Restart=always", "RestartSec=3"),
    ]
    changes = list(written(host, {unit_file("kubelet"): unit(about, service)}))
    yield from changes
    if joined:
        yield from running(host, "kubelet", [f"{paths.bin}/kubelet"], outdated=bool(changes))
    else:
        yield from enabled(host, "kubelet")
