"""The Node objects of a local lab."""

from collections.abc import Mapping

from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import (
    CONDITION_TAINTS,
    HOST_LABEL,
    HOST_NODE,
    MACHINE,
    PLATFORM,
    UNREACHABLE,
    FakeNode,
)
from gpulab.hardware.labels import CONTROL_PLANE, LEVELS
from gpulab.kube.client import Kube
from gpulab.kube.objects import NODE, OWNED, Ref, condition, is_true, matches, new
from gpulab.targets.fake_nodes import amounts_patch, node_patch, update

_HOST_LABELS = {HOST_LABEL: "true", CONTROL_PLANE: ""}
_SIMULATED = "Simulated"


def host_is_up_to_date(found: Obj | None) -> bool:
    return (
        found is not None
        and matches(found, _HOST_LABELS)
        and is_true(found, "Ready")
        and MACHINE.items() <= dig(found, "status", "allocatable", default={}).items()
    )


def write_host(kube: Kube, found: Obj | None, version: str) -> None:
    node = _node(HOST_NODE, _HOST_LABELS, MACHINE, version)
    node["status"]["conditions"] = [_condition("Ready", "True")]
    if found is None:
        kube.create(node | {"spec": {"taints": [{"key": CONTROL_PLANE, "effect": "NoSchedule"}]}})
    else:
        kube.patch(Ref.of(node), {"metadata": node["metadata"]})
        kube.patch(Ref.of(node), {"status": node["status"]}, "status", strategic=True)


def is_up_to_date(found: Obj | None, wanted: FakeNode) -> bool:
    return found is not None and not _patch(found, wanted) and not _status_patch(found, wanted)


def write(kube: Kube, found: Obj | None, wanted: FakeNode, version: str) -> None:
    if found is None:
        kube.create(_new_worker(wanted, version))
    else:
        update(kube, found, wanted, _standard_labels(wanted.name), _status_patch(found, wanted))


def _patch(found: Obj, wanted: FakeNode) -> Obj:
    return node_patch(found, wanted, _standard_labels(wanted.name))


def _status_patch(found: Obj, wanted: FakeNode) -> Obj:
    statuses = _statuses(wanted)
    conditions = [
        _condition(type_, status)
        for type_, status in statuses.items()
        if condition(found, type_).get("status") != status
    ]
    conditions += [
        {"type": type_, "$patch": "delete"}
        for type_ in CONDITION_TAINTS.values()
        if type_ not in statuses and condition(found, type_).get("reason") == _SIMULATED
    ]
    return amounts_patch(found, wanted) | ({"conditions": conditions} if conditions else {})


def _statuses(wanted: FakeNode) -> dict[str, str]:
    """The status of each condition that the node has."""
    keys = {taint.key for taint in wanted.taints}
    not_ready = "Unknown" if UNREACHABLE in keys else "False"
    pressures = {type_: "True" for key, type_ in CONDITION_TAINTS.items() if key in keys}
    return {"Ready": "True" if wanted.ready else not_ready, **pressures}


def _condition(type_: str, status: str) -> Obj:
    return {"type": type_, "status": status, "reason": _SIMULATED}


def _new_worker(wanted: FakeNode, version: str) -> Obj:
    node = _node(wanted.name, {}, wanted.allocatable, version)
    node["status"]["conditions"] = [_condition(*pair) for pair in _statuses(wanted).items()]
    metadata = _patch(node, wanted)["metadata"]
    node["metadata"] |= metadata | {"labels": node["metadata"]["labels"] | metadata["labels"]}
    taints = [taint.manifest() for taint in wanted.taints]
    return node | {"spec": {"taints": taints, "unschedulable": wanted.cordoned}}


def _standard_labels(name: str) -> dict[str, str]:
    # A node's name may be longer than a label's value.
    return {**OWNED, **PLATFORM, LEVELS["node"]: name[:63].rstrip(".-")}


def _node(name: str, labels: Mapping[str, str], amounts: Mapping[str, str], version: str) -> Obj:
    status = {
        "capacity": dict(amounts),
        "allocatable": dict(amounts),
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {"kubeletVersion": f"v{version}", "operatingSystem": "linux"},
    }
    return new(Ref(NODE, name), {**_standard_labels(name), **labels}, status=status)
