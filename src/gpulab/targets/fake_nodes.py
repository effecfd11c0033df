"""Bringing a Node in line with a `FakeNode`, on any target whose GPUs are fake.

As with `kubectl apply`, an annotation records what gpulab set. So a new shape takes away what the
last one gave, and leaves what a user or a controller added.
"""

import json
from collections.abc import Mapping
from contextlib import suppress

from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.fake_node import FakeNode, taints_of
from gpulab.hardware.labels import FAKE_GPUS
from gpulab.hardware.shape import Shape
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import Ref, annotations_of, labels

_APPLIED = "gpulab.dev/applied"
_AMOUNTS = ("capacity", "allocatable")


def _record(node: FakeNode) -> Obj:
    return {
        "version": 1,
        "labels": sorted(node.labels.keys() - {FAKE_GPUS}),
        "resources": sorted(node.allocatable),
        "taints": [str(taint) for taint in node.taints if not taint.follows_state],
        "cordoned": node.cordoned,
    }


#: The nodes of a version 1 shape all have this record, and so go without the annotation.
_VERSION_1 = _record(Shape("", 1, 1, 1, 1).fake_nodes()[0])


def _applied(found: Obj) -> Obj:
    with suppress(KeyError, ValueError, TypeError):
        return {**_VERSION_1, **json.loads(annotations_of(found)[_APPLIED])}
    return _VERSION_1


def update(
    kube: Kube, found: Obj, wanted: FakeNode, standard: Mapping[str, str], status: Obj
) -> None:
    """Apply `status`, a strategic patch, and then what `node_patch` finds to differ."""
    ref = Ref.of(found)
    # The status goes first: the other patch overwrites the record of the resources to take away.
    if status:
        found = kube.patch(ref, {"status": status}, "status", strategic=True)
    while patch := node_patch(found, wanted, standard):
        # A patch replaces all the taints, and the node controller writes some of its own.
        seen = {"resourceVersion": found["metadata"]["resourceVersion"]}
        try:
            kube.patch(ref, patch | {"metadata": patch.get("metadata", {}) | seen})
            return
        except ApiError as error:
            if error.code != 409:
                raise
            found = kube.call("GET", kube.path(ref))


def node_patch(found: Obj, wanted: FakeNode, standard: Mapping[str, str]) -> Obj:
    """The merge patch for the node's metadata and spec. It is empty if they are as wanted.

    `standard` has the labels that the target gives a node whose shape does not set them.
    """
    before, record = _applied(found), _record(wanted)
    marked = dict.fromkeys(before["labels"]) | {**standard, **wanted.labels, FAKE_GPUS: "true"}
    metadata: Obj = {}
    if differing := {k: value for k, value in marked.items() if labels(found).get(k) != value}:
        metadata["labels"] = differing
    if record != before:
        text = None if record == _VERSION_1 else json.dumps(record, separators=(",", ":"))
        metadata["annotations"] = {_APPLIED: text}
    spec = _taints_patch(found, wanted, before["taints"])
    is_cordoned = bool(dig(found, "spec", "unschedulable"))
    if is_cordoned != wanted.cordoned and (wanted.cordoned or before["cordoned"]):
        spec["unschedulable"] = wanted.cordoned or None
    return {key: part for key, part in (("metadata", metadata), ("spec", spec)) if part}


def _taints_patch(found: Obj, wanted: FakeNode, applied: list[str]) -> Obj:
    own = [taint for taint in wanted.taints if not taint.follows_state]
    replaced = {(taint.key, taint.effect) for taint in own}
    present = dict(zip(taints_of(found), dig(found, "spec", "taints", default=[]), strict=True))
    others = [t for t in present if str(t) not in applied and (t.key, t.effect) not in replaced]
    if present.keys() == {*others, *own}:
        return {}
    return {"taints": [present.get(taint) or taint.manifest() for taint in (*others, *own)]}


def amounts_patch(found: Obj, wanted: FakeNode, leaving: frozenset[str] = frozenset()) -> Obj:
    """The patch for a node's capacity and allocatable, except the resources in `leaving`."""
    amounts = dict.fromkeys(_applied(found)["resources"]) | dict(wanted.allocatable)
    differing = {
        name: amount
        for name, amount in amounts.items()
        for field in _AMOUNTS
        if name not in leaving and not _same_quantity(dig(found, "status", field, name), amount)
    }
    return dict.fromkeys(_AMOUNTS, differing) if differing else {}


def _same_quantity(found: str | None, wanted: str | None) -> bool:
    if found == wanted or found is None or wanted is None:
        return found == wanted
    # The API server respells a quantity, and rounds it up to a thousandth.
    return 0 <= (resources.quantity(found) - resources.quantity(wanted)) * 1000 < 1
