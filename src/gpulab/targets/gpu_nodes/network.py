"""The pod network: each node has a range, and reaches the others' through VXLAN."""

import json
from collections.abc import Iterator, Mapping
from ipaddress import ip_address, ip_network
from shlex import quote

from gpulab.provision.operation import Change
from gpulab.spec.hosts import PATHS, STATE, HostPaths, HostsState
from gpulab.targets.gpu_nodes import services
from gpulab.targets.gpu_nodes.hosts import Host

SERVICE = "gpulab-network"
_SCRIPT = f"{STATE}/network.sh"
_DELETE_DEVICE = "ip link delete gpulab 2> /dev/null || true"


def cni_file(paths: HostPaths) -> str:
    return f"{paths.cni_config}/10-gpulab.conflist"


def _rules(pods: str) -> list[tuple[str, str]]:
    """iptables rules, each after its table."""
    answers = "-m conntrack --ctstate RELATED,ESTABLISHED,DNAT"
    return [
        ("nat", f"POSTROUTING -s {pods} ! -d {pods} -j MASQUERADE"),
        # Docker has a host drop whatever else it would forward.
        ("filter", f"FORWARD -s {pods} -j ACCEPT"),
        ("filter", f"FORWARD -d {pods} {answers} -j ACCEPT"),
    ]


def connected(
    host: Host, state: HostsState, address: str, ranges: Mapping[str, str]
) -> Iterator[Change]:
    """The changes that connect a host's pods, through a service that runs at each boot.

    `ranges` maps each node's address to its pod CIDR.
    """
    about = ["Wants=network-online.target", "After=network-online.target", "Before=kubelet.service"]
    service = ["Type=oneshot", "RemainAfterExit=yes", f"ExecStart=/bin/sh -e {_SCRIPT}"]
    texts = {
        _SCRIPT: _script(state.pod_network, address, ranges),
        services.unit_file(SERVICE): services.unit(about, service),
    }
    changes = list(services.written(host, texts))
    yield from changes
    yield from services.running(host, SERVICE, [_SCRIPT], outdated=bool(changes))
    ipam = {"type": "host-local", "subnet": ranges[address], "dataDir": "/run/gpulab-ipam"}
    plugins = [
        {"type": "ptp", "mtu": 1400, "ipam": ipam | {"routes": [{"dst": "0.0.0.0/0"}]}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    config = json.dumps({"cniVersion": "0.4.0", "name": "gpulab", "plugins": plugins})
    yield from services.written(host, {cni_file(PATHS[state.paths]): config})


def _script(pods: str, address: str, ranges: Mapping[str, str]) -> str:
    def gateway(node: str) -> object:
        return ip_network(ranges[node]).network_address

    # With a new one after each reboot, the peers' ARP entries would be wrong until they expired.
    mac = f"02:f4:{ip_address(address).packed.hex(':')}"
    vxlan = f"type vxlan id 244 dstport 4789 local {quote(address)}"
    lines = [
        _DELETE_DEVICE,
        f"ip link add gpulab address {mac} mtu 1400 {vxlan}",
        f"ip address add {gateway(address)}/32 dev gpulab",
        "ip link set gpulab up",
    ]
    for table, rule in _rules(pods):
        iptables = f"iptables -w -t {table}"
        lines.append(f"{iptables} -C {rule} 2> /dev/null || {iptables} -A {rule}")
    for peer in sorted(ranges.keys() - {address}):
        lines += [
            f"bridge fdb append 00:00:00:00:00:00 dev gpulab dst {quote(peer)}",
            f"ip route add {quote(ranges[peer])} via {gateway(peer)} dev gpulab onlink",
        ]
    return "\n".join(lines)


def undo(pods: str) -> Iterator[str]:
    yield _DELETE_DEVICE
    for table, rule in _rules(pods):
        yield f"iptables -w -t {table} -D {rule} 2> /dev/null || true"
