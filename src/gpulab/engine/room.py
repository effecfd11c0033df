"""Whether a lab has room for a scenario. Without its GPUs, every wait would look deserved."""

from __future__ import annotations

from collections.abc import Mapping

from gpulab.kube.objects import NODE, labels, name, namespace, owners
from gpulab.model.errors import LabError
from gpulab.model.shape import FAKE_GPUS, Shape
from gpulab.observe import gpus
from gpulab.observe.snapshot import Snapshot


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
