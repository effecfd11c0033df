"""The Workloads that Kueue skips: copies of a refused one, and those behind a StrictFIFO head."""

import json
from dataclasses import replace

from gpulab.components.kueue import api, flavors, quota, reasons
from gpulab.components.kueue.api import CLUSTER_QUEUE
from gpulab.documents import Obj, dig
from gpulab.kube.objects import is_true, name, uid
from gpulab.observe.explanation import Explanation, merge_patch
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Refusal, Request

_PLACEMENT_FIELDS = ("nodeSelector", "affinity", "tolerations", "resourceClaims")


def refusal(workload: Obj, snapshot: Snapshot) -> tuple[Refusal | None, list[Request]]:
    """Kueue's refusal or, for a Workload that Kueue skips, that of the one which it tried.

    Kueue skips copies of a refused Workload, and all behind a StrictFIFO head. A Workload that
    lost a cycle keeps that message for good if a copy of it is refused first.
    """
    found, queues = reasons.stated(workload, snapshot), api.queues_of(workload, snapshot)
    if len(queues) < 2 or is_true(workload, "QuotaReserved"):
        return found, []
    queue = queues[1]
    if not found or reasons.lost_a_cycle(found):
        tried, inferred = _inferred(workload, queue, snapshot)
        if inferred and not (found and inferred.transient):
            found = inferred
            if tried and (counted := dig(tried, "status", "resourceRequests")):
                workload = workload | {"status": {"resourceRequests": counted}}
        if not found or found.transient:
            found = snapshot.derive(kept_for_a_head, name(queue)) or found
    if not found:
        return None, []
    shared = [
        *reasons.gates(workload, queues, snapshot),
        *_behind_for_good(workload, queue, snapshot),
    ]
    requests = flavors.requests(workload, queue, snapshot)
    if found.stated_only and found.cause is Cause.QUOTA and not shared:
        # Kueue tries a Workload again a moment after the quota is freed.
        stale = (found.why.doubted("the quota has room for it now"),)
        requests = [r if r.bounds or r.checks_nodes else replace(r, bounds=stale) for r in requests]
    return found, [replace(each, bounds=(*each.bounds, *shared)) for each in requests]


def _inferred(workload: Obj, queue: Obj, snapshot: Snapshot) -> tuple[Obj | None, Refusal | None]:
    """The refusal that holds for a Workload, with the copy of it that Kueue tried, if any."""
    refused = snapshot.derive(_refused).get(name(queue), {})
    if found := refused.get(_signature(workload)):
        other, said = found
        message = f"identical to {name(other)}: {said.message}"
        return other, said if other is workload else replace(said, message=message, inferred=True)
    if not refused or not api.is_strict(queue):
        return None, None
    head, said = next(iter(refused.values()))
    message = f"in a StrictFIFO queue behind {name(head)}: {said.message}"
    own = flavors.requests(workload, queue, snapshot)
    if all(each.bounds for each in own):  # it would wait though it were the head
        why, stated_only = Explanation(Reason.QUOTA_IN_USE), True
    else:
        why, stated_only = _behind(head, queue), False
    return None, Refusal("kueue", why, message, True, said.transient, stated_only)


def _behind(head: Obj, queue: Obj) -> Explanation:
    return Explanation(
        Reason.BEHIND_HEAD,
        f"let ClusterQueue {name(queue)} pass over a workload that does not fit",
        merge_patch(queue, queueingStrategy="BestEffortFIFO"),
        holders=(head,),
    )


def _behind_for_good(workload: Obj, queue: Obj, snapshot: Snapshot) -> list[Explanation]:
    stuck = snapshot.derive(_first_stuck, name(queue)) if api.is_strict(queue) else None
    if stuck is None or _place(stuck) >= _place(workload):
        return []
    note = f"Workload {name(stuck)} comes before it, and can never be admitted"
    return [replace(_behind(stuck, queue), outlook=Outlook.NEVER, notes=(note,))]


def _first_stuck(snapshot: Snapshot, called: str) -> Obj | None:
    """The first Workload of a StrictFIFO queue that will stay at its head once it gets there."""
    queue = snapshot.get(CLUSTER_QUEUE, called) or {}
    for workload in sorted(snapshot.derive(quota.waiting).get(called, ()), key=_place):
        gates = reasons.gates(workload, api.queues_of(workload, snapshot), snapshot)
        if any(gate.reason is Reason.NAMESPACE_NOT_ALLOWED for gate in gates):
            continue  # Kueue sets such a one aside
        requests = flavors.requests(workload, queue, snapshot)
        uncovered = any(gate.prospect is Outlook.NEVER for gate in gates)
        if uncovered or not any(flavors.could_be_admitted(each, snapshot) for each in requests):
            return workload
    return None


def _place(workload: Obj) -> tuple[object, ...]:
    return *api.queue_order(workload), uid(workload)


def kept_for_a_head(snapshot: Snapshot, called: str) -> Refusal | None:
    """The refusal of a queue whose first Workload loses every cycle to another queue's head.

    A StrictFIFO head that cannot reclaim is tried in each cycle, and keeps its queue's idle quota.
    Kueue then tries the borrower again at once, and so never gets to those behind it.
    """
    refused, queue = snapshot.derive(_refused), snapshot.get(CLUSTER_QUEUE, called)
    lost = [said for _, said in refused.get(called, {}).values() if reasons.lost_a_cycle(said)]
    for lender in quota.cohort_of(queue, snapshot) if queue and lost else ():
        reclaims = dig(lender, "spec", "preemption", "reclaimWithinCohort") == "Any"
        if api.is_strict(lender) and not reclaims and refused.get(name(lender)):
            head, said = next(iter(refused[name(lender)].values()))
            if said.stated_only and not said.transient:
                note = f"ClusterQueue {name(lender)} keeps its idle quota for its StrictFIFO head"
                why = replace(_behind(head, lender), command=None, notes=(note,))
                return Refusal("kueue", why, lost[0].message, inferred=True)
    return None


def _refused(snapshot: Snapshot) -> dict[str, dict[str, tuple[Obj, Refusal]]]:
    """For each ClusterQueue, in queue order, the refusal that holds for each signature."""
    found: dict[str, dict[str, tuple[Obj, Refusal]]] = {}
    for called, waiting in snapshot.derive(quota.waiting).items():
        is_strict = api.is_strict(snapshot.get(CLUSTER_QUEUE, called) or {"spec": {}})
        for workload in sorted(waiting, key=_place):
            said = reasons.stated(workload, snapshot)
            if said and _applies_to_others(said):
                signatures = found.setdefault(called, {})
                first = signatures.get(signature := _signature(workload))
                if not first or (reasons.lost_a_cycle(first[1]) and not is_strict):
                    signatures[signature] = workload, said
    return found


def _applies_to_others(said: Refusal) -> bool:
    of_one = said.cause in (Cause.HELD, Cause.NOT_READY)
    return not of_one and said.reason is not Reason.NAMESPACE_NOT_ALLOWED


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
