"""The pyinfra operations of a kind lab."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from gpulab.components.component import Component
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.kube.objects import NAMESPACE, NODE, POD, Ref, annotations_of, matches, name, new
from gpulab.model import timeouts
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import InputError, LabError
from gpulab.model.paths import write_private
from gpulab.model.shape import CONTROL_PLANE, GPU
from gpulab.model.spec import LabSpec
from gpulab.model.waiting import wait_for
from gpulab.observe import gpus
from gpulab.provision.mirror import hosts_toml
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.targets.kind import engine, health
from gpulab.targets.kind.cluster import Cluster

_TO_CONTROL_PLANE = {
    "scheduler.alpha.kubernetes.io/node-selector": f"{CONTROL_PLANE}=",
    "scheduler.alpha.kubernetes.io/defaultTolerations": json.dumps(
        [{"key": CONTROL_PLANE, "operator": "Exists"}]
    ),
}


@lab_operation
def mirror(lab: LabSpec) -> Iterator[Change]:
    """Nodes ask the lab's image mirror before any registry."""
    file, address = lab.folder / "registries" / "_default" / "hosts.toml", Cluster(lab).mirror
    wanted = hosts_toml(str(address))
    if file.exists() and file.read_text() == wanted:
        unchanged(f"nodes pull through {address}")
    else:
        yield Change(f"Have nodes pull through {address}", write_private, file, wanted)


@lab_operation
def cluster(lab: LabSpec) -> Iterator[Change]:
    """A whole kind cluster of the lab's shape runs, with every node Ready.

    A stopped node is started. A cluster that is half made or short of a node is made again, and
    so is one whose shape or settings changed, but only by `up`: that loses what is in it.
    """
    kind = Cluster(lab)
    containers, made_from = kind.containers(), kind.made_from()
    if not containers:
        why = "there is none"
    elif made_from is None or len(containers) != len(made_from["nodes"]):
        why = "the last one is not whole"
    elif made_from == kind.config():
        if problem := health.obstacle(lab, containers):
            yield Change(f"Mend kind cluster {kind.name}: {problem}", _mend, kind)
        else:
            unchanged(f"kind cluster {kind.name} is running")
        return
    elif lab.remember is None or (len(containers) != lab.shape.nodes + 1 and not lab.choices.shape):
        raise InputError(
            f"lab '{lab.name}' was made with another shape ({len(containers) - 1} workers) or "
            "other settings. Repeat those options, pick another --name, or empty it and make it "
            f"anew with `gpulab up --shape {lab.shape.name}`"
        )
    else:
        why = "its shape or settings changed"
    if not engine.has(kind.node_image):
        yield Change(f"Pull {kind.node_image}", engine.pull, kind.node_image, kind.node_image)
    size = f"{lab.shape.nodes + 1} nodes"
    yield Change(f"Make kind cluster {kind.name} of {size}, in a minute or so: {why}", _make, kind)


def _make(kind: Cluster) -> None:
    kind.create()
    _wait(kind)


def _mend(kind: Cluster) -> None:
    engine.start([each for each in kind.containers() if each.status != "running"])
    kind.write_kubeconfig()
    _wait(kind)


def _wait(kind: Cluster) -> None:
    containers = kind.containers()
    wait_for(kind.name, lambda: health.obstacle(kind.lab, containers), timeouts.COMPONENT)


@lab_operation
def fake_gpus(lab: LabSpec) -> Iterator[Change]:
    """Each worker carries the shape's labels, and its GPUs are allocatable."""
    kube = _reach(lab)
    if wrong := _lacking_gpus(kube, lab):
        description = f"Give {lab.shape.gpus_per_node} fake GPUs to each of {len(wrong)} workers"
        yield Change(description, _give_gpus, kube, lab)
    else:
        unchanged(f"{lab.shape.nodes} workers offer {lab.shape.gpus} GPUs")


def _lacking_gpus(kube: Kube, lab: LabSpec) -> dict[str, dict[str, str]]:
    found: dict[str, Obj] = {name(node): node for node in kube.items(NODE)}
    count = lab.shape.gpus_per_node
    return {
        key: labels
        for key, labels in lab.shape.workers().items()
        if key not in found
        or not matches(found[key], labels)
        or dig(found[key], "status", "capacity", GPU) != str(count)
        or gpus.allocatable(found[key]) != count
    }


def _give_gpus(kube: Kube, lab: LabSpec) -> None:
    for pod in kube.items(POD, metadata_only=True):
        if "nvidia-device-plugin" in name(pod):
            raise LabError(f"{Ref.of(pod)} would take fake GPUs away again; remove it first")
    # The kubelet would copy capacity to allocatable by itself, but up to ten seconds later.
    offer = {field: {GPU: str(lab.shape.gpus_per_node)} for field in ("capacity", "allocatable")}
    for node, labels in _lacking_gpus(kube, lab).items():
        kube.patch(Ref(NODE, node), {"metadata": {"labels": labels}})
        kube.patch(Ref(NODE, node), {"status": offer}, "status")
    wait_for("fake GPUs", lambda: min(_lacking_gpus(kube, lab), default=None), timeouts.CLUSTER)


@lab_operation
def images(lab: LabSpec, wanted: Sequence[str], role: str) -> Iterator[Change]:
    """These images are on every node of a role. Docker pulls each once, and keeps it."""
    kind = Cluster(lab)
    nodes = [node for node in kind.containers() if node.labels["io.x-k8s.kind.role"] == role]
    _reach(lab)
    for image in wanted:
        if "@" in image:  # an image cannot be copied with its digest, so nodes pull these
            continue
        if not engine.has(image):
            source = engine.mirrored(image, kind.mirror)
            yield Change(f"Pull {source}", engine.pull, source, image)
        if lacking := engine.lacking(image, nodes):
            yield Change(
                f"Load {image} into {len(lacking)} of the nodes", engine.load, image, lacking
            )


@lab_operation
def on_control_plane(lab: LabSpec, component: Component) -> Iterator[Change]:
    """Pods in the component's namespace run on the control plane. Workers all stay alike."""
    kube = _reach(lab)
    namespace = new(Ref(NAMESPACE, component.namespace))
    namespace["metadata"]["annotations"] = _TO_CONTROL_PLANE
    found = kube.get(Ref.of(namespace))
    if found and _TO_CONTROL_PLANE.items() <= annotations_of(found).items():
        unchanged(f"{component.name} runs on the control plane")
    else:
        yield Change(f"Run {component.name} on the control plane", kube.apply, namespace)


def _reach(lab: LabSpec) -> Kube:
    """The cluster. In a plan, one that is yet to be made or mended counts as unreachable."""
    if any(node.status != "running" for node in Cluster(lab).containers()):
        raise Unreachable("a node is stopped")
    return connect(lab.kubeconfig)
