"""The scripts that make a host a node, and the one that undoes them all."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from posixpath import dirname
from shlex import quote

from gpulab.provision.image_mirror import hosts_toml
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import fingerprint
from gpulab.targets.gpu_nodes import downloads
from gpulab.targets.gpu_nodes.downloads import BIN
from gpulab.targets.gpu_nodes.facts import STATE, Facts

POD_NETWORK = "10.244.0.0/16"
_UNITS = "/etc/systemd/system"
_MIRROR = "/etc/containerd/certs.d/_default/hosts.toml"
_CONTAINERD = "/etc/containerd/config.toml"
_PINNED = '[plugins."io.containerd.cri.v1.images".pinned_images]'
_CNI = "/etc/cni/net.d/10-gpulab.conflist"
_MASQUERADE = f"POSTROUTING -s {POD_NETWORK} ! -d {POD_NETWORK} -j MASQUERADE"


@dataclass(frozen=True)
class Step:
    """A script that is safe to repeat. A host keeps its digest once it has run to the end."""

    name: str
    #: Completes "cannot ...".
    doing: str
    script: str
    #: The systemd unit that it leaves running, if any.
    unit: str | None = None

    def is_done(self, facts: Facts) -> bool:
        alive = self.unit is None or self.unit in facts.active
        return alive and facts.steps.get(self.name) == fingerprint(self.script)

    def stamped(self) -> str:
        stamp = f"{STATE}/steps/{self.name}"
        return f"rm -f {stamp}\n(\n{self.script}\n)\n{write(stamp, fingerprint(self.script))}"


def write(path: str, content: str) -> str:
    return f"mkdir -p {dirname(path)}; printf '%s\\n' {quote(content)} > {path}"


def _service(name: str, unit: str, service: str) -> str:
    text = f"[Unit]\n{unit}\n[Service]\n{service}\n[Install]\nWantedBy=multi-user.target"
    written = write(f"{_UNITS}/{name}.service", text)
    return f"{written}\nsystemctl daemon-reload\nsystemctl enable {name}"


def prepare(spec: LabSpec, machine: str) -> list[Step]:
    """All that comes before kubeadm."""
    packages = """missing=
        for each in curl iptables conntrack ip:iproute2 update-ca-certificates:ca-certificates; do
          command -v "${each%:*}" > /dev/null || missing="$missing ${each#*:}"
        done
        [ -z "$missing" ] || { dpkg --configure -a; apt-get update -q
          DEBIAN_FRONTEND=noninteractive apt-get install -qy $missing; }"""
    programs = downloads.script(spec, machine)
    mirror, version = spec.image_mirror, downloads.kubernetes_version(spec)
    # The GPU Operator adds its runtimes in conf.d.
    config = """version = 3
imports = ["/etc/containerd/conf.d/*.toml"]
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = true
[plugins."io.containerd.cri.v1.images".registry]
config_path = "/etc/containerd/certs.d\""""
    runtime = [
        f"# with the programs {fingerprint(programs)}",
        write(_CONTAINERD, config),
        # The pause image that kubeadm pulls, which is the one that a mirror is told to hold.
        f"pause=$({BIN}/kubeadm config images list --kubernetes-version={version} | grep /pause:)",
        f"""printf '%s\\nsandbox = "%s"\\n' {quote(_PINNED)} "$pause" >> {_CONTAINERD}""",
        write(_MIRROR, hosts_toml(mirror)) if mirror else f"rm -f {_MIRROR}",
        write("/etc/sysctl.d/90-gpulab.conf", "net.ipv4.ip_forward = 1"),
        "sysctl --quiet --load /etc/sysctl.d/90-gpulab.conf",
        _service(
            "kubelet",
            "After=containerd.service\nConditionPathExists=/var/lib/kubelet/config.yaml",
            "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\n"
            f"ExecStart={BIN}/kubelet --config=/var/lib/kubelet/config.yaml"
            " --kubeconfig=/etc/kubernetes/kubelet.conf"
            " --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS\n"
            "Restart=always\nRestartSec=3",
        ),
        _service(
            "containerd",
            "After=network.target",
            f"Type=notify\nExecStartPre=-/sbin/modprobe overlay\nExecStart={BIN}/containerd\n"
            "Delegate=yes\nKillMode=process\nRestart=always\nTasksMax=infinity",
        ),
        "systemctl restart containerd kubelet",
    ]
    return [
        Step("packages", "install curl, iptables and conntrack", packages),
        Step("programs", "download containerd and Kubernetes", programs),
        Step("runtime", "start containerd", "\n".join(runtime), unit="containerd"),
    ]


def network(address: str, ranges: Mapping[str, str]) -> Step:
    """Pods reach other nodes through VXLAN. `ranges` maps each node's address to its pods'."""

    def gateway(node: str) -> object:
        return ip_network(ranges[node]).network_address

    # With a new one after each reboot, the peers' ARP entries would be wrong until they expired.
    mac = f"02:f4:{ip_address(address).packed.hex(':')}"
    vxlan = f"type vxlan id 244 dstport 4789 local {quote(address)}"
    lines = [
        "ip link delete gpulab 2> /dev/null || true",
        f"ip link add gpulab address {mac} mtu 1400 {vxlan}",
        f"ip address add {gateway(address)}/32 dev gpulab",
        "ip link set gpulab up",
        f"iptables -t nat -C {_MASQUERADE} 2> /dev/null || iptables -t nat -A {_MASQUERADE}",
    ]
    for peer in sorted(ranges.keys() - {address}):
        lines += [
            f"bridge fdb append 00:00:00:00:00:00 dev gpulab dst {quote(peer)}",
            f"ip route add {quote(ranges[peer])} via {gateway(peer)} dev gpulab onlink",
        ]
    ipam = {"type": "host-local", "subnet": ranges[address], "dataDir": "/run/gpulab-ipam"}
    plugins = [
        {"type": "ptp", "mtu": 1400, "ipam": ipam | {"routes": [{"dst": "0.0.0.0/0"}]}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    script = [
        write(f"{STATE}/network.sh", "\n".join(lines)),
        _service(
            "gpulab-network",
            "Wants=network-online.target\nAfter=network-online.target\nBefore=kubelet.service",
            f"Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -e {STATE}/network.sh",
        ),
        "systemctl restart gpulab-network",
        write(_CNI, json.dumps({"cniVersion": "0.4.0", "name": "gpulab", "plugins": plugins})),
    ]
    return Step("network", "set up the pod network", "\n".join(script), unit="gpulab-network")


#: A script that was cut off may still be at work on the host. This waits for it to end.
LOCK = f"exec 9> {STATE}/lock; flock 9"

#: Takes a host out of its cluster, and leaves it prepared.
RESET = f"[ ! -x {BIN}/kubeadm ] || {BIN}/kubeadm reset --force > /dev/null"

_SERVICES = ("kubelet", "containerd", "gpulab-network")
#: Debian's packages and the driver stay. The lab's mark goes last, so this can be run again.
REMOVE = "\n".join(
    [
        RESET,
        *(f"systemctl disable --now {name} 2> /dev/null || true" for name in _SERVICES),
        "ip link delete gpulab 2> /dev/null || true",
        f"iptables -t nat -D {_MASQUERADE} 2> /dev/null || true",
        "rm -f " + " ".join(f"{_UNITS}/{name}.service" for name in _SERVICES),
        f"rm -f {' '.join(downloads.PROGRAMS)} {_CONTAINERD} {_MIRROR} {_CNI}",
        "rm -f /etc/sysctl.d/90-gpulab.conf",
        "systemctl daemon-reload",
        "rm -rf --one-file-system /var/lib/kubelet /var/lib/containerd /var/lib/etcd",
        f"rm -rf /etc/kubernetes {STATE}",
    ]
)
