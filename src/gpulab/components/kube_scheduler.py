"""Reading kube-scheduler, and the ResourceQuotas that stand in front of it."""

import re

from gpulab.documents import Obj
from gpulab.kube.objects import POD, Kind, condition, ended, is_true, owners, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Eviction, Gang, Observer, Refusal, Verdict, cause_in

_NAME = "default-scheduler"

# A message counts nodes by the first filter that each failed. Resources come after node
# selectors, so "Insufficient" means that the nodes which the pod would accept are full; pod
# affinity and spreading come after resources, so they mean that a node with room was ruled out.
_PHRASES = (
    ("didn't match pod", Cause.TOPOLOGY),
    ("didn't satisfy existing pods anti-affinity", Cause.TOPOLOGY),
    ("Insufficient ", Cause.CAPACITY),
    ("Too many pods", Cause.CAPACITY),
    ("cannot allocate all claims", Cause.CAPACITY),
    ("didn't match Pod's node affinity/selector", Cause.TOPOLOGY),
)


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    for pod in gang.pods:
        scheduled = condition(pod, "PodScheduled")
        if pod["spec"].get("schedulerName") == _NAME and scheduled.get("reason") == "Unschedulable":
            # The second half says why preemption does not help, which is another question.
            message = re.split(" preemption:| no new claims", scheduled["message"])[0]
            making_room = "nominatedNodeName" in pod["status"]
            refusal = Refusal(_NAME, cause_in(message, _PHRASES), message, transient=making_room)
            return Verdict(refusal=refusal)
    if sum(not ended(pod) for pod in gang.pods) < gang.size:
        attempts = [e for e in snapshot.events(gang.root) if e.get("reason", "").endswith("Create")]
        if attempts and "exceeded quota" in attempts[-1]["message"]:
            return Verdict(refusal=Refusal("ResourceQuota", Cause.QUOTA, attempts[-1]["message"]))
    return None


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != POD or not is_true(obj, "DisruptionTarget"):
        return None
    reason = condition(obj, "DisruptionTarget").get("reason", "")
    reasons = ("preemption", reason) if reason == "PreemptionByScheduler" else (reason,)
    jobs = [owner["uid"] for owner in owners(obj) if owner["kind"] == "Job"]
    return Eviction(jobs[0] if jobs else uid(obj), reasons)


OBSERVER = Observer((), _verdict, _eviction)
