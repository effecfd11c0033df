"""Pods that a namespace's ResourceQuota forbids, by the API server's refusal or by its objects."""

import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.fields import RESOURCE_QUOTA
from gpulab.kube.objects import EVENT, POD, Kind, ended, name, namespace
from gpulab.kube.owners import is_node_bound
from gpulab.observe import selectors
from gpulab.observe.explanation import Explanation, figure, merge_patch, number
from gpulab.observe.holders import Holdings, over_limit, top_owner, workload_of
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal

# A controller may quote the refusal in the middle of its own message.
_LIST = r"([\w./=,-]*\w)"
_EXCEEDED = re.compile(
    rf"exceeded quota: (\S+), requested: {_LIST}, used: {_LIST}, limited: {_LIST}"
)
_UNSTATED = re.compile(rf"failed quota: (\S+): must specify {_LIST}")
#: A quota of one of these makes each container state it.
_MUST_STATE = re.compile(r"(?:(requests|limits)\.)?(cpu|memory)")
_ZERO = Decimal(0)


def refusal(message: str, gang: Gang, missing: int, snapshot: Snapshot) -> Refusal | None:
    """The API server's refusal of one of `missing` pods, if a ResourceQuota was the cause."""
    if found := _UNSTATED.search(message):
        return Refusal("ResourceQuota", _unstated(found[1], found[2]), message)
    if not (found := _EXCEEDED.search(message)):
        return None
    space = namespace(gang.root)
    current = snapshot.get(RESOURCE_QUOTA, found[1], space)
    metadata = {"name": found[1], "namespace": space}
    quota = {"apiVersion": "v1", "kind": RESOURCE_QUOTA.name, "metadata": metadata}
    try:
        each, used, limit = (_amounts(text) for text in found.groups()[1:])
        if snapshot.has_read(RESOURCE_QUOTA):
            used = resources.parse(dig(current, "status", "used", default={})) or used
            limit = resources.parse(dig(current, "spec", "hard", default={}))
            each = {key: n for key, n in each.items() if key in limit}
            if all(used.get(key, _ZERO) + n <= limit[key] for key, n in each.items()):
                return None  # the refusal is out of date, and the controller tries again
        asked = {key: n * missing for key, n in each.items()}
        why = _exceeded(quota, asked, used, limit, gang, snapshot)
    except (KeyError, ValueError, ArithmeticError):  # a long event's message is cut short
        why = None
    unread = Explanation(Reason.RESOURCE_QUOTA, f"raise ResourceQuota {found[1]}").doubted()
    return Refusal("ResourceQuota", why or unread, message)


def _amounts(text: str) -> Resources:
    return resources.parse(dict(pair.split("=", 1) for pair in text.split(",")))


def _unstated(quota: str, key: str) -> Explanation:
    fix = f"set {key} on each container, as ResourceQuota {quota} requires"
    return Explanation(Reason.RESOURCE_QUOTA, fix, outlook=Outlook.NEVER)


def obstacles(
    pods: Sequence[tuple[Obj, int]], gang: Gang, snapshot: Snapshot, ending: Collection[str]
) -> Iterator[Explanation]:
    """Each quota that would refuse some of these pods, which do not exist yet."""
    for quota in snapshot.in_namespace(RESOURCE_QUOTA, namespace(gang.root)):
        scoped = [(pod, count, _is_in_scope(pod, quota)) for pod, count in pods]
        if any(covered is None for _, _, covered in scoped):
            note = f"gpulab has not evaluated the scopes of ResourceQuota {name(quota)}"
            yield Explanation(Reason.RESOURCE_QUOTA).doubted(note)
            continue
        counted = [(pod, count) for pod, count, covered in scoped if covered]
        limit = resources.parse(quota["spec"].get("hard") or {})
        if lacking := [key for key in limit for pod, _ in counted if _leaves_out(pod, key)]:
            yield _unstated(name(quota), lacking[0])
        asked = resources.total({k: _charge(pod, k) * n for k in limit} for pod, n in counted)
        used = resources.parse(dig(quota, "status", "used", default={}))
        if found := _exceeded(quota, asked, used, limit, gang, snapshot, ending):
            yield found


def _is_in_scope(pod: Obj, quota: Obj) -> bool | None:
    """None if the quota has a scope that gpulab does not know."""
    rules = [{"scopeName": s, "operator": "Exists"} for s in quota["spec"].get("scopes") or ()]
    rules += dig(quota, "spec", "scopeSelector", "matchExpressions", default=[])
    ends = "activeDeadlineSeconds" in pod["spec"]
    sized = not {"cpu", "memory"}.isdisjoint(resources.requests(pod))
    marks = {"Terminating": ends, "NotTerminating": not ends}
    marks |= {"BestEffort": not sized, "NotBestEffort": sized}
    values = {scope: scope if holds else None for scope, holds in marks.items()}
    values["PriorityClass"] = pod["spec"].get("priorityClassName") or None
    if any(rule["scopeName"] not in values for rule in rules):
        return None
    return all(selectors.holds(rule, values[rule["scopeName"]]) for rule in rules)


def _leaves_out(pod: Obj, key: str) -> bool:
    if not (found := _MUST_STATE.fullmatch(key)) or pod["spec"].get("resources"):
        return False
    containers = (*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"])
    return any(dig(c, "resources", found[1] or "requests", found[2]) is None for c in containers)


def _charge(pod: Obj, key: str) -> Decimal:
    """What a pod counts against one key of a quota. An extended resource needs `requests.`."""
    if key.startswith("limits."):
        resource = key.removeprefix("limits.")
        return _ZERO if "/" in resource else resources.limits(pod).get(resource, _ZERO)
    if "/" in key and not key.startswith(("requests.", "count/pods")):
        return _ZERO
    return resources.requests(pod).get(key.removeprefix("requests.").removeprefix("count/"), _ZERO)


def _exceeded(
    quota: Obj,
    asked: Resources,
    used: Resources,
    limit: Resources,
    gang: Gang,
    snapshot: Snapshot,
    ending: Collection[str] = (),
) -> Explanation | None:
    totals = {key: used.get(key, _ZERO) + n for key, n in asked.items() if n}
    if not (hard := {key: number(key, n) for key, n in totals.items() if n > limit[key]}):
        return None
    source, space = f"ResourceQuota {name(quota)}", namespace(quota)
    found = [
        over_limit(
            figure(source, key, asked[key], used.get(key, _ZERO), limit[key]),
            snapshot.derive(_holdings, space, key),
            top_owner(gang.root, snapshot),
            ending,
        )
        for key in hard
    ]
    never = any(each.prospect is Outlook.NEVER for each in found)
    refused = snapshot.derive(_refused).get((space, name(quota)), set())
    return Explanation(
        Reason.RESOURCE_QUOTA,
        f"raise {source} to {', '.join(f'{key}={value}' for key, value in hard.items())}",
        # Another workload's controller could take what the command frees.
        merge_patch(quota, hard=hard) if refused <= {top_owner(gang.root, snapshot)} else None,
        tuple(numbers for each in found for numbers in each.numbers),
        () if never else tuple(holder for each in found for holder in each.holders),
        Outlook.NEVER if never else None,
    )


def _holdings(snapshot: Snapshot, space: str | None, key: str) -> Holdings:
    """A pod counts against a quota from its creation, though it has no node."""
    by_workload: dict[str, list[Obj]] = {}
    for pod in snapshot.in_namespace(POD, space):
        if not ended(pod) and not is_node_bound(pod):
            by_workload.setdefault(workload_of(pod, snapshot), []).append(pod)
    held = ((pods[0], sum((_charge(p, key) for p in pods), _ZERO)) for pods in by_workload.values())
    return Holdings(held, snapshot)


def _refused(snapshot: Snapshot) -> dict[tuple[str | None, str], set[str]]:
    """For each quota, the submitted objects whose controllers it refused at their last attempt."""
    found: dict[tuple[str | None, str], set[str]] = {}
    for event in snapshot.all(EVENT):
        if refused := _EXCEEDED.search(event.get("message", "")):
            about, space = event["involvedObject"], namespace(event)
            maker = snapshot.get(Kind.of(about), about["name"], space)
            if maker and refused[0] in last_attempt(maker, snapshot):
                found.setdefault((space, refused[1]), set()).add(top_owner(maker, snapshot))
    return found


def last_attempt(maker: Obj, snapshot: Snapshot) -> str:
    """What a controller reported of its last attempt to create a pod."""
    attempts = [e for e in snapshot.events(maker) if e.get("reason", "").endswith("Create")]
    return str(attempts[-1].get("message", "")) if attempts else ""
