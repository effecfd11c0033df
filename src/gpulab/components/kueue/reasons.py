"""Why Kueue has not admitted a Workload, from what it wrote and the objects that it read."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches

from gpulab.components.kueue import api, quota
from gpulab.components.kueue.api import LOCAL_QUEUE, RESOURCE_FLAVOR, WORKLOAD
from gpulab.documents import Obj, dig
from gpulab.kube.objects import NAMESPACE, condition, is_true, labels, name, namespace
from gpulab.observe import claims, exclusions, selectors, unevaluated
from gpulab.observe.explanation import (
    Explanation,
    amount,
    figure,
    json_patch,
    kubectl,
    merge_patch,
    number,
)
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Refusal, reason_in
from gpulab.support.text import some

#: The reasons of the gate UnadmittedWorkloadsObservability that say enough by themselves.
#: WaitingForQuota does not: Kueue also gives it when others' pods fill a topology.
_CONDITIONS = {
    "WaitingForPreemptedWorkloads": Reason.QUOTA_IN_USE,
    "ExceedsMaxQuota": Reason.QUOTA_TOO_SMALL,
    "TopologyPlacementFailed": Reason.NO_DOMAIN,
    "WaitingForPodsReady": Reason.NOT_READY,
    "AdmissionGated": Reason.ADMISSION_CHECK,
}
# A message has a part for each flavor. The flavor that came nearest decides.
_PHRASES = (
    ("Exceeded the PodsReady timeout", Reason.NOT_READY),
    ("to be in PodsReady condition", Reason.NOT_READY),
    ("doesn't match ClusterQueue selector", Reason.NAMESPACE_NOT_ALLOWED),
    ("didn't satisfy LimitRange", Reason.LIMIT_RANGE),
    ("is not mapped in DRA configuration", Reason.RESOURCE_NOT_COVERED),
    ("admission check", Reason.ADMISSION_CHECK),
    ("unavailable in ClusterQueue", Reason.RESOURCE_NOT_COVERED),
    ("doesn't allow to fit", Reason.NO_DOMAIN),
    ("allows to fit only", Reason.NO_DOMAIN),
    ("insufficient unused quota", Reason.QUOTA_IN_USE),
    ("borrowing limit for", Reason.QUOTA_IN_USE),
    ("no longer fits after processing", Reason.QUOTA_IN_USE),
    ("has overlapping preemption targets", Reason.QUOTA_IN_USE),
    ("insufficient quota", Reason.QUOTA_TOO_SMALL),
    ("no topology domains at level", Reason.SELECTOR),
    ("untolerated taint", Reason.TAINT),
    ("doesn't match node affinity", Reason.SELECTOR),
    (" TopologyAwareScheduling", Reason.NO_SUCH_TOPOLOGY),
    ("does not contain the requested level", Reason.NO_SUCH_TOPOLOGY),
)
_LOST_CYCLE = ("no longer fits after processing", "has overlapping preemption targets")
_PASSING = ("Pending the preemption of", "Pending the migration of", *_LOST_CYCLE)
_INACTIVE = {
    "FlavorNotFound": Reason.NO_SUCH_FLAVOR,
    "TopologyNotFound": Reason.NO_SUCH_TOPOLOGY,
    "AdmissionCheckNotFound": Reason.ADMISSION_CHECK,
    "AdmissionCheckInactive": Reason.ADMISSION_CHECK,
}
_NO_QUEUE = re.compile(
    r"(Local|Cluster)Queue \S* (doesn't exist|not found|is terminating or missing)"
)
_STOPPED = re.compile(r"Queue (\S+ )?is (inactive|stopped)$")
_POD_SET = re.compile(r"couldn't assign flavors to pod set \S+: ")
#: For these, the flavors and their quotas show more than the message does.
_BY_FLAVORS = (
    Reason.QUOTA_IN_USE,
    Reason.QUOTA_TOO_SMALL,
    Reason.NO_DOMAIN,
    Reason.SELECTOR,
    Reason.TAINT,
    Reason.NO_SUCH_TOPOLOGY,
)
_NAME = r"[\w./-]*\w"
_VOCABULARY = unevaluated.vocabulary(
    _POD_SET.pattern,
    rf"insufficient unused quota(?: in cohort)? for {_NAME} in flavor {_NAME}"
    r"(?:, \S+ more needed)?",
    rf"insufficient quota for {_NAME} in flavor {_NAME}(?: in ClusterQueue|, [^>]*> maximum "
    r"capacity \([^)]*\))?",
    rf"borrowing limit for {_NAME} in flavor {_NAME} exceeded",
    rf"resource {_NAME} unavailable in ClusterQueue",
    rf"flavor {_NAME} doesn't match node affinity",
    rf"untolerated taint &?(?:Taint)?\{{[^}}]*\}} in flavor {_NAME}",
    r'Flavor "[^"]*" (?:(?:does not support|supports only) TopologyAwareScheduling'
    r"|does not contain the requested level)",
    r'topology "[^"]*" (?:doesn\'t allow to fit any|allows to fit only \d+ out) of \d+ pod\(s\)',
    r"Total nodes: \d+; excluded:",
    r'(?:nodeSelector|affinity|topologyDomain|taint "[^"]*"|resource "[^"]*"): \d+',
    rf"no topology domains at level:? {_NAME}",
    r"Pending the (?:preemption|migration) of \d+ workload\(s\)",
    r"Workload no longer fits after processing another workload",
    r"Workload has overlapping preemption targets with another workload"
    r"(?:, but will fit after these preemptions complete)?",
)


def stated(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    """The refusal that Kueue wrote on this very Workload, unless it is out of date."""
    reserved = condition(workload, "QuotaReserved")
    if reserved.get("status") == "True" and not is_true(workload, "Evicted"):
        return _unchecked(workload)
    if reserved.get("status") != "False":
        return None
    message, queues = reserved["message"], api.queues_of(workload, snapshot)
    if held := next(_held(workload, queues), None):
        return Refusal("kueue", held, message)
    if _NO_QUEUE.search(message) or _STOPPED.search(message):
        return _unusable_queue(workload, queues, message, snapshot)
    if message.startswith(("Preempted to accommodate", "The workload is deactivated")):
        return None  # Kueue has not looked at this Workload since
    # Only the last pod set that a message names can be one that no preemption would make fit.
    last = _POD_SET.split(message)[-1]
    said = _CONDITIONS.get(reserved["reason"]) or reason_in(last, _PHRASES)
    if reserved["reason"] == "PendingEvaluation" and said is Reason.UNEXPLAINED:
        return None
    if reserved["reason"] == "WaitingForQuota" and said is Reason.UNEXPLAINED:
        said = Reason.QUOTA_IN_USE
    passing = any(phrase in message for phrase in _PASSING)
    if said in _BY_FLAVORS:
        unknown = unevaluated.in_message(message, _VOCABULARY)
        why = Explanation(said)
        return Refusal("kueue", why, message, False, passing, True, unevaluated=unknown)
    return Refusal("kueue", _explained(said, message, snapshot), message, transient=passing)


def gates(workload: Obj, queues: list[Obj], snapshot: Snapshot) -> Iterator[Explanation]:
    """All that keeps a Workload from its queue's flavors. Kueue names only the first."""
    yield from _held(workload, queues)
    queue, space = queues[1], snapshot.get(NAMESPACE, namespace(workload))
    if absent := _missing_flavors(queue, snapshot):
        yield Explanation(Reason.NO_SUCH_FLAVOR, f"create ResourceFlavor {some(absent)}")
    stated = "doesn't match ClusterQueue selector" in condition(workload, "QuotaReserved").get(
        "message", ""
    )
    selector = queue["spec"].get("namespaceSelector")
    if stated or (space and not selectors.selects(selector, labels(space))):
        yield _not_allowed(workload, queue)
    if uncovered := _not_covered(workload, queue, snapshot):
        # Kueue can be told to ignore a resource, which shows only in what it has counted.
        is_certain = dig(workload, "status", "resourceRequests")
        yield (
            uncovered if is_certain else uncovered.doubted("Kueue has not counted its requests yet")
        )


def _missing_flavors(queue: Obj, snapshot: Snapshot) -> list[str]:
    named = dict.fromkeys(flavor for flavor, _ in quota.quotas(queue))
    return [flavor for flavor in named if claims.missing(RESOURCE_FLAVOR, flavor, None, snapshot)]


def lost_a_cycle(refusal: Refusal) -> bool:
    """Another Workload took what it needed in the same cycle, so Kueue put it back in its queue."""
    return any(phrase in refusal.message for phrase in _LOST_CYCLE)


def _unchecked(workload: Obj) -> Refusal | None:
    checks = dig(workload, "status", "admissionChecks", default=[])
    if not (waiting := [check for check in checks if check["state"] != "Ready"]):
        return None
    queue = workload["status"]["admission"]["clusterQueue"]
    names = some(check["name"] for check in waiting)
    fix = f"see why {names} has not passed it, or take that check off ClusterQueue {queue}"
    said = (
        f"admission check {check['name']} is {check['state']}: {check['message']}".rstrip(": ")
        for check in waiting
    )
    return Refusal("kueue", Explanation(Reason.ADMISSION_CHECK, fix), ", ".join(said))


def _held(workload: Obj, queues: list[Obj]) -> Iterator[Explanation]:
    if workload["spec"].get("active") is False:
        fix = f"activate Workload {name(workload)}"
        yield Explanation(Reason.DEACTIVATED, fix, merge_patch(workload, active=True))
    for queue in queues:
        if queue["spec"].get("stopPolicy", "None") != "None":
            fix = f"start {queue['kind']} {name(queue)} again"
            yield Explanation(Reason.QUEUE_STOPPED, fix, merge_patch(queue, stopPolicy="None"))


def _unusable_queue(
    workload: Obj, queues: list[Obj], message: str, snapshot: Snapshot
) -> Refusal | None:
    if len(queues) == 2:
        if (active := condition(queues[1], "Active")).get("status") != "False":
            return None
        reason = _INACTIVE.get(active["reason"], Reason.UNEXPLAINED)
        fix = f"create or repair what ClusterQueue {name(queues[1])} names"
        if active["reason"] == "Stopped":  # it has just been started
            return None
        return Refusal("kueue", Explanation(reason, fix), f"{message}: {active['message']}")
    if not _NO_QUEUE.search(message):
        return Refusal("kueue", Explanation(Reason.UNEXPLAINED), message)
    if queues:
        fix = f"create ClusterQueue {queues[0]['spec'].get('clusterQueue')}"
    else:
        wanted, space = workload["spec"].get("queueName", ""), namespace(workload)
        there = sorted(name(q) for q in snapshot.all(LOCAL_QUEUE) if namespace(q) == space)
        fix = f"create LocalQueue {wanted} in namespace {space}"
        if others := get_close_matches(wanted, there, n=1) or there:
            fix = f"name the queue {some(others, 'or')}, or {fix}"
    return Refusal("kueue", Explanation(Reason.NO_SUCH_QUEUE, fix), message)


def _explained(said: Reason, message: str, snapshot: Snapshot) -> Explanation:
    """For a refusal that `gates` may then explain better."""
    match said:
        case Reason.RESOURCE_NOT_COVERED if "DRA" in message:
            return Explanation(said, "add its DeviceClass to Kueue's resources.deviceClassMappings")
        case Reason.LIMIT_RANGE:
            return Explanation(said, "ask for what the namespace's LimitRange allows")
        case Reason.NOT_READY:
            return _not_ready(message, snapshot)
        case Reason.ADMISSION_CHECK:
            return Explanation(said, "see why the controller of that check has not passed it")
    return Explanation(said)


def _not_covered(workload: Obj, queue: Obj, snapshot: Snapshot) -> Explanation | None:
    """The resources that it asks for and its queue has no quota of. Pods need none."""
    covered = {resource for _, resource in quota.quotas(queue)} | {"pods"}
    missing = {r: n for r, n in sorted(api.asked(workload).items()) if r not in covered}
    if not missing:
        return None
    source, zero = f"ClusterQueue {name(queue)}", Decimal(0)
    numbers = tuple(
        replace(figure(source, r, n, zero, zero), text=f"{amount(r, n)} requested, with no quota")
        for r, n in missing.items()
    )
    in_pods = api.asked({"spec": workload["spec"]})
    if typo := exclusions.unknown_resource(missing.keys() & in_pods.keys(), snapshot):
        return Explanation(Reason.RESOURCE_NOT_COVERED, typo.fix, numbers=numbers)
    groups, patch = queue["spec"].get("resourceGroups", []), list[tuple[str, object]]()
    if groups:
        places = range(len(groups[0]["flavors"]))
        for resource, n in missing.items():
            patch.append(("/spec/resourceGroups/0/coveredResources/-", resource))
            entry = {"name": resource, "nominalQuota": number(resource, n)}
            patch += ((f"/spec/resourceGroups/0/flavors/{at}/resources/-", entry) for at in places)
    fix = f"give {source} a quota of at least {some(amount(r, n) for r, n in missing.items())}"
    command = json_patch(queue, patch) if patch else None
    return Explanation(Reason.RESOURCE_NOT_COVERED, fix, command, numbers)


def _not_allowed(workload: Obj, queue: Obj) -> Explanation:
    space, selector = namespace(workload), queue["spec"].get("namespaceSelector")
    if selector is None:
        fix = f"give ClusterQueue {name(queue)} a namespaceSelector: with none, it admits nothing"
        return Explanation(
            Reason.NAMESPACE_NOT_ALLOWED, fix, merge_patch(queue, namespaceSelector={})
        )
    wanted = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    by_name = any(label.startswith("kubernetes.io/metadata.name=") for label in wanted)
    if by_name or selector.get("matchExpressions"):
        fix = f"let the namespaceSelector of ClusterQueue {name(queue)} match namespace {space}"
        return Explanation(Reason.NAMESPACE_NOT_ALLOWED, fix)
    obj = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}}
    fix = f"label namespace {space} with {some(wanted)}"
    return Explanation(
        Reason.NAMESPACE_NOT_ALLOWED, fix, kubectl("label", obj, "--overwrite", *wanted)
    )


def _not_ready(message: str, snapshot: Snapshot) -> Explanation:
    if "timeout" in message:
        fix = "see why its pods did not become ready in time"
        return Explanation(Reason.NOT_READY, fix).doubted()
    admitted = filter(api.holds_quota, snapshot.all(WORKLOAD))
    unready = tuple(each for each in admitted if not is_true(each, "PodsReady"))
    return Explanation(Reason.NOT_READY, "see why their pods are not ready", holders=unready)
