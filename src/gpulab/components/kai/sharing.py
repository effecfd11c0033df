"""KAI's GPU fractions: how a pod asks for one, and which pods share each GPU."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.resources import quantity
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, POD, condition, ended, is_true, labels, name
from gpulab.observe import exclusions, placement, usage
from gpulab.observe.explanation import Explanation
from gpulab.observe.nodes import Nodes
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import GpuShare, SharedGpu
from gpulab.support.text import some

_PORTION, _MEMORY, _DEVICES = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"
#: From v0.18 on, a container's memory as a quantity. A limit with no request is the request.
_CONTAINER_MEMORY = re.compile(r"nvidia\.com/container\..+\.gpu-memory\.(request|limit)")
#: The label that names a pod's GPU. A pod with several has one `runai-gpu-group/ID` for each.
_GROUP = "runai-gpu-group"
#: The node condition that the agents of KAI 0.18 and Run:ai 3.0 set. No fraction runs without it.
AGENT_READY = "gpu-fractioning.nvidia.com/Ready"
_NODE_MEMORY = "nvidia.com/gpu.memory"


def asks_for_fraction(pod: Obj) -> bool:
    """Whether a pod, or a pod template, asks for a part of a GPU."""
    keys = dig(pod, "metadata", "annotations", default={})
    return _PORTION in keys or _MEMORY in keys or any(map(_CONTAINER_MEMORY.fullmatch, keys))


def portion_asked(pod: Obj) -> float:
    """A part that is given as memory counts as one of a GPU with 80 GiB."""
    return min(1, _share(pod, 80 * 1024).portion) if asks_for_fraction(pod) else 0


def shared_gpus(snapshot: Snapshot) -> Iterator[SharedGpu]:
    """The GPUs that KAI has divided. An annotation that it never acted on holds nothing."""
    members: dict[tuple[str, str], list[Obj]] = {}
    for pod in snapshot.all(POD):
        if (node := pod["spec"].get("nodeName")) and not ended(pod):
            for group in _groups(pod):
                members.setdefault((node, group), []).append(pod)
    for (node, _), pods in sorted(members.items()):
        size = _gpu_memory(snapshot.get(NODE, node))
        sharing = sorted(filter(asks_for_fraction, pods), key=name)
        if shares := tuple(_share(pod, size) for pod in sharing):
            yield SharedGpu(node, shares, next(filter(gpus.requested, pods), None))


def gpus_in_use(pods: Iterable[Obj]) -> Counter[str | None]:
    """By node. A shared GPU counts once, even while the pod that reserves it is missing."""
    used, shared = Counter[str | None](), set()
    for pod in pods:
        node = pod["spec"].get("nodeName")
        if groups := _groups(pod):
            shared |= {(node, group) for group in groups}
        else:
            used[node] += gpus.requested(pod)
    return used + Counter(node for node, _ in shared)


def _groups(pod: Obj) -> list[str]:
    return [group for key, group in labels(pod).items() if key.partition("/")[0] == _GROUP]


def has_agents(snapshot: Snapshot) -> bool:
    return any(condition(node, AGENT_READY) for node in snapshot.all(NODE))


def agents_not_ready(nodes: Sequence[Obj] = ()) -> Explanation:
    states = [
        f"{name(node)} ({condition(node, AGENT_READY).get('reason') or 'no agent has reported'})"
        for node in nodes
    ]
    where = some(states) or "the GPU nodes"
    fix = f"make {AGENT_READY} true on {where}; `gpulab fractions check` says what it takes"
    return Explanation(Reason.FRACTIONS, fix)


def no_room(pod: Obj, snapshot: Snapshot, *, needs_agent: bool) -> Explanation | None:
    """Why no node has enough GPUs, idle or shared, with room for a pod's fraction."""
    stated = pod["metadata"]["annotations"].get(_DEVICES, "")
    wanted = int(stated) if stated.isdecimal() else 1
    spec, unclaimed = pod["spec"], snapshot.derive(_unclaimed)
    claimed = {
        held.node for held in usage.held_devices(snapshot) if held.device_type == gpus.DRA_DRIVER
    }
    nodes = snapshot.derive(Nodes)
    equipped = nodes.equipped([GPU]) | {n for n in nodes.all if unclaimed[n] or n in claimed}
    if excluded := exclusions.by_rules(spec, equipped, nodes):
        return excluded
    allowed = equipped & nodes.selected(spec) & nodes.tolerated(spec)
    usable = [nodes.by_name[node] for node in sorted(allowed)]
    portions = {name(node): _share(pod, _gpu_memory(node)).portion for node in usable}
    if not (large_enough := [node for node in usable if portions[name(node)] <= 1]):
        most = max(map(_gpu_memory, usable), default=0)
        fix = f"ask for at most {most} MiB of a GPU" if most else "add a node with GPUs"
        return Explanation(Reason.TOO_LARGE, fix)
    if needs_agent:
        ready = [node for node in large_enough if is_true(node, AGENT_READY)]
        if not ready:
            return agents_not_ready(large_enough)
        large_enough = ready
    for node in large_enough:
        left = snapshot.derive(_left_on_shared).get(name(node), [])
        idle = gpus.allocatable(node) - placement.taken(node, snapshot).get(GPU, 0)
        if idle + unclaimed[name(node)] + sum(portions[name(node)] <= r for r in left) >= wanted:
            return None
    on_each = (snapshot.derive(placement.pods_by_node).get(name(node), []) for node in large_enough)
    fewest = min(
        ([p for p in pods if gpus.requested(p) or asks_for_fraction(p)] for pods in on_each),
        key=len,
    )
    return Explanation(Reason.NODES_FULL, holders=tuple(fewest))


def _unclaimed(snapshot: Snapshot) -> dict[str | None, int]:
    """For each node, the GPUs that it offers through DRA and nothing claims. KAI shares those."""
    offered = usage.offered_devices(snapshot).items()
    left = Counter[str | None]({node: sorts.get(gpus.DRA_DRIVER, 0) for node, sorts in offered})
    left.subtract(
        held.node for held in usage.held_devices(snapshot) if held.device_type == gpus.DRA_DRIVER
    )
    return left


def _left_on_shared(snapshot: Snapshot) -> dict[str, list[float]]:
    left: dict[str, list[float]] = {}
    for gpu in shared_gpus(snapshot):
        used = sum(share.portion for share in gpu.shares)
        left.setdefault(gpu.node, []).append(round(1 - used, 5))
    return left


def _share(pod: Obj, size: int) -> GpuShare:
    stated = pod["metadata"]["annotations"]
    try:
        if _PORTION in stated:
            return GpuShare(pod, float(quantity(stated[_PORTION])), None)
        if _MEMORY in stated:
            memory = int(stated[_MEMORY])
        else:  # "request" sorts after "limit"
            memory = ceil(
                quantity(stated[max(filter(_CONTAINER_MEMORY.fullmatch, stated))]) / 2**20
            )
    except (ValueError, ArithmeticError):  # the annotation was edited after KAI had read it
        return GpuShare(pod, 0, None)
    return GpuShare(pod, ceil(100 * memory / size) / 100, memory)


def _gpu_memory(node: Obj | None) -> int:
    """The MiB of each of a node's GPUs, as KAI counts them: in hundreds, and 100 if unknown."""
    written = dig(node, "metadata", "labels", _NODE_MEMORY, default="")
    return max(int(written) // 100 * 100, 100) if written.isdecimal() else 100
