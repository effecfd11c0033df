"""Workloads whose outcomes could have been swapped, since their scheduler cannot order them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from gpulab.capture.allowed import CAPTURABLE
from gpulab.capture.copy.states import WorkloadName
from gpulab.components import kube_scheduler
from gpulab.documents import Obj
from gpulab.kube.objects import POD, Kind, ended, uid
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import Workload

Workloads = Mapping[WorkloadName, Workload]


def ranks(workloads: Workloads, cluster: Snapshot, old: Workloads) -> dict[WorkloadName, Hashable]:
    """For each workload, a key that is equal for workloads that their scheduler cannot order."""
    tie_keys: list[tuple[Kind, Callable[[Obj, bool], Hashable]]] = [
        *((scheduler.status_kind, scheduler.tie_key) for scheduler in CAPTURABLE.values()),
        (POD, _pod_tie_key),
    ]
    records = {
        uid(record): (position, record)
        for position, (kind, _) in enumerate(tie_keys)
        for record in cluster.all(kind)
    }
    found: dict[WorkloadName, Hashable] = {}
    for name, workload in workloads.items():
        if known := [records[key] for key in sorted(workload.related_uids) if key in records]:
            position, record = min(known, key=lambda pair: pair[0])
            ran = name in old and bool(old[name].pods)
            found[name] = position, ran, tie_keys[position][1](record, ran)
    return found


def _pod_tie_key(pod: Obj, _running: bool) -> Hashable:
    return pod["spec"].get("priority"), pod["metadata"]["creationTimestamp"]


def races(
    workloads: Workloads, before: Snapshot, after: Snapshot
) -> defaultdict[WorkloadName, set[WorkloadName]]:
    """For each workload that kube-scheduler placed, its rivals of equal priority with no room.

    kube-scheduler takes pods as they come, and controllers make them in parallel. So there is a
    race wherever the change made one of the two pods.
    """
    earlier = {uid(pod): pod for pod in before.all(POD)}
    tried = {
        uid(pod): pod["spec"]
        for pod in after.all(POD)
        if pod["spec"].get("schedulerName") == kube_scheduler.NAME
        and not ended(pod)
        and "nodeName" not in earlier.get(uid(pod), {}).get("spec", {})
    }
    # By the pod's priority, and whether it is new.
    winners, losers = (defaultdict[tuple[int, bool], set[WorkloadName]](set) for _ in range(2))
    for name, workload in workloads.items():
        lacks_room = workload.refusal and workload.refusal.reason is Reason.NODES_FULL
        for key in workload.related_uids & tried.keys():
            group = tried[key].get("priority", 0), key not in earlier
            if "nodeName" in tried[key]:
                winners[group].add(name)
            elif lacks_room:
                losers[group].add(name)
    found = defaultdict[WorkloadName, set[WorkloadName]](set)
    for (priority, is_new), names in winners.items():
        rivals = losers[priority, True] | (losers[priority, False] if is_new else set())
        for name in names:
            found[name] |= rivals - {name}
    return found
