"""The pyinfra operations of a kind lab."""

import json
from collections.abc import Iterator, Sequence

from gpulab.components.base import Component
from gpulab.hardware.fake_node import FakeNode
from gpulab.hardware.shape import CONTROL_PLANE
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.objects import NODE, POD, Ref, name
from gpulab.provision.image_mirror import hosts_toml
from gpulab.provision.operation import Change, lab_operation, namespace_changes, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.paths import write_private
from gpulab.support.waiting import wait_for
from gpulab.targets.kind import engine, workers
from gpulab.targets.kind.cluster import Cluster, not_ready_reason, remake_reason

_TO_CONTROL_PLANE = {
    "scheduler.alpha.kubernetes.io/node-selector": f"{CONTROL_PLANE}=",
    "scheduler.alpha.kubernetes.io/defaultTolerations": json.dumps(
        [{"key": CONTROL_PLANE, "operator": "Exists"}]
    ),
}


@lab_operation
def mirror(spec: LabSpec) -> Iterator[Change]:
    """Nodes ask the lab's image mirror before any registry."""
    file, address = spec.folder / "registries" / "_default" / "hosts.toml", spec.image_mirror
    wanted = hosts_toml(str(address))
    if file.exists() and file.read_text() == wanted:
        unchanged(f"nodes pull through {address}")
    else:
        yield Change(f"Have nodes pull through {address}", write_private, file, wanted)


@lab_operation
def cluster(spec: LabSpec, *, may_replace: bool) -> Iterator[Change]:
    """A whole kind cluster of the lab's shape runs, with every node Ready.

    A stopped node is started. A cluster that is half made, short of a node, or of another shape or
    settings is made again, but only if `may_replace`: that loses what is in it.
    """
    kind = Cluster(spec)
    containers = kind.containers()
    if not (why := remake_reason(kind, len(containers))):
        if problem := not_ready_reason(spec, containers):
            yield Change(f"Repair kind cluster {kind.name}: {problem}", _repair, kind)
        else:
            unchanged(f"kind cluster {kind.name} is running")
        return
    if containers and not may_replace:
        raise LabError(f"kind cluster {kind.name} changed during this command; run it again")
    if not engine.has(kind.node_image):
        yield Change(f"Pull {kind.node_image}", engine.pull, kind.node_image, kind.node_image)
    size = f"{spec.shape.nodes + 1} nodes"
    yield Change(f"Make kind cluster {kind.name} of {size}, in a minute or so: {why}", _make, kind)


def _make(kind: Cluster) -> None:
    kind.create()
    _wait(kind)


def _repair(kind: Cluster) -> None:
    engine.start([node for node in kind.containers() if node.status != "running"])
    kind.write_kubeconfig()
    _wait(kind)


def _wait(kind: Cluster) -> None:
    containers = kind.containers()
    wait_for(kind.name, lambda: not_ready_reason(kind.spec, containers), timeouts.COMPONENT)


@lab_operation
def fake_gpus(spec: LabSpec) -> Iterator[Change]:
    """Each worker carries the shape's labels and taints, and its GPUs are allocatable."""
    kube = _connect(spec)
    if wrong := _outdated_workers(kube, spec):
        yield Change(
            f"Give labels and fake GPUs to {len(wrong)} of the workers", _give_gpus, kube, spec
        )
    else:
        unchanged(f"{spec.shape.nodes} workers offer {spec.shape.gpus} GPUs")


def _outdated_workers(kube: Kube, spec: LabSpec) -> dict[str, FakeNode]:
    found = {name(node): node for node in kube.items(NODE)}
    return {
        node.name: node
        for node in spec.shape.fake_nodes()
        if node.name not in found or not workers.is_up_to_date(found[node.name], node)
    }


def _give_gpus(kube: Kube, spec: LabSpec) -> None:
    pods = kube.items(POD, metadata_only=True)
    if plugins := [pod for pod in pods if "nvidia-device-plugin" in name(pod)]:
        raise LabError(f"{Ref.of(plugins[0])} would reset the nodes' fake GPUs; remove it first")
    for node in _outdated_workers(kube, spec).values():
        workers.write(kube, node)
    wait_for(
        "fake GPUs", lambda: min(_outdated_workers(kube, spec), default=None), timeouts.CLUSTER
    )


@lab_operation
def images(spec: LabSpec, wanted: Sequence[str], role: str) -> Iterator[Change]:
    """These images are on every node of a role. Docker pulls each once, and keeps it."""
    kind = Cluster(spec)
    nodes = [node for node in kind.containers() if node.labels["io.x-k8s.kind.role"] == role]
    _connect(spec)
    for image in wanted:
        if "@" in image:  # an image cannot be copied with its digest, so nodes pull these
            continue
        if not engine.has(image):
            source = engine.mirrored(image, spec.image_mirror)
            yield Change(f"Pull {source}", engine.pull, source, image)
        if lacking := engine.nodes_without(image, nodes):
            description = f"Load {image} into {len(lacking)} of the nodes"
            yield Change(description, engine.load, image, lacking)


@lab_operation
def on_control_plane(spec: LabSpec, component: Component) -> Iterator[Change]:
    """Pods in the component's namespace run on the control plane. Workers all stay alike."""
    kube, description = _connect(spec), f"Run {component.name} on the control plane"
    yield from namespace_changes(kube, component.namespace, {}, _TO_CONTROL_PLANE, description)


def _connect(spec: LabSpec) -> Kube:
    """Connect to the cluster. In a dry run, a cluster yet to be repaired is unreachable."""
    if any(node.status != "running" for node in Cluster(spec).containers()):
        raise Unreachable("a node is stopped")
    return connect(spec.kubeconfig)
