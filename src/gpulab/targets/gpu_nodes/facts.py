"""What the checks need to know of a host, from pyinfra's facts and gpulab's."""

from __future__ import annotations

from dataclasses import dataclass, field
from shlex import join

from pyinfra.api import FactBase
from pyinfra.facts.server import Arch, Hostname, OsRelease

from gpulab.facts import (
    NvidiaDevice,
    NvidiaDevices,
    NvidiaDriver,
    NvidiaDriverInfo,
    SecureBoot,
    SecureBootInfo,
    key_values,
)
from gpulab.spec.hosts import STATE
from gpulab.support.versions import first_version
from gpulab.targets.gpu_nodes.hosts import Host

#: Exists from when gpulab tells a host to reboot until it has.
REBOOTING = "/run/gpulab-rebooting"
#: Holds the mark of the lab that a host belongs to.
MARK = f"{STATE}/lab"
#: Holds the version of Kubernetes, once kubeadm has run to its end.
JOINED = f"{STATE}/steps/joined"


class Lines(FactBase[dict[str, list[str]]]):
    """A script's `key=value` lines. A key with no value is left out: it is unknown."""

    default = dict

    def process(self, output: list[str]) -> dict[str, list[str]]:
        return key_values(output)


class System(Lines):
    """The cgroup version, the host's boot and networks, and whether this user may be root."""

    def command(self) -> str:
        return f"""PATH=$PATH:/usr/sbin:/sbin
            echo "cgroup=$(stat -f -c %T /sys/fs/cgroup)"
            echo "boot=$(cat /proc/sys/kernel/random/boot_id)"
            [ -e {REBOOTING} ] && echo rebooting=yes
            [ -d /run/systemd/system ] && echo systemd=yes
            ip -4 route show default | sed -n 's/.* dev \\([^ ]*\\).*/\\1/p' | head -n1 |
              xargs -r ip -4 -o address show dev | sed -n 's/.* inet \\([0-9.]*\\).*/address=\\1/p'
            ip -4 route show | sed -En 's|^([a-z]+ )?([0-9./]+) .*|route=\\2|p'
            {{ [ "$(id -u)" = 0 ] || sudo -n true; }} && echo root=yes
            true"""


class Kubernetes(Lines):
    """The host's own containerd and kubelet, any cluster that it is in, and gpulab's records.

    Read it as root: to anyone else, a file in a folder that is closed to them does not exist.
    """

    def command(self) -> str:
        return f"""PATH=$PATH:/usr/local/bin
            echo "containerd=$(containerd --version 2>/dev/null)"
            echo "kubelet=$(kubelet --version 2>/dev/null)"
            for mark in /etc/kubernetes/kubelet.conf /var/lib/rancher /var/snap/microk8s; do
              [ -e "$mark" ] && echo "cluster=$mark"
            done
            for data in /var/lib/containerd /etc/containerd/config.toml; do
              [ -e "$data" ] && echo "containerd_data=$data"
            done
            [ -e /var/lib/etcd ] && echo etcd_data=yes
            if [ -e {MARK} ]; then
              mark=$(cat {MARK} 2>&1) && echo "lab=$mark" || echo "unreadable=$mark"
            fi
            echo "joined=$(cat {JOINED} 2>/dev/null)"
            echo read=yes"""


class ChangedSinceStart(FactBase[list[str]]):
    """The given files that were written after a systemd unit last started its program."""

    default = list

    def command(self, unit: str, paths: list[str]) -> str:
        show = f"systemctl show --timestamp=us+utc --value --property=ExecMainStartTimestamp {unit}"
        return f'find {join(paths)} -newerct "$({show})" 2> /dev/null || true'

    def process(self, output: list[str]) -> list[str]:
        return output


@dataclass(frozen=True)
class Facts:
    """What is known of a host. None means unknown or absent."""

    os: str | None = None
    machine: str | None = None
    hostname: str | None = None
    address: str | None = None
    #: Differs after each boot.
    boot: str | None = None
    cgroup: int | None = None
    systemd: bool = False
    root: bool = False
    rebooting: bool = False
    #: The networks to which it has a route, other than the default.
    routes: tuple[str, ...] = ()
    gpus: tuple[NvidiaDevice, ...] = ()
    driver: NvidiaDriverInfo = field(default_factory=NvidiaDriver.default)
    secure_boot: SecureBootInfo = field(default_factory=SecureBoot.default)
    containerd: str | None = None
    #: What is at containerd's usual paths.
    containerd_data: tuple[str, ...] = ()
    etcd_data: bool = False
    kubelet: str | None = None
    #: A file that shows it to be in some cluster.
    cluster: str | None = None
    lab: str | None = None
    #: The version of Kubernetes at which gpulab joined it.
    joined: str | None = None
    #: Why the facts from `containerd` on could not be read. If so, None there is not "absent".
    unreadable: str | None = None


def read(host: Host) -> Facts:
    lines, release = host.fact(System), host.fact(OsRelease) or {}
    if root := "root" in lines:
        lines |= host.fact(Kubernetes, as_root=True) or {"unreadable": ["the command failed"]}
    else:
        lines |= {"unreadable": ["the SSH user is not root, and has no sudo"]}
    one = {key: values[0] for key, values in lines.items()}
    return Facts(
        os=" ".join(filter(None, map(release.get, ("id", "version_id")))) or None,
        machine=host.fact(Arch),
        hostname=host.fact(Hostname),
        address=one.get("address"),
        boot=one.get("boot"),
        cgroup={"cgroup2fs": 2, "tmpfs": 1}.get(one.get("cgroup", "")),
        systemd="systemd" in one,
        root=root,
        rebooting="rebooting" in one,
        routes=tuple(lines.get("route", [])),
        gpus=tuple(device for device in host.fact(NvidiaDevices) if device["kind"] == "gpu"),
        driver=host.fact(NvidiaDriver, as_root=root),
        secure_boot=host.fact(SecureBoot, as_root=root),
        containerd=first_version(one.get("containerd", "")),
        containerd_data=tuple(lines.get("containerd_data", [])),
        etcd_data="etcd_data" in one,
        kubelet=first_version(one.get("kubelet", "")),
        cluster=one.get("cluster"),
        lab=one.get("lab"),
        joined=one.get("joined"),
        unreadable=one.get("unreadable"),
    )
