"""Checking for free GPUs before a run, or `pending` would pass for the wrong reason."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.hardware.fake_node import FakeNode, Taint, taints_of
from gpulab.hardware.labels import FAKE_GPUS, POOL, PRODUCT
from gpulab.hardware.shape import AnyShape, Shape
from gpulab.kube.client import connect
from gpulab.kube.objects import NODE, labels, name, namespace, owners
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.usage import NodeUse
from gpulab.runner import tolerations
from gpulab.runner.needs import Needs, divisor
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import LabError, NotApplicable
from gpulab.targets.target import CONTAINERS, FAKE_NODES, RESHAPE, Target


def shape_for(target: Target, needs: Needs, wanted: AnyShape | None) -> tuple[AnyShape, int]:
    """The shape to run a scenario in, and what to divide its GPU quantities by."""
    spec = target.spec
    if FAKE_NODES not in target.features:
        nodes = connect(spec.kubeconfig).items(NODE)
        if wanted and not _matches_shape(nodes, wanted, target.levels):
            needed = f"shape {wanted.name} ({wanted})"
            raise NotApplicable(f"it needs {needed}, which this cluster does not have")
        return spec.shape, divisor(needs, list(map(gpus.allocatable, nodes)), "this cluster")
    shape = wanted or spec.shape
    is_default = isinstance(spec.shape, Shape) and spec.shape.name == "default"
    if shape != spec.shape and not (RESHAPE in target.features and is_default):
        raise NotApplicable(f"it needs shape {shape.name} ({shape}), and this lab is {spec.shape}")
    sizes = [node.gpus for node in _usable_nodes(replace(spec, shape=shape), needs)]
    where = f"shape {shape.name}"
    if apart := shape.gpus - sum(sizes):
        closed = f"{apart} GPUs on nodes that are tainted, cordoned or not Ready"
        # A scheduler counts those GPUs in the shares that it works out.
        if needs.fills or (needs.gpus is None and not any(sizes)):
            raise NotApplicable(f"it needs all of a lab's GPUs, and {where} has {closed}")
        where += f", apart from {closed},"
    return shape, divisor(needs, sizes, where)


def _usable_nodes(spec: LabSpec, needs: Needs) -> list[FakeNode]:
    """The nodes that a scenario can use. Tainted ones count only if it names its shape."""
    return [
        node
        for node in spec.shape.fake_nodes()
        if node.is_open and (needs.shape or not any(_is_untolerated(t, spec) for t in node.taints))
    ]


def _is_untolerated(taint: Taint, spec: LabSpec) -> bool:
    return bool(tolerations.untolerated({"spec": {"taints": [taint.manifest()]}}, spec))


def offered(spec: LabSpec) -> list[int]:
    """The number of allocatable GPUs on each node."""
    return list(map(gpus.allocatable, connect(spec.kubeconfig).items(NODE)))


def _matches_shape(nodes: list[Obj], shape: AnyShape, levels: Mapping[str, str]) -> bool:
    if not isinstance(shape, Shape):
        pooled = [
            FakeNode.of(node) for node in nodes if POOL in labels(node) or gpus.allocatable(node)
        ]
        return _pools(pooled) == _pools(shape.fake_nodes())
    nodes = [node for node in nodes if gpus.allocatable(node)]
    places = [(labels(n).get(levels["block"]), labels(n).get(levels["rack"])) for n in nodes]
    racks = Counter(places)
    blocks = Counter(block for block, _ in racks)
    return (
        len(blocks) == shape.blocks
        and set(blocks.values()) == {shape.racks_per_block}
        and set(racks.values()) == {shape.nodes_per_rack}
        and set(map(gpus.allocatable, nodes)) == {shape.gpus_per_node}
    )


def _pools(nodes: list[FakeNode]) -> Counter[tuple[object, ...]]:
    return Counter(
        (node.labels.get(POOL), node.labels.get(PRODUCT), node.gpus, frozenset(node.taints))
        for node in nodes
    )


def check_lab(
    cluster: Snapshot, spec: LabSpec, needs: Needs, by: int, kept: Mapping[str, str]
) -> None:
    """Check that the fake nodes match their shape, and have enough free GPUs for the run."""
    check_nodes(cluster, spec)
    usable = _usable_nodes(spec, needs)
    needed = sum(node.gpus for node in usable) if needs.gpus is None else needs.gpus // by
    others = {node.name for node in spec.shape.fake_nodes()} - {node.name for node in usable}
    check_free(cluster, needed, kept, others)


def check_nodes(cluster: Snapshot, spec: LabSpec) -> None:
    """Check that every fake node offers its GPUs, and is as schedulable as its shape says."""
    nodes = [node for node in cluster.all(NODE) if FAKE_GPUS in labels(node)]
    shape = spec.shape
    described = {node.name: node for node in shape.fake_nodes()}
    for node in nodes:
        wanted = described.get(name(node))
        if wanted and not wanted.is_open:
            continue
        if closed := gpus.why_unschedulable(node):
            fix = f"kubectl uncordon {name(node)}" if "cordoned" in closed else "gpulab up"
            raise LabError(f"node {name(node)} {closed}, so its GPUs cannot be used; run `{fix}`")
        for taint in taints_of(node):
            if _is_untolerated(taint, spec) and not (wanted and taint in wanted.taints):
                fix = f"kubectl taint node {name(node)} {taint.key}-"
                raise LabError(f"node {name(node)} has the taint {taint.key}; run `{fix}`")
    if (offered := sum(map(gpus.allocatable, nodes))) != shape.gpus:
        raise LabError(f"the nodes offer {offered} GPUs, not {shape.gpus}; run `gpulab up`")


def check_sharing(target: Target, component: Component, values: Obj) -> None:
    """Raise `NotApplicable` if a scenario's values ask for shared GPUs where there can be none."""
    if component.shares_gpus(values) and {FAKE_NODES, CONTAINERS} <= target.features:
        raise NotApplicable(
            f"it shares GPUs, for which {component.name} starts a container that asks the driver "
            "for its GPU; this lab runs real containers, but has no NVIDIA driver"
        )


def check_free(
    cluster: Snapshot, needed: int, kept: Mapping[str, str], apart_from: Collection[str] = ()
) -> None:
    """Check that `needed` GPUs are free on the nodes that are not named in `apart_from`.

    `kept` maps the namespace of each kept run to its scenario.
    """
    usage = CATALOG.usage(cluster)
    nodes = [
        (n, usage.of_node(name(n)))
        for n in cluster.all(NODE)
        if not gpus.why_unschedulable(n) and name(n) not in apart_from
    ]
    free = sum(max(gpus.allocatable(node) - use.gpus - _dra_gpus(use), 0) for node, use in nodes)
    if free >= needed:
        return
    held: Counter[tuple[str, str]] = Counter()
    for _, use in nodes:
        for pod, count in use.whole:
            held["GPUs", _describe_holder(pod, kept)] += count
        for gpu in use.shared:
            for who in dict.fromkeys(_describe_holder(share.pod, kept) for share in gpu.shares):
                held["shared GPUs", who] += 1
        for other in use.others:
            held[f"of {other.device_type}", _describe_holder(other.holder, kept)] += other.count
    lines = [f"  {n} {what} are held by {who}" for (what, who), n in list(held.items())[:8]]
    raise LabError("\n".join([f"this needs {needed} free GPUs, and the lab has {free}", *lines]))


def _dra_gpus(use: NodeUse) -> int:
    """The GPUs that pods have through DRA, which a node goes on listing as allocatable."""
    return sum(held.count for held in use.others if held.device_type == gpus.DRA_DRIVER)


def _describe_holder(obj: Obj, kept: Mapping[str, str]) -> str:
    if (space := namespace(obj) or "") in kept:
        return f"the kept run of {kept[space]}; free them with `gpulab clean {kept[space]}`"
    owner = next(iter(owners(obj)), {"kind": obj["kind"], "name": name(obj)})
    return f"{owner['kind']} {space}/{owner['name']}; delete it, as `gpulab clean` does not"
