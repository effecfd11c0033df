"""The pyinfra operations of a lab on GPU nodes: some on each host, and the rest on `@local`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Concatenate, ParamSpec

from pyinfra.api import operation
from pyinfra.context import ctx_host, ctx_state
from pyinfra.facts.server import Command
from pyinfra.operations import apt

from gpulab.documents import dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true, matches
from gpulab.operations import Commands
from gpulab.provision.operation import Change, commands, lab_operation, unchanged
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError
from gpulab.support.waiting import wait_for
from gpulab.targets.gpu_nodes import downloads, driver, kubeadm, network, services
from gpulab.targets.gpu_nodes.facts import MARK
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.targets.gpu_nodes.kubeadm import ClusterHost

P = ParamSpec("P")

#: The package of each program that a node needs.
_PACKAGES = {
    "curl": "curl",
    "iptables": "iptables",
    "conntrack": "conntrack",
    "ip": "iproute2",
    "update-ca-certificates": "ca-certificates",
}


def host_operation(
    generator: Callable[Concatenate[Fleet, Host, P], Iterator[Change]],
) -> Callable[..., object]:
    """Turn a generator of one host's changes into a pyinfra operation for every host."""

    @operation()
    def run(fleet: Fleet, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        def changes(host: Host) -> Iterator[Change]:
            if not ctx_state.get().is_executing:
                if fleet.can_be_node(host):  # if not, the checks say why
                    yield from generator(fleet, host, *args, **kwargs)
                return
            if not fleet.is_checked:
                raise InputError(
                    "a lab's hosts must run each operation together; "
                    "run pyinfra without --serial or --no-wait"
                )
            for change in generator(fleet, host, *args, **kwargs):
                yield change
                fleet.changed(host)

        for host in fleet.listed:
            if host.name == ctx_host.get().name:
                yield from commands(partial(changes, host))

    return run


@lab_operation
def stored(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """`hosts.json` has each listed host, and keeps the others that it has."""
    wanted = fleet.wanted_state([*fleet.hosts, *fleet.unlisted()])
    if wanted == fleet.read_state():
        unchanged("every host is recorded")
    else:
        yield Change("Record the hosts", fleet.write_state, wanted)
    fleet.is_checked = ctx_state.get().is_executing


@host_operation
def programs(fleet: Fleet, host: Host) -> Iterator[Change]:
    """The host is marked as the lab's, and has containerd, the kubelet and kubeadm."""
    arch, paths = downloads.ARCHITECTURES[fleet.facts(host).machine or ""], fleet.paths
    yield from host.change("mark it as this lab's", services.put(MARK, fleet.mark()))
    yield from host.change("install curl, iptables and conntrack", _packages())
    with host.as_root("check its programs"):
        due = [each for each in downloads.of(fleet.spec, arch) if not downloads.is_installed(each)]
    if due:
        doing = f"download {', '.join(map(str, due))}"
        yield from host.change(doing, downloads.install(fleet.spec, paths, due))


def _packages() -> Commands:
    look = f"for each in {' '.join(_PACKAGES)}; do command -v $each > /dev/null || echo $each; done"
    if missing := ctx_host.get().get_fact(Command, f"PATH=$PATH:/usr/sbin:/sbin; {look}"):
        yield "DEBIAN_FRONTEND=noninteractive dpkg --configure -a"  # apt may have been cut off
        yield from apt.packages._inner([_PACKAGES[each] for each in missing.split()], update=True)


@host_operation
def runtime(fleet: Fleet, host: Host) -> Iterator[Change]:
    """The lab's containerd runs, and the kubelet is set up."""
    joined = fleet.is_joined(host)
    yield from services.forwarding(host)
    yield from services.containerd(fleet.spec, host, fleet.paths)
    yield from services.kubelet(host, fleet.paths, joined=joined)


@host_operation
def cut_off_upgrade(fleet: Fleet, host: Host, approve: Approve) -> Iterator[Change]:
    """A host whose driver upgrade was cut off is back in service, before another is taken out."""
    if fleet.upgrading() is host:
        yield from driver.upgraded(fleet, host, approve)


@host_operation
def host_driver(fleet: Fleet, host: Host, approve: Approve) -> Iterator[Change]:
    """Where the hosts have their own driver, this one has loaded the pinned one or a later one."""
    if fleet.upgrading() is not host and driver.is_due(fleet, host):
        yield from driver.upgraded(fleet, host, approve)


@host_operation
def control_plane(fleet: Fleet, host: Host) -> Iterator[Change]:
    """The first host runs the control plane."""
    if host is fleet.hosts[0] and not fleet.is_joined(host):
        doing = f"start Kubernetes {downloads.kubernetes_version(fleet.spec)}"
        yield from host.change(doing, kubeadm.init(fleet.spec, fleet.state(), fleet.node(host)))


@lab_operation
def kubeconfig(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """This machine has a kubeconfig with which the control plane answers."""
    node = fleet.node(fleet.hosts[0])
    if not spec.kubeconfig.exists() or connect(spec.kubeconfig).not_ready_reason():
        yield Change(f"Fetch the kubeconfig from {node.host.name}", _connect, spec, node)
    else:
        unchanged("the control plane answers")


def _connect(spec: LabSpec, node: ClusterHost) -> None:
    kubeadm.fetch_kubeconfig(spec, node)
    driver.await_api(spec)


@host_operation
def joined(fleet: Fleet, host: Host) -> Iterator[Change]:
    """Every other host is a node of that cluster."""
    if host is fleet.hosts[0]:
        return
    node = fleet.node(host)
    if not fleet.is_joined(host) or not connect(fleet.spec.kubeconfig).get(Ref(NODE, node.name)):
        yield Change(f"{host.name}: join as {node.name}", _join, fleet, node)


def _join(fleet: Fleet, node: ClusterHost) -> None:
    connect(fleet.spec.kubeconfig).delete(Ref(NODE, node.name))  # left by a join that was cut off
    kubeadm.join(fleet.spec, fleet.state(), node, fleet.node(fleet.hosts[0]))


@lab_operation
def pod_ranges(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Kubernetes has given each node a range of addresses for its pods."""
    kube, listed = connect(spec.kubeconfig), list(map(fleet.node, fleet.hosts))

    def lacking() -> str | None:
        ranges = _pod_ranges(kube)
        return next((f"{n.address} has none" for n in listed if n.address not in ranges), None)

    if lacking():
        doing = "Wait for each node's pod addresses"
        yield Change(doing, wait_for, "pod addresses", lacking, timeouts.CLUSTER)
    else:
        unchanged("every node has pod addresses")


def _pod_ranges(kube: Kube) -> dict[str, str]:
    """Each node's pod CIDR, by node address. Nodes that the inventory lacks may run pods too."""
    return {
        row["address"]: node["spec"]["podCIDR"]
        for node in kube.items(NODE)
        for row in dig(node, "status", "addresses", default=[])
        if row["type"] == "InternalIP" and dig(node, "spec", "podCIDR")
    }


@host_operation
def pod_network(fleet: Fleet, host: Host) -> Iterator[Change]:
    """The host's pods reach those of every other node."""
    address, ranges = fleet.node(host).address, _pod_ranges(connect(fleet.spec.kubeconfig))
    if address in ranges:
        yield from network.connected(host, fleet.state(), address, ranges)


@lab_operation
def open_nodes(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each node carries its block and rack, and is Ready for pods."""
    kube = connect(spec.kubeconfig)
    for node in map(fleet.node, fleet.hosts):
        found = kube.get(Ref(NODE, node.name))
        closed = found is None or driver.CORDONED in annotations_of(found)
        if closed or not (found and is_true(found, "Ready") and matches(found, node.host.labels)):
            yield Change(f"Label {node.name}, and wait until it is Ready", _make_ready, kube, node)
    unchanged("every node is Ready")


def _make_ready(kube: Kube, node: ClusterHost) -> None:
    kube.patch(Ref(NODE, node.name), {"metadata": {"labels": node.host.labels}})
    driver.await_ready(kube, node.name)
    driver.uncordon(kube, node.name)
