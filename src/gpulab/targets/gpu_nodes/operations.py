"""The pyinfra operations of a lab on GPU nodes. They run on `@local`, and drive hosts in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, Ref, annotations_of, is_true, matches, name
from gpulab.model import timeouts
from gpulab.model.documents import dig
from gpulab.model.spec import LabSpec
from gpulab.model.versions import at_least
from gpulab.model.waiting import wait_for
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.targets.gpu_nodes import driver, kubeadm, steps
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import STATE
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host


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
def prepared(lab: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each host is marked as the lab's, and has containerd, the kubelet and kubeadm."""

    def claim(host: Host) -> None:
        host.run("mark it", steps.write(f"{STATE}/lab", fleet.claimed().mark))

    for host in fleet.hosts:
        if not fleet.is_ours(host):
            yield _on(fleet, host, "mark it as this lab's", claim, host)
        for step in steps.prepare(lab, fleet.facts(host).machine or ""):
            yield from _step(fleet, host, step)
    unchanged("every host is prepared")


@lab_operation
def host_drivers(lab: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each host has loaded the pinned driver, or a later one. One is out of service at a time."""
    wanted = lab.pin("driver")
    for host in fleet.hosts:
        if not at_least(loaded := fleet.facts(host).driver, wanted):
            what = f"upgrade its driver from {loaded or 'none'} to {wanted}, and reboot it"
            yield _on(fleet, host, what, _upgrade, lab, fleet, host)
    unchanged(f"every host has driver {wanted} or later")


def _upgrade(lab: LabSpec, fleet: Fleet, host: Host) -> None:
    node, in_cluster = fleet.node(host), fleet.is_joined(host) and lab.kubeconfig.exists()
    driver.upgrade(lab, node, in_cluster)
    if in_cluster:
        _await_api(lab)
        _open(connect(lab.kubeconfig), node)


@lab_operation
def cluster(lab: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """The first host runs the control plane, and this machine has its kubeconfig."""
    host = fleet.hosts[0]
    node, joined = fleet.node(host), fleet.is_joined(host)
    if not joined:
        yield _on(
            fleet, host, f"start Kubernetes {kubernetes_version(lab)}", kubeadm.init, lab, node
        )
    else:
        yield from _kubelet(fleet, host)
    if not joined or not lab.kubeconfig.exists() or connect(lab.kubeconfig).obstacle():
        yield Change(f"Fetch the kubeconfig from {host.name}", _connect, lab, node)
    else:
        unchanged("the control plane answers")


def _kubelet(fleet: Fleet, host: Host) -> Iterator[Change]:
    if "kubelet" not in fleet.facts(host).active:
        yield _on(fleet, host, "start its kubelet", host.run, "start it", "systemctl start kubelet")


def _connect(lab: LabSpec, node: kubeadm.Node) -> None:
    kubeadm.fetch_kubeconfig(lab, node)
    _await_api(lab)


def _await_api(lab: LabSpec) -> None:
    wait_for("the API server", connect(lab.kubeconfig).obstacle, timeouts.CLUSTER)


@lab_operation
def joined(lab: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Every other host is a node of that cluster."""
    first, *others = map(fleet.node, fleet.hosts)
    present = {name(each) for each in connect(lab.kubeconfig).items(NODE, metadata_only=True)}
    for node in others:
        if node.name not in present or not fleet.is_joined(node.host):
            yield _on(fleet, node.host, f"join as {node.name}", _join, lab, node, first)
        else:
            yield from _kubelet(fleet, node.host)
    unchanged("every host has joined")


def _join(lab: LabSpec, node: kubeadm.Node, first: kubeadm.Node) -> None:
    connect(lab.kubeconfig).delete(Ref(NODE, node.name))  # what a join that was cut off left
    kubeadm.join(lab, node, first)


@lab_operation
def open_nodes(lab: LabSpec, fleet: Fleet) -> Iterator[Change]:
    """Each node is on the pod network, carries its block and rack, and is Ready for pods."""
    kube, nodes = connect(lab.kubeconfig), list(map(fleet.node, fleet.hosts))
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
            yield Change(f"Label {node.name}, and wait until it is Ready", _open, kube, node)
    unchanged("every node is Ready")


def _pod_ranges(kube: Kube, nodes: list[kubeadm.Node]) -> dict[str, str | None]:
    given = {name(each): dig(each, "spec", "podCIDR") for each in kube.items(NODE)}
    return {node.address: given.get(node.name) for node in nodes}


def _await_ranges(kube: Kube, nodes: list[kubeadm.Node]) -> None:
    def lacking() -> str | None:
        return next(
            (f"{at} has none" for at, got in _pod_ranges(kube, nodes).items() if not got), None
        )

    wait_for("pod addresses", lacking, timeouts.CLUSTER)


def _open(kube: Kube, node: kubeadm.Node) -> None:
    ref = Ref(NODE, node.name)
    found = kube.patch(ref, {"metadata": {"labels": node.host.labels}})

    def unready() -> str | None:
        return None if is_true(kube.get(ref) or {}, "Ready") else "it is not Ready"

    wait_for(node.name, unready, timeouts.COMPONENT)
    if driver.CORDONED in annotations_of(found):
        opened = {"metadata": {"annotations": {driver.CORDONED: None}}}
        kube.patch(ref, opened | {"spec": {"unschedulable": None}})
