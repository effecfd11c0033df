"""Nodes gathered for a map: by pool and GPU model, by block, and by what keeps pods off them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gpulab.hardware.fake_node import CLOSED_TAINTS, Taint
from gpulab.observe.picture import NodeRow, natural
from gpulab.support.text import counted, some

K = TypeVar("K")
T = TypeVar("T")

#: With more GPU nodes than this, a map has a line for each group and none for a node.
MOST_NODES = 64
_MOST_GROUPS = 24
_MOST_REMARKS = 12


@dataclass(frozen=True)
class NodeGroup:
    #: Empty for all the nodes of a lab that has only one type.
    title: str
    nodes: Sequence[NodeRow]
    product: str = ""

    @property
    def has_gpus(self) -> bool:
        return any(node.gpus or node.product or node.devices for node in self.nodes)

    @property
    def size(self) -> str:
        return counted(len(self.nodes), "node")

    @property
    def use(self) -> tuple[float, float]:
        """How many of its GPUs are taken, and how many it has. Without any, of its CPUs."""
        if total := sum(node.gpus for node in self.nodes):
            return sum(len(node.holders) for node in self.nodes), total
        requested = sum(node.requested.get("cpu", 0) for node in self.nodes)
        return requested, sum(node.allocatable.get("cpu", 0) for node in self.nodes)

    @property
    def in_use(self) -> str:
        used, total = (f"{amount:,.1f}".removesuffix(".0") for amount in self.use)
        what = "GPUs in use" if any(node.gpus for node in self.nodes) else "CPUs requested"
        return f"{used} of {total} {what}"

    @property
    def taints(self) -> list[Taint]:
        """Those of all its nodes. They are shown beside its title, so without one it has none."""
        first = _taints(self.nodes[0]) if self.title else []
        return [taint for taint in first if all(taint in node.taints for node in self.nodes)]

    @property
    def tainted(self) -> str:
        return f"tainted {some(map(str, self.taints))}" if self.taints else ""


def is_large(nodes: Sequence[NodeRow]) -> bool:
    return sum(len(group.nodes) for group in _pools(nodes) if group.has_gpus) > MOST_NODES


def groups(nodes: Sequence[NodeRow]) -> list[NodeGroup]:
    """The parts of a map: its pools or, in a large lab with one type of node, its blocks."""
    found = _pools(nodes)
    if is_large(nodes) and not found[0].title:
        blocks = _gathered(nodes, lambda node: node.block)
        if len(blocks) > _MOST_GROUPS:
            return [NodeGroup(counted(len(blocks), "block"), nodes, found[0].product)]
        return [NodeGroup(block, members) for block, members in blocks.items()]
    if len(found) <= _MOST_GROUPS:
        return found
    found.sort(key=lambda group: (not group.has_gpus, -len(group.nodes)))
    shown, rest = found[: _MOST_GROUPS - 2], found[_MOST_GROUPS - 2 :]
    for alike in _gathered(rest, lambda group: group.has_gpus).values():
        members = [node for group in alike for node in group.nodes]
        shown.append(NodeGroup(counted(len(alike), "more pool"), members))
    return shown


def _pools(nodes: Sequence[NodeRow]) -> list[NodeGroup]:
    sorts = _gathered(nodes, lambda node: (node.pool or "", node.product or ""))
    if len(sorts) == 1 and not nodes[0].pool and all(node.block for node in nodes):
        return [NodeGroup("", nodes, nodes[0].product or "")]
    found = [
        NodeGroup(pool or product or "no pool", members, product if pool else "")
        for (pool, product), members in sorts.items()
    ]
    return sorted(found, key=lambda group: not group.has_gpus)


def remarks(nodes: Sequence[NodeRow]) -> list[tuple[str, str]]:
    """For each thing that keeps pods off some nodes and is no trait of a group: which nodes."""
    states = {
        "not Ready": [node for node in nodes if not node.ready],
        "cordoned": [node for node in nodes if node.cordoned],
    }
    own = [
        (taint, node)
        for group in groups(nodes)
        for common in [group.taints]
        for node in group.nodes
        for taint in _taints(node)
        if taint not in common
    ]
    # An autoscaler's taint has another value on each node.
    for (key, effect), pairs in _gathered(own, lambda p: (p[0].key, p[0].effect)).items():
        is_one = len({taint for taint, _ in pairs}) == 1
        states[f"tainted {pairs[0][0] if is_one else f'{key}:{effect}'}"] = [n for _, n in pairs]
    lines = [(state, _named(members)) for state, members in states.items() if members]
    if len(lines) > _MOST_REMARKS:
        more = counted(len(lines) - _MOST_REMARKS + 1, "more taint")
        lines[_MOST_REMARKS - 1 :] = [(more, "see `gpulab status --json`")]
    return lines


def _taints(node: NodeRow) -> list[Taint]:
    """Without those that only repeat that it is cordoned or not Ready."""
    return [taint for taint in node.taints if taint.key not in CLOSED_TAINTS]


def _named(nodes: Sequence[NodeRow]) -> str:
    names = some(sorted((node.name for node in nodes), key=natural))
    gpus = sum(node.gpus for node in nodes)
    return f"{names} ({counted(gpus, 'GPU')})" if gpus else names


def _gathered(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    found: dict[K, list[T]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found
