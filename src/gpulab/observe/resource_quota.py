"""Pods that a namespace's ResourceQuota forbids. The API server's refusal has the numbers."""

import re
from collections.abc import Iterator
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.kube.objects import JOB, STATEFUL_SET, condition, ended, namespace
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, figure, merge_patch, number
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal

# A controller may quote the refusal in the middle of its own message.
_LIST = r"([\w./=,-]*\w)"
_EXCEEDED = re.compile(
    rf"exceeded quota: (\S+), requested: {_LIST}, used: {_LIST}, limited: {_LIST}"
)
_UNSTATED = re.compile(rf"failed quota: (\S+): must specify {_LIST}")


def of_missing_pods(gang: Gang, snapshot: Snapshot) -> Refusal | None:
    """Why a gang's controller cannot make its pods, if a ResourceQuota is the cause."""
    if (missing := gang.size - sum(not ended(pod) for pod in gang.pods)) <= 0:
        return None
    refusals = (refusal(text, gang, missing, snapshot) for text in _failures(gang.root, snapshot))
    return next(filter(None, refusals), None)


def _failures(root: Obj, snapshot: Snapshot) -> Iterator[str]:
    yield condition(root, "ReplicaFailure").get("message", "")
    for maker in (root, *snapshot.owned_by(root, JOB), *snapshot.owned_by(root, STATEFUL_SET)):
        attempts = [e for e in snapshot.events(maker) if e.get("reason", "").endswith("Create")]
        yield from (last.get("message", "") for last in attempts[-1:])


def refusal(message: str, gang: Gang, missing: int, snapshot: Snapshot) -> Refusal | None:
    if found := _EXCEEDED.search(message):
        return Refusal("ResourceQuota", _exceeded(found, gang, missing, snapshot), message)
    if found := _UNSTATED.search(message):
        fix = f"set {found[2]} on each container, as ResourceQuota {found[1]} requires"
        why = Explanation(Reason.RESOURCE_QUOTA, fix, outlook=Outlook.NEVER)
        return Refusal("ResourceQuota", why, message)
    return None


def _exceeded(found: re.Match[str], gang: Gang, missing: int, snapshot: Snapshot) -> Explanation:
    quota, space = found[1], namespace(gang.root)
    try:
        each, used, limit = (_amounts(text) for text in found.groups()[1:])
        needed = {key: used[key] + each[key] * missing for key in each}
        numbers = tuple(
            figure(f"ResourceQuota {quota}", key, each[key] * missing, used[key], limit[key])
            for key in each
        )
    except (KeyError, ValueError, ArithmeticError):  # a long event's message is cut short
        return Explanation(Reason.RESOURCE_QUOTA, f"raise ResourceQuota {quota}")
    hard = {key: number(key, total) for key, total in needed.items()}
    limits = ", ".join(f"{key}={value}" for key, value in hard.items())
    obj = {"apiVersion": "v1", "kind": "ResourceQuota"}
    command = merge_patch(obj | {"metadata": {"name": quota, "namespace": space}}, hard=hard)
    never = any(each[key] > limit[key] for key in each)
    return Explanation(
        Reason.RESOURCE_QUOTA,
        f"raise ResourceQuota {quota} to {limits}",
        command,
        numbers,
        () if never else _holders(space, {key: needed[key] - limit[key] for key in each}, snapshot),
        Outlook.NEVER if never else None,
    )


def _amounts(text: str) -> resources.Resources:
    return resources.parse(dict(pair.split("=", 1) for pair in text.split(",")))


def _holders(space: str | None, excess: dict[str, Decimal], snapshot: Snapshot) -> tuple[Obj, ...]:
    short = {key.removeprefix("requests."): amount for key, amount in excess.items()}
    placed = (pod for pods in snapshot.derive(placement.pods_by_node).values() for pod in pods)
    holding = ((pod, resources.requests(pod)) for pod in placed if namespace(pod) == space)
    return placement.holders_covering(holding, short)
