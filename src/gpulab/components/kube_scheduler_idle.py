"""How to tell that nothing is left to decide for kube-scheduler."""

import re

from gpulab.components.idle import SENTINEL, Barrier, sentinel_pod, since
from gpulab.components.kube_scheduler import NAME
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube.objects import NODE, POD, condition, name, namespace
from gpulab.observe import packing, placement, selectors
from gpulab.observe.snapshot import Snapshot

_OF_ROOM = re.compile("Insufficient |Too many pods|taint|were unschedulable|node affinity/selector")


class KubeSchedulerBarrier(Barrier):
    def sync(self) -> str | None:
        if not (waiting := _waiting(self.cluster.snapshot())):
            return None
        # It tries a new pod before those that it refused earlier, and at least one of those before
        # the next new one comes. The last sentinel covers the binding, which follows a pod's cycle.
        # Room is quicker to count than to ask about, so only other refusals take a sentinel each.
        for _ in range(2 + sum(not _is_about_room(pod) for pod in waiting)):
            self._await_refusal()
        cluster = self.cluster.snapshot()
        for pod in _waiting(cluster):
            if dig(pod, "status", "nominatedNodeName"):
                return f"kube-scheduler is making room for {namespace(pod)}/{name(pod)}"
            if _is_about_room(pod) and _has_room(pod, cluster):
                return f"kube-scheduler has not tried {namespace(pod)}/{name(pod)} again"
        return None

    def _await_refusal(self) -> None:
        ref = self._ref(POD)
        self.kube.delete(ref, grace=0)
        asked = self._make(sentinel_pod(ref, NAME, {}, {}))

        def refused(cluster: Snapshot) -> bool:
            return bool(found := since(asked, cluster)) and placement.was_refused(found)

        self.cluster.wait_for("kube-scheduler's refusal of a sentinel pod", refused)


def _waiting(cluster: Snapshot) -> list[Obj]:
    refused = filter(placement.was_refused, cluster.all(POD))
    return [
        pod for pod in refused if pod["spec"]["schedulerName"] == NAME and name(pod) != SENTINEL
    ]


def _is_about_room(pod: Obj) -> bool:
    """Whether each node was ruled out by its labels, its taints or what it has free."""
    message = condition(pod, "PodScheduled").get("message", "")
    counted = re.split(" preemption:| no new claims", message)[0].partition("available: ")[2]
    return bool(counted) and all(map(_OF_ROOM.search, re.split(r", (?=\d+ )", counted)))


def _has_room(pod: Obj, cluster: Snapshot) -> bool:
    """If so, its refusal is out of date. What comes of it is still for kube-scheduler to say."""
    wanted, rooms = resources.requests(pod), cluster.derive(packing.rooms)
    return any(
        resources.fits(wanted, rooms[name(node)].free)
        and selectors.accepts(pod["spec"], node)
        and not selectors.untolerated(pod["spec"], node)
        for node in cluster.all(NODE)
    )
