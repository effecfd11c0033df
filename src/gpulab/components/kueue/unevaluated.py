"""Workloads that Kueue skips: copies of a refused one, and those behind a StrictFIFO head."""

import json
from dataclasses import replace

from gpulab.components.kueue import api, quota, reasons
from gpulab.documents import Obj
from gpulab.kube.objects import is_true, name
from gpulab.observe.explanation import Explanation, merge_patch
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Refusal

_PLACEMENT_FIELDS = ("nodeSelector", "affinity", "tolerations", "resourceClaims")


def stated_or_inferred(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    """One that lost a cycle keeps that message for good if a copy of it is refused first."""
    own = reasons.stated(workload, snapshot)
    if own and not reasons.lost_a_cycle(own):
        return own
    other = inferred(workload, snapshot)
    return other if other and not other.transient else own or other


def inferred(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    queues = api.queues_of(workload, snapshot)
    if len(queues) < 2 or is_true(workload, "QuotaReserved"):
        return None
    refused = snapshot.derive(_refused).get(name(queues[1]), {})
    if found := refused.get(_signature(workload)):
        other, refusal = found
        return replace(
            refusal, message=f"identical to {name(other)}: {refusal.message}", inferred=True
        )
    if not refused or not api.is_strict(queues[1]):
        return None
    head, refusal = next(iter(refused.values()))
    why = (
        reasons.not_covered(workload, queues[1], snapshot)
        or quota.lacking(workload, queues[1], [], snapshot)
        or _behind(head, refusal, queues[1])
    )
    message = f"in a StrictFIFO queue behind {name(head)}: {refusal.message}"
    return replace(refusal, why=why, message=message, inferred=True)


def _behind(head: Obj, refusal: Refusal, queue: Obj) -> Explanation:
    return Explanation(
        Reason.BEHIND_HEAD,
        f"let ClusterQueue {name(queue)} pass over a workload that does not fit",
        merge_patch(queue, queueingStrategy="BestEffortFIFO"),
        holders=(head,),
        outlook=Outlook.NEVER if refusal.outlook is Outlook.NEVER else None,
    )


def _refused(snapshot: Snapshot) -> dict[str, dict[str, tuple[Obj, Refusal]]]:
    """For each ClusterQueue, in queue order, the refusal that holds for each signature."""
    found: dict[str, dict[str, tuple[Obj, Refusal]]] = {}
    waiting = (each for each in snapshot.all(api.WORKLOAD) if not is_true(each, "Finished"))
    for workload in sorted(waiting, key=_queue_order):
        queues = api.queues_of(workload, snapshot)
        refusal = reasons.stated(workload, snapshot)
        if len(queues) == 2 and refusal and _applies_to_others(refusal):
            signatures = found.setdefault(name(queues[1]), {})
            first = signatures.get(signature := _signature(workload))
            if not first or (reasons.lost_a_cycle(first[1]) and not api.is_strict(queues[1])):
                signatures[signature] = workload, refusal
    return found


def _applies_to_others(refusal: Refusal) -> bool:
    of_one = refusal.cause in (Cause.HELD, Cause.NOT_READY)
    return not of_one and refusal.reason is not Reason.NAMESPACE_NOT_ALLOWED


def _queue_order(workload: Obj) -> tuple[int, str]:
    return -workload["spec"].get("priority", 0), workload["metadata"]["creationTimestamp"]


def _signature(workload: Obj) -> str:
    """What makes two Workloads the same to Kueue's scheduler."""
    pod_sets = []
    for pod_set in workload["spec"]["podSets"]:
        pod = pod_set["template"]["spec"]
        containers = (*pod.get("initContainers", []), *pod["containers"])
        pod_sets.append(
            [pod_set.get(key) for key in ("count", "minCount", "topologyRequest")]
            + [pod.get(key) for key in _PLACEMENT_FIELDS]
            + [container.get("resources") for container in containers]
        )
    return json.dumps([workload["spec"].get("priority", 0), pod_sets], sort_keys=True)
