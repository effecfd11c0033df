"""The sets of nodes that Volcano's HyperNodes stand for."""

import re

from gpulab.components.volcano.api import HYPER_NODE
from gpulab.documents import Obj, dig
from gpulab.kube.objects import NODE, labels, name
from gpulab.observe import selectors
from gpulab.observe.fit import Domains
from gpulab.observe.snapshot import Snapshot


def required(group: Obj, snapshot: Snapshot) -> Domains | None:
    """Where a PodGroup with a hard network topology may go."""
    wanted = group["spec"].get("networkTopology") or {}
    tiers = {h["spec"].get("tierName"): h["spec"]["tier"] for h in snapshot.all(HYPER_NODE)}
    tier = wanted.get("highestTierAllowed") or tiers.get(wanted.get("highestTierName", ""))
    # Above the highest HyperNode, Volcano adds one of its own with every node.
    if wanted.get("mode", "hard") != "hard" or not tier or tier > max(tiers.values(), default=0):
        return None
    return snapshot.derive(_domains, tier)


def _domains(snapshot: Snapshot, tier: int) -> Domains:
    low_enough = (each for each in snapshot.all(HYPER_NODE) if each["spec"]["tier"] <= tier)
    return Domains(f"tier {tier}", tuple(_nodes(each, snapshot) for each in low_enough))


def _nodes(hyper_node: Obj, snapshot: Snapshot) -> frozenset[str]:
    found: set[str] = set()
    for member in hyper_node["spec"].get("members") or ():
        selector = member["selector"]
        if member["type"] == "Node":
            found.update(name(node) for node in snapshot.all(NODE) if _picks(selector, node))
            continue
        child = snapshot.get(HYPER_NODE, dig(selector, "exactMatch", "name"))
        if child and child["spec"]["tier"] < hyper_node["spec"]["tier"]:
            found |= _nodes(child, snapshot)
    return frozenset(found)


def _picks(selector: Obj, node: Obj) -> bool:
    if pattern := dig(selector, "regexMatch", "pattern"):
        try:
            return bool(re.search(pattern, name(node)))
        except re.error:  # Go's syntax is not quite Python's
            return False
    by_name: bool = dig(selector, "exactMatch", "name") == name(node)
    return by_name or selectors.selects(selector.get("labelMatch"), labels(node))
