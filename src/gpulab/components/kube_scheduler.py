"""Reading kube-scheduler and the ResourceQuotas in front of it, and telling when it is idle."""

import re

from gpulab.components.idle import SENTINEL, Barrier, sentinel_pod, since
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube.objects import NODE, POD, Kind, condition, is_true, name, namespace, owners, uid
from gpulab.observe import fit, placement, resource_quota, selectors
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Eviction, Gang, Observer, Refusal, Verdict, reason_in

NAME = "default-scheduler"
_VOLUMES_AND_PORTS = (
    " PersistentVolume",
    "volume node affinity",
    "available volume zone",
    "max volume count",
    "persistent volumes to bind",
    "have free ports",
)

# A message counts nodes by the first filter that each failed, so the last filter that it names is
# the one that stopped the node which came nearest. Other schedulers run these filters too.
AFTER_RESOURCES = (
    ("anti-affinity rules", Reason.ANTI_AFFINITY),
    ("didn't match pod ", Reason.NO_DOMAIN),
    ("cannot allocate all claims", Reason.NODES_FULL),
    *((phrase, Reason.UNEXPLAINED) for phrase in _VOLUMES_AND_PORTS),
)
PHRASES = (
    *AFTER_RESOURCES,
    (" Insufficient ", Reason.NODES_FULL),
    ("Too many pods", Reason.NODES_FULL),
    ("didn't match Pod's node affinity/selector", Reason.SELECTOR),
    ("untolerated taint", Reason.TAINT),
    ("were unschedulable", Reason.TAINT),
)
_FIXES = {
    Reason.ANTI_AFFINITY: "make its anti-affinity preferred, not required",
    Reason.NO_DOMAIN: "loosen its topology constraint, pod affinity or spreading",
    Reason.TOO_LARGE: "ask for less in each pod",
    Reason.SELECTOR: "loosen its node selector or affinity",
    Reason.TAINT: "tolerate the nodes' taints",
}

_OF_ROOM = re.compile("Insufficient |Too many pods|taint|were unschedulable|node affinity/selector")


def stated(reason: Reason) -> Explanation:
    """A reason as a message gives it, with no numbers to show that waiting will help."""
    outlook = Outlook.UNKNOWN if reason.outlook is Outlook.TURN else None
    return Explanation(reason, _FIXES.get(reason), outlook=outlook)


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    ours = (pod for pod in gang.pods if pod["spec"].get("schedulerName") == NAME)
    if pod := next(filter(placement.was_refused, ours), None):
        # The second half says why preemption does not help, which is another question.
        said = condition(pod, "PodScheduled")["message"]
        message = re.split(" preemption:| no new claims", said)[0]
        derived, making_room = (
            fit.explain([(pod, 1)], snapshot),
            "nominatedNodeName" in pod["status"],
        )
        why = stated(reason_in(message, PHRASES))
        return Verdict(refusal=Refusal.of(NAME, message, why, derived, making_room))
    refusal = resource_quota.of_missing_pods(gang, snapshot)
    return Verdict(refusal=refusal) if refusal else None


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != POD or not is_true(obj, "DisruptionTarget"):
        return None
    reason = condition(obj, "DisruptionTarget").get("reason", "")
    reasons = ("preemption", reason) if reason == "PreemptionByScheduler" else (reason,)
    jobs = [owner["uid"] for owner in owners(obj) if owner["kind"] == "Job"]
    return Eviction(jobs[0] if jobs else uid(obj), reasons)


class KubeScheduler(Observer):
    verdict = staticmethod(_verdict)
    eviction = staticmethod(_eviction)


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
    wanted, rooms = resources.requests(pod), cluster.derive(placement.rooms)
    return any(
        resources.fits(wanted, rooms[name(node)].free)
        and selectors.accepts(pod["spec"], node)
        and not selectors.untolerated(pod["spec"], node)
        for node in cluster.all(NODE)
    )
