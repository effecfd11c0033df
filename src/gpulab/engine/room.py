"""Whether a lab has room for a scenario. Without its GPUs, every wait would look deserved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from gpulab.engine.definition import Needs
from gpulab.engine.scaling import divisor
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, labels, name, namespace, owners
from gpulab.model.documents import Obj
from gpulab.model.errors import LabError, Unsuited
from gpulab.model.shape import FAKE_GPUS, Shape
from gpulab.model.spec import LabSpec
from gpulab.observe import gpus
from gpulab.observe.snapshot import Snapshot
from gpulab.targets.target import FAKE_NODES, RESHAPE, Target


def fit(target: Target, needs: Needs, wanted: Shape | None) -> tuple[Shape, int]:
    """The shape to run a scenario in, and what to divide its GPU quantities by."""
    lab = target.lab
    if FAKE_NODES not in target.features:
        nodes = [node for node in connect(lab.kubeconfig).items(NODE) if gpus.allocatable(node)]
        if wanted and not _is_shaped(nodes, wanted, target.levels):
            raise Unsuited(f"it needs shape {wanted.name} ({wanted}), which this cluster is not")
        return lab.shape, divisor(needs, list(map(gpus.allocatable, nodes)), "this cluster")
    shape = wanted or lab.shape
    if shape != lab.shape and not (RESHAPE in target.features and lab.shape.name == "default"):
        raise Unsuited(f"it needs shape {shape.name} ({shape}), and this lab is {lab.shape}")
    return shape, divisor(needs, [shape.gpus_per_node] * shape.nodes, f"shape {shape.name}")


def offered(lab: LabSpec) -> list[int]:
    """The GPUs of each node."""
    return list(map(gpus.allocatable, connect(lab.kubeconfig).items(NODE)))


def _is_shaped(nodes: list[Obj], shape: Shape, levels: Mapping[str, str]) -> bool:
    places = [(labels(n).get(levels["block"]), labels(n).get(levels["rack"])) for n in nodes]
    racks = Counter(places)
    blocks = Counter(block for block, _ in racks)
    return (
        len(blocks) == shape.blocks
        and set(blocks.values()) == {shape.racks_per_block}
        and set(racks.values()) == {shape.nodes_per_rack}
        and set(map(gpus.allocatable, nodes)) == {shape.gpus_per_node}
    )


def check_nodes(cluster: Snapshot, shape: Shape) -> None:
    """Every fake node is open to pods and offers its GPUs."""
    nodes = [node for node in cluster.all(NODE) if FAKE_GPUS in labels(node)]
    for node in nodes:
        if closed := gpus.why_closed(node):
            mend = f"kubectl uncordon {name(node)}" if "cordoned" in closed else "gpulab up"
            raise LabError(
                f"node {name(node)} {closed}, so its GPUs are not on offer; run `{mend}`"
            )
        for taint in node["spec"].get("taints", []):
            if taint["effect"] != "PreferNoSchedule":
                mend = f"kubectl taint node {name(node)} {taint['key']}-"
                raise LabError(f"node {name(node)} has the taint {taint['key']}; run `{mend}`")
    if (offered := sum(map(gpus.allocatable, nodes))) != shape.gpus:
        raise LabError(f"the nodes offer {offered} GPUs, not {shape.gpus}; run `gpulab up`")


def check_free(cluster: Snapshot, needed: int, kept: Mapping[str, str]) -> None:
    """`needed` GPUs are free. `kept` maps the namespace of each kept run to its scenario."""
    open_nodes = [node for node in cluster.all(NODE) if not gpus.why_closed(node)]
    held = cluster.derive(gpus.holders)
    pods = [pod for node in open_nodes for pod in held.get(name(node), [])]
    free = sum(map(gpus.allocatable, open_nodes)) - sum(map(gpus.requested, pods))
    if free >= needed:
        return
    holders: dict[str, int] = {}
    for pod in pods:
        space = namespace(pod) or ""
        if space in kept:
            who = f"the kept run of {kept[space]}; free them with `gpulab clean {kept[space]}`"
        else:
            owner = next(iter(owners(pod)), {"kind": "Pod", "name": name(pod)})
            who = f"{owner['kind']} {space}/{owner['name']}; `gpulab clean` leaves it, so delete it"
        holders[who] = holders.get(who, 0) + gpus.requested(pod)
    lines = [f"  {count} GPUs are held by {who}" for who, count in list(holders.items())[:8]]
    raise LabError("\n".join([f"this needs {needed} free GPUs, and the lab has {free}", *lines]))
