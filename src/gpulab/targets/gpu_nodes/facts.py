"""What a host is, as pyinfra facts. They change nothing."""

from __future__ import annotations

import csv
from dataclasses import dataclass, field

from pyinfra.api import FactBase

from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.versions import first_version

#: gpulab's own files on a host: which lab it belongs to, and a digest of each finished step.
STATE = "/var/lib/gpulab"
#: Exists from when gpulab tells a host to reboot until it has.
REBOOTING = "/run/gpulab-rebooting"


class Lines(FactBase[dict[str, list[str]]]):
    """A script's `key=value` lines. A key with no value is left out: it is unknown."""

    default = dict

    def process(self, output: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key, _, value in (line.partition("=") for line in output):
            if value.strip():
                found.setdefault(key, []).append(value.strip())
        return found


class System(Lines):
    """The OS, the cgroup version, the host's names, and whether this user may be root."""

    def command(self) -> str:
        return f"""PATH=$PATH:/usr/sbin:/sbin
            (. /etc/os-release && echo "os=$ID $VERSION_ID")
            echo "machine=$(uname -m)"
            echo "hostname=$(uname -n)"
            echo "cgroup=$(stat -f -c %T /sys/fs/cgroup)"
            echo "boot=$(cat /proc/sys/kernel/random/boot_id)"
            [ -e {REBOOTING} ] && echo rebooting=yes
            [ -d /run/systemd/system ] && echo systemd=yes
            ip -4 route show default | sed -n 's/.* dev \\([^ ]*\\).*/\\1/p' | head -n1 |
              xargs -r ip -4 -o address show dev | sed -n 's/.* inet \\([0-9.]*\\).*/address=\\1/p'
            {{ [ "$(id -u)" = 0 ] || sudo -n true; }} && echo root=yes
            true"""


class Nvidia(Lines):
    """NVIDIA's devices on the bus, and what the loaded driver says of them."""

    def command(self) -> str:
        # The GPU Operator keeps its driver, and nvidia-smi with it, under a root of its own.
        return """for device in /sys/bus/pci/devices/*; do
              case "$(cat "$device/vendor" "$device/class" | tr -d '\\n')" in
                0x10de0x03*) echo "device=${device##*/}";;
                0x10de0x0680*) echo "nvswitch=${device##*/}";;
              esac
            done 2>/dev/null
            sed -n 's/^NVRM version:/module=/p' /proc/driver/nvidia/version 2>/dev/null
            smi() {
              if command -v nvidia-smi > /dev/null; then nvidia-smi "$@"
              elif [ "$(id -u)" = 0 ]; then chroot /run/nvidia/driver nvidia-smi "$@"
              else sudo -n chroot /run/nvidia/driver nvidia-smi "$@"; fi
            } 2>/dev/null
            command -v nvidia-smi | sed 's/^/host_driver=/'
            fields=name,driver_version,memory.total
            rows=$(smi --query-gpu=$fields --format=csv,noheader,nounits) &&
              echo "$rows" | sed 's/^/gpu=/'
            smi --query --xml-format |
              sed -En 's|.*<(cuda(_umd)?)_version>(.*)</.*|\\1=\\3|p'
            true"""


class Kubernetes(Lines):
    """containerd, the kubelet, any cluster that the host is in, and what gpulab has done to it.

    Read it as root: to anyone else, a file in a folder that is closed to them does not exist.
    """

    def command(self) -> str:
        return f"""PATH=$PATH:/usr/local/bin
            echo "containerd=$(containerd --version 2>/dev/null)"
            echo "kubelet=$(kubelet --version 2>/dev/null)"
            for mark in /etc/kubernetes/kubelet.conf /var/lib/rancher /var/snap/microk8s; do
              [ -e "$mark" ] && echo "cluster=$mark"
            done
            for data in /var/lib/etcd /var/lib/containerd /etc/containerd/config.toml; do
              [ -e "$data" ] && echo "data=$data"
            done
            for unit in containerd kubelet gpulab-network; do
              systemctl is-active $unit > /dev/null 2>&1 && echo "active=$unit"
            done
            if [ -e {STATE}/lab ]; then
              mark=$(cat {STATE}/lab 2>&1) && echo "lab=$mark" || echo "unreadable=$mark"
            fi
            for step in {STATE}/steps/*; do
              [ -f "$step" ] && echo "step=${{step##*/}} $(cat "$step")"
            done
            true"""


@dataclass(frozen=True)
class Facts:
    """None is unknown, or absent."""

    os: str | None = None
    machine: str | None = None
    hostname: str | None = None
    address: str | None = None
    #: Differs after each boot.
    boot: str | None = None
    cgroup: int | None = None
    systemd: bool = False
    root: bool = False
    gpus: int = 0
    nvswitch: bool = False
    #: Each GPU's model and memory, as far as a driver is loaded to tell.
    models: tuple[str, ...] = ()
    driver: str | None = None
    #: The driver is the host's own, as opposed to the GPU Operator's.
    host_driver: bool = False
    cuda: str | None = None
    containerd: str | None = None
    kubelet: str | None = None
    #: A file that shows it to be in some cluster.
    cluster: str | None = None
    #: What is at the paths that gpulab writes to, and that `down` deletes.
    data: tuple[str, ...] = ()
    active: tuple[str, ...] = ()
    lab: str | None = None
    steps: dict[str, str] = field(default_factory=dict)
    #: Why the facts from `containerd` on could not be read. If so, None there is not "absent".
    unreadable: str | None = None
    rebooting: bool = False


def read(host: Host) -> Facts:
    lines = host.fact(System) | host.fact(Nvidia)
    if "root" not in lines:
        return parse(lines | {"unreadable": ["the SSH user is not root, and has no sudo"]})
    return parse(lines | host.fact(Kubernetes, as_root=True))


def parse(lines: dict[str, list[str]]) -> Facts:
    one = {key: values[0] for key, values in lines.items()}
    rows = [row for row in csv.reader(lines.get("gpu", []), skipinitialspace=True) if len(row) == 3]
    return Facts(
        os=one.get("os"),
        machine=one.get("machine"),
        hostname=one.get("hostname"),
        address=one.get("address"),
        boot=one.get("boot"),
        cgroup={"cgroup2fs": 2, "tmpfs": 1}.get(one.get("cgroup", "")),
        systemd="systemd" in one,
        root="root" in one,
        gpus=max(len(lines.get("device", [])), len(rows)),
        nvswitch="nvswitch" in one,
        models=tuple(f"{model}, {_mebibytes(memory)}" for model, _, memory in rows),
        driver=first_version(rows[0][1] if rows else "") or first_version(one.get("module", "")),
        host_driver="host_driver" in one,
        # From r610 the second is deprecated, and may hold a notice that names another version.
        cuda=first_version(one.get("cuda_umd", "")) or first_version(one.get("cuda", "")),
        containerd=first_version(one.get("containerd", "")),
        kubelet=first_version(one.get("kubelet", "")),
        cluster=one.get("cluster"),
        data=tuple(lines.get("data", [])),
        active=tuple(lines.get("active", [])),
        lab=one.get("lab"),
        steps=dict(step.partition(" ")[::2] for step in lines.get("step", [])),
        unreadable=one.get("unreadable"),
        rebooting="rebooting" in one,
    )


def _mebibytes(memory: str) -> str:
    return f"{memory} MiB" if memory.isdecimal() else "unknown memory"
