"""Applying a shape to kind's workers, whose kubelets report the real machine's CPU and memory."""

from gpulab.documents import Obj
from gpulab.hardware.fake_node import MACHINE, FakeNode
from gpulab.hardware.shape import AnyShape, Shape
from gpulab.kube.client import Kube
from gpulab.kube.objects import NODE, Ref
from gpulab.support.errors import InputError
from gpulab.targets.fake_nodes import amounts_patch, node_patch, update


def check_shape(shape: AnyShape) -> None:
    """Refuse a shape that sets values that the kubelet would overwrite."""
    if isinstance(shape, Shape):
        return
    if shape.listed:
        raise _refusal(shape, "lists its nodes one by one, with their cpu and memory", "use pools")
    for pool in shape.pools:
        sizes = [key for key in ("cpu", "memory") if getattr(pool, key) is not None]
        if fixed := [*sizes, *(name for name in pool.resources if "/" not in name)]:
            what = f"sets {' and '.join(fixed)} in the pool {pool.name}"
            raise _refusal(shape, what, "remove that from the shape")


def _refusal(shape: AnyShape, what: str, fix: str) -> InputError:
    return InputError(
        f"shape {shape.name} {what}, but a kind node reports what this machine has; "
        f"{fix}, or use `-i local`"
    )


def is_up_to_date(found: Obj, wanted: FakeNode) -> bool:
    return not node_patch(found, wanted, {}) and not _status_patch(found, wanted)


def write(kube: Kube, wanted: FakeNode) -> None:
    found = kube.call("GET", kube.path(Ref(NODE, wanted.name)))
    update(kube, found, wanted, {}, _status_patch(found, wanted))


def _status_patch(found: Obj, wanted: FakeNode) -> Obj:
    # The kubelet would copy capacity to allocatable by itself, but up to ten seconds later.
    return amounts_patch(found, wanted, leaving=frozenset(MACHINE))
