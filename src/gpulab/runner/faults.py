"""Failing and draining nodes, and restoring them."""

from collections.abc import Sequence
from dataclasses import replace

from gpulab import timeouts
from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import taints_of
from gpulab.kube.client import Kube
from gpulab.kube.objects import Ref, has_kubelet, name, tolerates
from gpulab.observe import placement
from gpulab.runner import node_edits
from gpulab.runner.evictions import Drained, evict
from gpulab.runner.journal import Journal
from gpulab.runner.node_edits import NodeEdit
from gpulab.runner.watcher import Watcher
from gpulab.waiting import wait_for

# Pods tolerate an unreachable node for five minutes. This taint, which is how an administrator
# declares a node dead, makes the controller manager delete them at once.
_OUT_OF_SERVICE = {
    "key": "node.kubernetes.io/out-of-service",
    "value": "nodeshutdown",
    "effect": "NoExecute",
}
_UNREACHABLE = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}


def fail(kube: Kube, journal: Journal, watcher: Watcher, nodes: Sequence[Obj]) -> None:
    """Take nodes out of service, and wait until their pods have ended."""
    change = NodeEdit(taints=[_OUT_OF_SERVICE], fault="failed")
    if not any(map(has_kubelet, nodes)):  # a real kubelet would soon report Ready again
        change = replace(change, conditions=[_UNREACHABLE])
    watcher.confirm()
    node_edits.edit(kube, journal, nodes, change)
    names = list(map(name, nodes))

    def remaining() -> str | None:
        bound = watcher.snapshot().derive(placement.pods_by_node)
        pods = (pod for node in names for pod in bound.get(node, ()))
        left = [pod for pod in pods if not tolerates(pod["spec"], _OUT_OF_SERVICE)]
        for pod in left:
            # A dead node gives its containers no time to stop.
            if dig(pod, "metadata", "deletionGracePeriodSeconds", default=0) > 1:
                kube.delete(Ref.of(pod), grace=1)
        return f"{Ref.of(left[0])} is still there" if left else None

    wait_for(f"the pods of {', '.join(names)}", remaining, timeouts.DELETE)


def has_failed(node: Obj) -> bool:
    return any(taint.key == _OUT_OF_SERVICE["key"] for taint in taints_of(node))


def drain(
    kube: Kube,
    journal: Journal,
    watcher: Watcher,
    nodes: Sequence[Obj],
    timeout: float = timeouts.DELETE,
) -> Drained:
    """Cordon nodes, and `evict` their pods."""
    node_edits.edit(kube, journal, nodes, NodeEdit(cordon=True, fault="drained"))
    return evict(kube, watcher, list(map(name, nodes)), timeout)


def restore(kube: Kube, journal: Journal) -> list[str]:
    """Bring back the nodes that a run failed or drained, and return their names."""
    faults = [patches for patches in journal.node_edits if "fault" in patches]
    node_edits.undo(kube, faults)
    # The entries stay: a later edit of the same node is undone to what the fault had made of it.
    for patches in faults:
        del patches["fault"]
    journal.save()
    return list(dict.fromkeys(patches["node"] for patches in faults))
