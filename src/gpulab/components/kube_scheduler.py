"""Reading kube-scheduler, and the ResourceQuotas that stand in front of it."""

import re

from gpulab.documents import Obj
from gpulab.kube.objects import POD, Kind, condition, is_true, owners, uid
from gpulab.observe import fit, placement, resource_quota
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
