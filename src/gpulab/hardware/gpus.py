"""Counting GPUs on pods and nodes."""

from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import is_true


def amount(quantity: str | float) -> float:
    """A Kubernetes quantity as a number. The API server writes 8000 as "8k"."""
    if (text := str(quantity)).isdecimal():  # nearly all are, and the parser is slow to import
        return float(text)
    from kubernetes.utils.quantity import parse_quantity

    return float(parse_quantity(text))  # type: ignore[no-untyped-call]


def requested(pod: Obj) -> int:
    """The whole GPUs that a pod, or a pod template, asks for."""

    def asked(container: Obj) -> int:
        return int(amount(dig(container, "resources", "limits", GPU, default=0)))

    spec = pod["spec"]
    return max([sum(map(asked, spec["containers"])), *map(asked, spec.get("initContainers", []))])


def allocatable(node: Obj) -> int:
    return int(amount(dig(node, "status", "allocatable", GPU, default=0)))


def why_closed(node: Obj) -> str | None:
    """Why an ordinary pod cannot land on this node, if it cannot."""
    if not is_true(node, "Ready"):
        return "is not Ready"
    if node["spec"].get("unschedulable"):
        return "is cordoned"
    return None
