"""The pyinfra operations of a lab on GPU nodes. They run on `@local`, and drive hosts in turn."""

from collections.abc import Callable, Iterator

from gpulab import timeouts
from gpulab.documents import dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true, matches, name
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets.gpu_nodes import driver, kubeadm, steps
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
def prepared(spec: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each host is marked as the lab's, and has containerd, the kubelet and kubeadm."""

    def mark(host: Host) -> None:
        host.run("mark it", steps.write(f"{STATE}/lab", fleet.ensure_state().mark))

    for host in fleet.hosts:
        if not fleet.is_ours(host):
            yield _on(fleet, host, "mark it as this lab's", mark, host)
        for step in steps.prepare(spec, fleet.facts(host).machine or ""):
            yield from _step(fleet, host, step)
    unchanged("every host is prepared")


@lab_operation
def host_drivers(spec: LabSpec, fleet: Fleet, approve: Approve) -> Iterator[Change]:
    """Each host has loaded the pinned driver, or a later one. One is out of service at a time."""
    wanted = spec.pin("driver")
    for host in fleet.hosts:
        if not at_least(loaded := fleet.facts(host).driver, wanted):
            what = f"upgrade its driver from {loaded or 'none'} to {wanted}, and reboot it"
            yield _on(fleet, host, what, _upgrade, spec, fleet, host, approve)
    unchanged(f"every host has driver {wanted} or later")


def _upgrade(spec: LabSpec, fleet: Fleet, host: Host, approve: Approve) -> None:
    node, in_cluster = fleet.node(host), fleet.is_joined(host) and spec.kubeconfig.exists()
    driver.upgrade(spec, node, approve, in_cluster=in_cluster)
    if in_cluster:
        _await_api(spec)
        _make_ready(connect(spec.kubeconfig), node)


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
    _await_api(spec)


def _await_api(spec: LabSpec) -> None:
    wait_for("the API server", connect(spec.kubeconfig).not_ready_reason, timeouts.CLUSTER)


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
    kube, nodes = connect(spec.kubeconfig), list(map(fleet.node, fleet.hosts))
    if None in _pod_ranges(kube, nodes).values():
        yield Change("Wait for each node's pod addresses", _await_ranges, kube, nodes)
    ranges = {address: given for address, given in _pod_ranges(kube, nodes).items() if given}
    for node in nodes:
        if node.address in ranges:
            yield from _step(fleet, node.host, steps.network(node.address, ranges))
    for node in nodes:
        found = kube.get(Ref(NODE, node.name))
        closed = found is None or driver.CORDONED in annotations_of(found)
        if closed or not (found and is_true(found, "Ready") and matches(found, node.host.labels)):
            yield Change(f"Label {node.name}, and wait until it is Ready", _make_ready, kube, node)
    unchanged("every node is Ready")


def _pod_ranges(kube: Kube, nodes: list[ClusterHost]) -> dict[str, str | None]:
    given = {name(found): dig(found, "spec", "podCIDR") for found in kube.items(NODE)}
    return {node.address: given.get(node.name) for node in nodes}


def _await_ranges(kube: Kube, nodes: list[ClusterHost]) -> None:
    def lacking() -> str | None:
        ranges = _pod_ranges(kube, nodes)
        return next((f"{address} has none" for address in ranges if not ranges[address]), None)

    wait_for("pod addresses", lacking, timeouts.CLUSTER)


def _make_ready(kube: Kube, node: ClusterHost) -> None:
    ref = Ref(NODE, node.name)
    found = kube.patch(ref, {"metadata": {"labels": node.host.labels}})

    def unready() -> str | None:
        return None if is_true(kube.get(ref) or {}, "Ready") else "it is not Ready"

    wait_for(node.name, unready, timeouts.COMPONENT)
    if driver.CORDONED in annotations_of(found):
        opened = {"metadata": {"annotations": {driver.CORDONED: None}}}
        kube.patch(ref, opened | {"spec": {"unschedulable": None}})
