"""Counting whole GPUs and MIG slices on pods and nodes."""

from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import is_true

#: The DRA driver whose devices are NVIDIA's GPUs.
DRA_DRIVER = "gpu.nvidia.com"
#: How the resource of a MIG slice starts, under the `mixed` strategy.
_SLICE = "nvidia.com/mig-"


def amount(quantity: str | float) -> float:
    """A Kubernetes quantity as a number. The API server writes 8000 as "8k"."""
    return float(resources.quantity(str(quantity)))


def requested(pod: Obj) -> int:
    """The whole GPUs that a pod, or a pod template, asks for."""
    return int(resources.requests(pod).get(GPU, 0))


def allocatable(node: Obj) -> int:
    return int(amount(dig(node, "status", "allocatable", GPU, default=0)))


def slices_requested(pod: Obj) -> dict[str, int]:
    return _slices(resources.requests(pod))


def slices_offered(node: Obj) -> dict[str, int]:
    return _slices(resources.allocatable(node))


def _slices(amounts: resources.Resources) -> dict[str, int]:
    return {
        name: int(count) for name, count in amounts.items() if name.startswith(_SLICE) and count
    }


def why_unschedulable(node: Obj) -> str | None:
    """Why an ordinary pod cannot land on this node, if it cannot."""
    if not is_true(node, "Ready"):
        return "is not Ready"
    if node["spec"].get("unschedulable"):
        return "is cordoned"
    return None
