"""The pyinfra operations of a lab on GPU nodes. They run on `@local`, and drive hosts in turn."""

from collections.abc import Callable, Iterator
from functools import partial

from gpulab import timeouts
from gpulab.documents import dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true, matches, name
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets.gpu_nodes import driver, kubeadm, nodes, steps
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import STATE
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.targets.gpu_nodes.kubeadm import ClusterHost
from gpulab.versions import at_least
from gpulab.waiting import wait_for


def _on(fleet: Fleet, host: Host, what: str, work: Callable[..., object], *args: object) -> Change:
    def change() -> None:
        try:
            work(*args)
        finally:
            fleet.changed(host)

    return Change(f"{host.name}: {what}", change)


def _step(fleet: Fleet, host: Host, step: steps.Step) -> Iterator[Change]:
    if not step.is_done(fleet.facts(host)):
        yield _on(fleet, host, step.doing, host.run, step.doing, step.stamped())


@lab_operation
def stored(spec: LabSpec, fleet: Fleet, listed: list[Host]) -> Iterator[Change]:
    """`hosts.json` has each listed host, and keeps the others that it has."""
    hosts = [*listed, *fleet.unlisted()]
    if fleet.is_stored(hosts):
        unchanged("every host is recorded")
    else:
        yield Change("Record the hosts", fleet.store, hosts)


@lab_operation
def prepared(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each host is marked as the lab's, and has containerd, the kubelet and kubeadm."""

    def mark(host: Host) -> None:
        host.run("mark it", steps.write(f"{STATE}/lab", fleet.mark()))

    for host in fleet.hosts:
        if not fleet.is_ours(host):
            yield _on(fleet, host, "mark it as this lab's", mark, host)
        for step in steps.prepare(spec, fleet.facts(host).machine or ""):
            yield from _step(fleet, host, step)
    unchanged("every host is prepared")


@lab_operation
def host_drivers(spec: LabSpec, fleet: Fleet, approve: Approve) -> Iterator[Change]:
    """Each host has loaded the pinned driver, or a later one. One is out of service at a time."""
    wanted, cut_off = spec.pin("driver"), fleet.upgrading()
    old = [host for host in fleet.hosts if not at_least(fleet.facts(host).driver, wanted)]
    due = [cut_off, *(host for host in old if host is not cut_off)] if cut_off else old
    for host in due:
        if host in old:
            loaded = fleet.facts(host).driver or "none"
            what = f"upgrade its driver from {loaded} to {wanted}, and reboot it"
            yield _on(fleet, host, what, driver.upgrade, fleet, host, approve)
        # The GPU Operator's own readiness covers the last, once any fault in it is repaired.
        back = partial(driver.return_to_service, await_gpus=host is not due[-1])
        yield _on(fleet, host, "return it to service", back, fleet, host)
    unchanged(f"every host has driver {wanted} or later")


@lab_operation
def cluster(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """The first host runs the control plane, and this machine has its kubeconfig."""
    host = fleet.hosts[0]
    node, joined = fleet.node(host), fleet.is_joined(host)
    if not joined:
        what = f"start Kubernetes {kubernetes_version(spec)}"
        yield _on(fleet, host, what, kubeadm.init, spec, node)
    else:
        yield from _kubelet(fleet, host)
    if not joined or not spec.kubeconfig.exists() or connect(spec.kubeconfig).not_ready_reason():
        yield Change(f"Fetch the kubeconfig from {host.name}", _connect, spec, node)
    else:
        unchanged("the control plane answers")


def _kubelet(fleet: Fleet, host: Host) -> Iterator[Change]:
    if "kubelet" not in fleet.facts(host).active:
        yield _on(fleet, host, "start its kubelet", host.run, "start it", "systemctl start kubelet")


def _connect(spec: LabSpec, node: ClusterHost) -> None:
    kubeadm.fetch_kubeconfig(spec, node)
    nodes.await_api(spec)


@lab_operation
def joined(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Every other host is a node of that cluster."""
    first, *others = map(fleet.node, fleet.hosts)
    present = {name(found) for found in connect(spec.kubeconfig).items(NODE, metadata_only=True)}
    for node in others:
        if node.name not in present or not fleet.is_joined(node.host):
            yield _on(fleet, node.host, f"join as {node.name}", _join, spec, node, first)
        else:
            yield from _kubelet(fleet, node.host)
    unchanged("every host has joined")


def _join(spec: LabSpec, node: ClusterHost, first: ClusterHost) -> None:
    connect(spec.kubeconfig).delete(Ref(NODE, node.name))  # what a join that was cut off left
    kubeadm.join(spec, node, first)


@lab_operation
def open_nodes(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each node is on the pod network, carries its block and rack, and is Ready for pods."""
    kube, listed = connect(spec.kubeconfig), list(map(fleet.node, fleet.hosts))
    if _lacks_range(kube, listed):
        yield Change("Wait for each node's pod addresses", _await_ranges, kube, listed)
    ranges = _pod_ranges(kube)
    for node in listed:
        if node.address in ranges:
            yield from _step(fleet, node.host, steps.network(node.address, ranges))
    for node in listed:
        found = kube.get(Ref(NODE, node.name))
        closed = found is None or nodes.CORDONED in annotations_of(found)
        if closed or not (found and is_true(found, "Ready") and matches(found, node.host.labels)):
            yield Change(f"Label {node.name}, and wait until it is Ready", _make_ready, kube, node)
    unchanged("every node is Ready")


def _pod_ranges(kube: Kube) -> dict[str, str]:
    """By each node's address. One that the inventory does not list may still run pods."""
    return {
        row["address"]: node["spec"]["podCIDR"]
        for node in kube.items(NODE)
        for row in dig(node, "status", "addresses", default=[])
        if row["type"] == "InternalIP" and dig(node, "spec", "podCIDR")
    }


def _lacks_range(kube: Kube, listed: list[ClusterHost]) -> str | None:
    ranges = _pod_ranges(kube)
    return next((f"{node.address} has none" for node in listed if node.address not in ranges), None)


def _await_ranges(kube: Kube, listed: list[ClusterHost]) -> None:
    wait_for("pod addresses", partial(_lacks_range, kube, listed), timeouts.CLUSTER)


def _make_ready(kube: Kube, node: ClusterHost) -> None:
    kube.patch(Ref(NODE, node.name), {"metadata": {"labels": node.host.labels}})
    nodes.await_ready(kube, node.name)
    nodes.uncordon(kube, node.name)
