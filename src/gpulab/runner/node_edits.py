"""Editing fake nodes, and undoing the edits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from gpulab.documents import Obj, dig
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.client import ApiError, Kube, Unreachable, connect
from gpulab.kube.objects import NODE, Ref, condition, is_true, labels, matches, name
from gpulab.observe.picture import natural
from gpulab.runner.journal import Journal, journals
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError
from gpulab.support.waiting import wait_for

_AMOUNTS = ("capacity", "allocatable")
# The node controller derives these from a node's Ready condition, and from its cordon.
_NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


@dataclass(frozen=True)
class NodeEdit:
    """What to change on a node. None removes a label or a resource."""

    labels: Mapping[str, str | None] = field(default_factory=dict)
    resources: Mapping[str, int | str | None] = field(default_factory=dict)
    conditions: Sequence[Obj] = ()
    #: A taint replaces any with its key and effect. With no effect, it removes all with its key.
    taints: Sequence[Obj] = ()
    cordon: bool = False
    #: "failed" or "drained", for an edit that can be undone before the run ends.
    fault: str | None = None


def select(
    kube: Kube,
    where: Mapping[str, str],
    count: int | None,
    usable: Callable[[Obj], bool] = lambda _: True,
) -> list[Obj]:
    """The first `count` fake nodes by name that carry the labels `where`, or all of them."""
    carrying = [node for node in kube.items(NODE) if matches(node, {**where, FAKE_GPUS: "true"})]
    found = list(filter(usable, carrying))
    if len(found) < (count or 1):
        dead = len(carrying) - len(found)
        note = f", of which {dead} failed already" if dead else ""
        raise InputError(
            f"too few fake nodes to edit: {len(carrying)} have the labels {dict(where)}{note}"
        )
    return sorted(found, key=lambda node: natural(name(node)))[:count]


def edit(kube: Kube, journal: Journal, nodes: Sequence[Obj], change: NodeEdit) -> None:
    journal.node_edits += (_undo_patches(node, change) for node in nodes)
    journal.save()
    for node in nodes:
        _patch(kube, _edit_patches(node, change))


def undo(kube: Kube, edits: Sequence[Obj]) -> None:
    """Undo the edits in these entries of a journal, newest first."""
    present = [patches for patches in edits if kube.get(Ref(NODE, patches["node"]))]
    for patches in reversed(present):
        _patch(kube, patches)
    for node in dict.fromkeys(patches["node"] for patches in present):
        _remove_outdated_taints(kube, node)


def undo_interrupted(spec: LabSpec) -> None:
    """Give the nodes back as they were before each run that was killed."""
    with suppress(Unreachable):  # then they are undone with the rest of the run, once the lab is up
        for journal in journals(spec):
            if journal.node_edits and not journal.kept:
                undo(connect(spec.kubeconfig), journal.node_edits)
                journal.node_edits.clear()
                journal.save()


def _taints(node: Obj) -> list[Obj]:
    return list(dig(node, "spec", "taints", default=[]))


def _edit_patches(node: Obj, change: NodeEdit) -> Obj:
    amounts = {key: None if n is None else str(n) for key, n in change.resources.items()}
    status: Obj = dict.fromkeys(_AMOUNTS, amounts) | {"conditions": list(change.conditions)}
    taints = _taints_by_key(node, change)
    for new in change.taints:
        others = [old for old in taints[new["key"]] if old["effect"] != new["effect"]]
        taints[new["key"]] = [*others, dict(new)] if new["effect"] else []
    patches = {"node": name(node), "labels": dict(change.labels), "status": status}
    return patches | {"taints": taints} | ({"unschedulable": True} if change.cordon else {})


def _undo_patches(node: Obj, change: NodeEdit) -> Obj:
    status: Obj = {
        part: {key: dig(node, "status", part, key) for key in change.resources} for part in _AMOUNTS
    }
    status["conditions"] = [
        condition(node, new["type"]) or {"type": new["type"], "$patch": "delete"}
        for new in change.conditions
    ]
    old_labels = {key: labels(node).get(key) for key in change.labels}
    patches: Obj = {"node": name(node), "labels": old_labels, "status": status}
    if change.taints:
        patches["taints"] = _taints_by_key(node, change)
    if change.cordon:
        patches["unschedulable"] = dig(node, "spec", "unschedulable")
    if change.fault:
        patches["fault"] = change.fault
    return patches


def _taints_by_key(node: Obj, change: NodeEdit) -> dict[str, list[Obj]]:
    keys = (taint["key"] for taint in change.taints)
    return {key: [taint for taint in _taints(node) if taint["key"] == key] for key in keys}


def _patch(kube: Kube, patches: Obj) -> None:
    ref = Ref(NODE, patches["node"])
    spec = {"unschedulable": patches["unschedulable"]} if "unschedulable" in patches else {}
    kube.patch(ref, {"metadata": {"labels": patches["labels"]}, "spec": spec})
    kube.patch(ref, {"status": patches["status"]}, "status", strategic=True)
    if by_key := patches.get("taints"):
        _set_taints(kube, ref, lambda _: by_key)


def _remove_outdated_taints(kube: Kube, node: str) -> None:
    """Remove the taints of a cordon or a NotReady condition that has ended.

    The node controller would too, but up to 5 s later, when the next run may have begun.
    """

    def outdated(found: Obj) -> dict[str, list[Obj]]:
        keys = [*_NOT_READY_TAINTS] if is_true(found, "Ready") else []
        if not dig(found, "spec", "unschedulable"):
            keys.append(_CORDON_TAINT)
        return {key: [] for key in keys}

    _set_taints(kube, Ref(NODE, node), outdated)


def _set_taints(kube: Kube, ref: Ref, wanted: Callable[[Obj], Mapping[str, list[Obj]]]) -> None:
    """Give some keys these taints. A patch replaces the whole list, which controllers edit too."""

    def conflict() -> str | None:
        node = kube.call("GET", kube.path(ref))
        by_key = wanted(node)
        taints = [taint for taint in _taints(node) if taint["key"] not in by_key]
        taints += (taint for of_key in by_key.values() for taint in of_key)
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        try:
            if taints != _taints(node):
                kube.patch(ref, {"metadata": version, "spec": {"taints": taints}})
        except ApiError as error:
            if error.code != 409:
                raise
            return str(error)
        return None

    wait_for(f"the taints of {ref.name}", conflict, timeouts.REQUEST)
