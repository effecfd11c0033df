"""The Node objects of a local lab."""

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import CONTROL_PLANE, GPU, LEVELS, Shape
from gpulab.kube.objects import NODE, Ref, is_true, matches, new
from gpulab.targets.local.layout import HOST_LABEL, HOST_NODE

_MACHINE = {"cpu": "128", "memory": "2Ti", "ephemeral-storage": "4Ti", "pods": "110"}


def wanted_nodes(shape: Shape, version: str) -> list[Obj]:
    host = _node(HOST_NODE, {HOST_LABEL: "true", CONTROL_PLANE: ""}, {}, version)
    host["spec"] = {"taints": [{"key": CONTROL_PLANE, "effect": "NoSchedule"}]}
    return [host] + [
        _node(name, labels, {GPU: str(shape.gpus_per_node)}, version)
        for name, labels in shape.workers().items()
    ]


def satisfies(found: Obj | None, wanted: Obj) -> bool:
    return (
        found is not None
        and matches(found, wanted["metadata"]["labels"])
        and is_true(found, "Ready")
        and gpus.allocatable(found) == gpus.allocatable(wanted)
        and _MACHINE.items() <= dig(found, "status", "allocatable", default={}).items()
    )


def _node(name: str, labels: dict[str, str], extra: dict[str, str], version: str) -> Obj:
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", LEVELS["node"]: name}
    status = {
        "capacity": _MACHINE | extra,
        "allocatable": _MACHINE | extra,
        "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {"kubeletVersion": f"v{version}", "operatingSystem": "linux"},
    }
    return new(Ref(NODE, name), platform | labels, status=status)
