"""Reading kube-scheduler and the API server in front of it, and telling when it is idle."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf

from gpulab.components.idle import SENTINEL, Barrier, sentinel_pod, since
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube.objects import POD, Kind, condition, is_true, name, namespace, owners, uid
from gpulab.observe import claims, creation, neighbours, placement, unevaluated
from gpulab.observe.explanation import Explanation, no_such_object
from gpulab.observe.nodes import Nodes
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import (
    Eviction,
    Gang,
    Observer,
    Phrases,
    Refusal,
    Request,
    Stage,
    Verdict,
    reason_in,
)

NAME = "default-scheduler"
#: How the names of kube-scheduler's other profiles start on GKE.
_GKE_PROFILES = "gke.io/"

# A message counts nodes by the first filter that each failed, so the last filter that it names is
# the one that stopped the node which came nearest. Other schedulers run these filters too.
AFTER_RESOURCES = (
    ("anti-affinity rules", Reason.ANTI_AFFINITY),
    ("didn't match pod affinity", Reason.POD_AFFINITY),
    ("didn't match pod ", Reason.NO_DOMAIN),
    ("cannot allocate all claims", Reason.NODES_FULL),
    (" PersistentVolume", Reason.VOLUME),
    ("volume node affinity", Reason.VOLUME),
    ("available volume zone", Reason.VOLUME),
    ("max volume count", Reason.VOLUME),
    ("persistent volumes to bind", Reason.VOLUME),
    ("have free ports", Reason.HOST_PORT),
)
PHRASES = (
    *AFTER_RESOURCES,
    (" Insufficient ", Reason.NODES_FULL),
    ("Too many pods", Reason.NODES_FULL),
    ("didn't match Pod's node affinity/selector", Reason.SELECTOR),
    ("untolerated taint", Reason.TAINT),
    ("were unschedulable", Reason.TAINT),
)
#: The words of each filter that gpulab evaluates.
EVALUATED = (
    r"\d+/\d+ nodes are (?:un)?available",
    r"no nodes available to schedule pods",
    r"Insufficient [\w./-]*\w",
    r"Too many pods",
    r"node\(s\) had untolerated taint(?:\(s\)| \{[^}]*\})",
    r"node\(s\) were unschedulable",
    r"node\(s\) didn't match Pod's node affinity/selector",
    r"node\(s\) didn't satisfy plugin\(s\) \[(?: ?NodeAffinity| ?VolumeBinding)+\]",
    r"node\(s\) didn't have free ports for the requested pod ports",
    r"node\(s\) didn't (?:match pod|satisfy existing pods) (?:anti-)?affinity rules",
    r"node\(s\) didn't match PersistentVolume's node affinity",
    r"node\(s\) had (?:volume node affinity conflict|no available volume zone)",
    r"node\(s\) didn't find available persistent volumes to bind",
    r"node(?:\(s\) unavailable due to| has pod using) PersistentVolumeClaim with "
    r"(?:the same name and )?ReadWriteOncePod access mode(?: already in-use by another pod)?",
    r'persistentvolumeclaim "[^"]*" (?:not found|is being deleted)',
    r"pod has unbound immediate PersistentVolumeClaims(?:\. not found)?",
)
_VOCABULARY = unevaluated.vocabulary(*EVALUATED)
_NO_CLAIM = re.compile(r'persistentvolumeclaim "([^"]*)" not found')
_FIXES = {
    Reason.ANTI_AFFINITY: "make its anti-affinity preferred, not required",
    Reason.POD_AFFINITY: "make its pod affinity preferred, not required",
    Reason.NO_DOMAIN: "loosen its topology constraint or spreading",
    Reason.TOO_LARGE: "ask for less in each pod",
    Reason.SELECTOR: "loosen its node selector or affinity",
    Reason.TAINT: "tolerate the nodes' taints",
}

_OF_ROOM = re.compile("Insufficient |Too many pods|taint|were unschedulable|node affinity/selector")


def at_nodes(
    scheduler: str,
    message: str,
    pods: Sequence[Obj],
    snapshot: Snapshot,
    phrases: Phrases = PHRASES,
    vocabulary: re.Pattern[str] = _VOCABULARY,
) -> Refusal:
    """The refusal of a scheduler that found no node for these pods, as its message states it."""
    reason = reason_in(message, phrases)
    why, stated_only = Explanation(reason, _FIXES.get(reason)), True
    if claim := _NO_CLAIM.search(message):
        why, stated_only = (
            no_such_object(claims.CLAIM.name, claim[1]),
            snapshot.has_read(claims.CLAIM),
        )
    return Refusal(
        scheduler,
        why,
        message,
        stated_only=stated_only,
        at_nodes=True,
        unevaluated=unevaluated.in_message(message, vocabulary, pods),
    )


def is_own_name(scheduler: str) -> bool:
    """Whether a pod's `schedulerName` is known to mean kube-scheduler."""
    return scheduler == NAME or scheduler.startswith(_GKE_PROFILES)


def unseen_by_scheduler(templates: Iterable[Obj]) -> tuple[str, ...]:
    """For pods that do not exist yet: the rules of their scheduler, unless it is kube-scheduler."""
    names = dict.fromkeys(pod["spec"].get("schedulerName") or NAME for pod in templates)
    others = (each for each in names if not is_own_name(each))
    return tuple(f"the rules of {each}, which has not seen its pods yet" for each in others)


def unmade_pods(gang: Gang, snapshot: Snapshot) -> list[tuple[Obj, int]]:
    """The template and the number of the pods that the API server has refused a gang, if known."""
    refused = creation.refusal(gang, snapshot)
    template = creation.template_of(refused[1]) if refused else None
    return [(template, creation.missing_pods(gang))] if template else []


def _verdict(
    gang: Gang, pods: Sequence[Obj], refused: Iterable[Obj], snapshot: Snapshot
) -> Verdict | None:
    """`pods` are a gang's pods that have no node. It is whole only once they all have one."""
    if (pod := next(iter(refused), None)) is None:
        return None
    scheduled = condition(pod, "PodScheduled")
    message = _without_preemption(scheduled.get("message") or scheduled.get("reason", ""))
    refusal = at_nodes(pod["spec"]["schedulerName"], message, [pod], snapshot)
    if node := pod["status"].get("nominatedNodeName"):
        passing = placement.is_making_room(node, snapshot) or _has_room(pod, snapshot)
        refusal = replace(refusal, transient=passing)
    needed = [*((each, 1) for each in pods), *unmade_pods(gang, snapshot)]
    request = Request(needed, no_preemption=_no_preemption(pod, snapshot))
    return Verdict(refusal=refusal, requests=[request])


def _without_preemption(message: str) -> str:
    """A message's second half says why preemption does not help, which is another question."""
    return re.split(" preemption:| no new claims", message)[0]


def _no_preemption(pod: Obj, snapshot: Snapshot) -> str | None:
    spec = pod["spec"]
    if spec.get("preemptionPolicy") != "Never":
        return None
    if spec.get("priority", 0) <= snapshot.derive(_lowest_priority):
        return None
    policy = f"PriorityClass {spec.get('priorityClassName')} has preemptionPolicy: Never"
    return f"it does not preempt pods of lower priority, since {policy}"


def _lowest_priority(snapshot: Snapshot) -> float:
    placed = neighbours.placed_pods(snapshot)
    return min((pod["spec"].get("priority", 0) for pod in placed), default=inf)


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != POD or not is_true(obj, "DisruptionTarget"):
        return None
    reason = condition(obj, "DisruptionTarget").get("reason", "")
    reasons = ("preemption", reason) if reason == "PreemptionByScheduler" else (reason,)
    jobs = [owner["uid"] for owner in owners(obj) if owner["kind"] == "Job"]
    return Eviction(jobs[0] if jobs else uid(obj), reasons)


class KubeScheduler(Observer):
    eviction = staticmethod(_eviction)

    def verdict(self, gang: Gang, snapshot: Snapshot) -> Verdict | None:
        pods = [pod for pod in gang.pods if placement.is_unplaced(pod)]
        ours = [pod for pod in pods if pod["spec"].get("schedulerName") == NAME]
        return _verdict(gang, ours, filter(placement.was_refused, ours), snapshot)


class UnknownScheduler(Observer):
    """Any scheduler that gpulab has no observer for. They all write `PodScheduled`."""

    stage = Stage.UNKNOWN_SCHEDULER

    def verdict(self, gang: Gang, snapshot: Snapshot) -> Verdict | None:
        def was_refused(pod: Obj) -> bool:
            said = condition(pod, "PodScheduled")
            return said.get("status") == "False" and said.get("reason") != "SchedulingGated"

        pods = [pod for pod in gang.pods if placement.is_unplaced(pod)]
        theirs = [pod for pod in pods if pod["spec"].get("schedulerName", NAME) != NAME]
        return _verdict(gang, theirs, filter(was_refused, theirs), snapshot)


class ApiServer(Observer):
    """The API server's refusal of a pod, which the pod's controller reports."""

    stage = Stage.POD_CREATION

    def verdict(self, gang: Gang, snapshot: Snapshot) -> Verdict | None:
        if not (found := creation.refusal(gang, snapshot)):
            return None
        pods = unmade_pods(gang, snapshot)
        request = Request(pods, unevaluated=unseen_by_scheduler(pod for pod, _ in pods))
        return Verdict(refusal=found[0], templates=pods, requests=[request] if pods else ())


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
    counted = _without_preemption(message).partition("available: ")[2]
    return bool(counted) and all(map(_OF_ROOM.search, re.split(r", (?=\d+ )", counted)))


def _has_room(pod: Obj, cluster: Snapshot) -> bool:
    """If so, its refusal is out of date. What comes of it is still for kube-scheduler to say."""
    nodes = cluster.derive(Nodes)
    usable = nodes.selected(pod["spec"]) & nodes.tolerated(pod["spec"])
    return bool(cluster.derive(placement.Rooms).fitting(resources.requests(pod), usable))
