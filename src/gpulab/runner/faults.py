"""Nodes that die or are drained, and their return."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from gpulab.components import CATALOG
from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import taints_of
from gpulab.kube.client import ApiError, Forbidden, Kube
from gpulab.kube.fields import DISRUPTION_BUDGET
from gpulab.kube.objects import (
    POD,
    Ref,
    condition,
    deleting,
    has_kubelet,
    is_true,
    labels,
    name,
    namespace,
    phase,
    tolerates,
    uid,
)
from gpulab.kube.owners import is_node_bound
from gpulab.observe import placement, selectors
from gpulab.observe.snapshot import Snapshot
from gpulab.runner import node_edits
from gpulab.runner.journal import Journal
from gpulab.runner.node_edits import NodeEdit
from gpulab.runner.watcher import Reading, Watcher
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.waiting import wait_for

# Pods tolerate an unreachable node for five minutes. This taint, which is how an administrator
# declares a node dead, makes the controller manager delete them at once.
_OUT_OF_SERVICE = {
    "key": "node.kubernetes.io/out-of-service",
    "value": "nodeshutdown",
    "effect": "NoExecute",
}
_UNREACHABLE = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}


@dataclass(frozen=True)
class Drained:
    """The result of a drain. Pods are named `namespace/name`."""

    nodes: tuple[str, ...]
    evicted: tuple[str, ...]
    #: Each pod that is still there, and why it may not be evicted.
    blocked: Mapping[str, str]


def evict(
    kube: Kube,
    watcher: Watcher,
    nodes: Sequence[str],
    timeout: float = timeouts.DELETE,
    only: Collection[str] | None = None,
) -> Drained:
    """Evict the pods of cordoned nodes, or `only` those of these UIDs. DaemonSets' pods stay.

    A refused eviction is tried again while its budget may yet gain a healthy pod. The drain ends
    when the nodes are empty, when nothing is under way that could change a refusal, or on timeout.
    """
    evicted: dict[str, str] = {}
    blocked: dict[str, str] = {}
    stopping: list[Obj] = []

    def read(cluster: Snapshot) -> Reading:
        bound = cluster.derive(placement.pods_by_node)
        pods = [pod for node in nodes for pod in bound.get(node, ()) if not is_node_bound(pod)]
        pods = [pod for pod in pods if only is None or uid(pod) in only]
        blocked.clear()
        stopping.clear()
        settled = True
        for pod in sorted(pods, key=_pod_key):
            budgets = [budget for budget in cluster.all(DISRUPTION_BUDGET) if _covers(budget, pod)]
            if uid(pod) in evicted or deleting(pod):
                stopping.append(pod)
            elif why := _why_budget_has_no_status(budgets) or _request_eviction(kube, pod):
                blocked[_pod_key(pod)] = why
                if len(budgets) == 1:  # with several, no pod is ever evicted
                    settled &= _is_settled(budgets[0], nodes, cluster)
            else:
                evicted[uid(pod)] = _pod_key(pod)
                stopping.append(pod)
        return Reading(settled and not stopping, len(evicted), is_steady=False)

    watcher.objects(DISRUPTION_BUDGET)
    watcher.confirm()
    miss = watcher.until(read, timeout, 0, None, confirm=True)
    if blocked and not miss:  # a scheduler may be about to try a refused replacement again
        watcher.until(read, timeout, timeouts.SETTLE, None, confirm=True)
    if stopping:
        pod = _pod_key(stopping[0])
        raise LabError(f"gave up after {timeout:.0f} s on the drain: {pod} is still terminating")
    return Drained(tuple(nodes), tuple(evicted.values()), blocked)


def _pod_key(pod: Obj) -> str:
    return f"{namespace(pod)}/{name(pod)}"


def _request_eviction(kube: Kube, pod: Obj) -> str | None:
    """Ask for a pod's eviction. Returns the refusal, if there is one."""
    eviction = {
        "apiVersion": DISRUPTION_BUDGET.api_version,
        "kind": "Eviction",
        "metadata": {"name": name(pod), "namespace": namespace(pod)},
        "deleteOptions": {"preconditions": {"uid": uid(pod)}},
    }
    try:
        kube.send("POST", kube.path(Ref.of(pod), "eviction"), eviction)
    except ApiError as error:
        if error.code == 404 or "Precondition failed" in str(error):  # it went by itself
            return None
        ambiguous = "more than one PodDisruptionBudget" in str(error)  # this comes as a 500
        if isinstance(error, Forbidden) or (error.code >= 500 and not ambiguous):
            raise
        causes = dig(error.status, "details", "causes", default=[])
        return "; ".join(cause["message"] for cause in causes if "message" in cause) or str(error)
    return None


def _why_budget_has_no_status(budgets: Sequence[Obj]) -> str | None:
    """Why a budget has no current status. The API server would only answer "try again"."""
    for budget in budgets:
        if not _is_observed(budget):
            why = _sync_error(budget) or "its controller has not read it yet"
            return f"The disruption budget {name(budget)} allows no eviction: {why}"
    return None


def _is_observed(budget: Obj) -> bool:
    return bool(dig(budget, "status", "observedGeneration") == budget["metadata"]["generation"])


def _sync_error(budget: Obj) -> str | None:
    allowed = condition(budget, "DisruptionAllowed")
    return allowed.get("message") if allowed.get("reason") == "SyncFailed" else None


def _is_settled(budget: Obj, nodes: Sequence[str], cluster: Snapshot) -> bool:
    """Whether a budget's status is current, and no more of its pods are about to be healthy."""
    if _sync_error(budget):
        return True
    covered = [pod for pod in cluster.all(POD) if _covers(budget, pod) and not deleting(pod)]
    healthy = sum(is_true(pod, "Ready") for pod in covered)
    elsewhere = (pod for pod in covered if pod["spec"].get("nodeName") not in nodes)
    nearby = (w for w in CATALOG.workloads(cluster) if w.root.namespace == namespace(budget))
    return (
        _is_observed(budget)
        and budget["status"]["currentHealthy"] == healthy
        and all(is_true(pod, "Ready") for pod in elsewhere if phase(pod) == "Running")
        and all(workload.is_steady for workload in nearby)
    )


def _covers(budget: Obj, pod: Obj) -> bool:
    selector = dig(budget, "spec", "selector")
    return namespace(budget) == namespace(pod) and selectors.selects(selector, labels(pod))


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
