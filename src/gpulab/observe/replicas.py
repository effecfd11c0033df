"""A replica's siblings: the pods of its own Deployment or StatefulSet, which never end for it."""

from dataclasses import replace
from math import floor

from gpulab.documents import Obj, dig
from gpulab.kube.objects import (
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    Ref,
    is_true,
    owners,
    uid,
)
from gpulab.observe import fit, placement
from gpulab.observe.explanation import Explanation
from gpulab.observe.holders import REPLICATED
from gpulab.observe.placement import Rooms
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Request
from gpulab.support.text import counted

_STRATEGY = "set its strategy to Recreate, or its maxUnavailable to 1 and maxSurge to 0"


def own_tenants(snapshot: Snapshot, owner: str) -> frozenset[str]:
    """The keys of the tenants that one submitted object has on nodes, and is not stopping."""
    return frozenset(t.key for t in snapshot.derive(Rooms).owned.get(owner, ()) if not t.stopping)


def ahead_of(gang: Gang, snapshot: Snapshot) -> Gang | None:
    """The unplaced replica of a StatefulSet, until whose start this replica gets no pod."""
    is_ordered = dig(gang.root, "spec", "podManagementPolicy") != "Parallel"
    if gang.pods or Kind.of(gang.root) != STATEFUL_SET or not is_ordered:
        return None
    waiting = filter(placement.is_unplaced, snapshot.owned_by(gang.root, POD))
    return next((replace(gang, pods=[pod]) for pod in waiting), None)


def in_a_rollout(
    gang: Gang, request: Request, own: frozenset[str], snapshot: Snapshot
) -> tuple[Explanation, bool] | None:
    """Explain a new pod for which only its older pods could make room, and say if that lasts."""
    if Kind.of(gang.root) != DEPLOYMENT or not gang.pods:
        return None
    sets = snapshot.owned_by(gang.root, REPLICA_SET)
    pods = [pod for each in sets for pod in snapshot.owned_by(each, POD)]
    newest = max(sets, key=_revision, default=None)
    if newest is None or all(owner["uid"] != uid(newest) for owner in owners(gang.pods[0])):
        return None
    older = own & {uid(pod) for pod in pods if owners(pod)[0]["uid"] != uid(newest)}
    without = fit.explain(request, snapshot, own - older).obstacle if older else None
    if not older or (without and without.prospect is not Outlook.TURN):
        return None
    wanted = gang.root["spec"].get("replicas", 1)
    allowed = dig(gang.root, "spec", "strategy", "rollingUpdate", "maxUnavailable", default=0)
    if isinstance(allowed, str):
        allowed = floor(int(allowed.rstrip("%")) * wanted / 100)
    # The controller stops an older pod as soon as it has more ready pods than it must keep.
    can_stop = sum(is_true(pod, "Ready") for pod in pods) > wanted - allowed
    fix = _STRATEGY if not allowed else "set its strategy to Recreate, or raise its maxUnavailable"
    note = "only its own older pods could make room, and they stop only once this one is ready"
    found = Explanation(Reason.ROLLOUT, fix, notes=(note,))
    return (replace(found, outlook=Outlook.UNKNOWN, notes=()) if can_stop else found), not can_stop


def _revision(replica_set: Obj) -> int:
    key = "deployment.kubernetes.io/revision"
    return int(dig(replica_set, "metadata", "annotations", key, default=0))


def among_siblings(
    found: Explanation, gang: Gang, request: Request, own: frozenset[str], snapshot: Snapshot
) -> Explanation:
    """One replica's turn is certain only if all that wait with it would fit too."""
    if Kind.of(gang.root) not in REPLICATED or found.prospect is not Outlook.TURN:
        return found
    unmade = gang.root["spec"].get("replicas", 1) - len(own) if not gang.pods else 0
    waiting = max(snapshot.derive(_waiting, Ref.of(gang.root)), unmade)
    if gang.size != sum(count for _, count in request.pods):  # they are admitted as one group
        return found
    if waiting > 1 and found.reason.family is Cause.QUOTA:
        own_pods = len(own) if Kind.of(gang.root) == DEPLOYMENT else 0
        if any(each.asked * (own_pods + waiting) > each.limit for each in found.numbers):
            return found.doubted(f"the quota cannot hold all of its {waiting} waiting replicas")
    if waiting > 1:
        every = replace(request, pods=[(pod, waiting) for pod, _ in request.pods], domains=None)
        together = fit.explain(every, snapshot, own).obstacle
        if together and together.prospect is not Outlook.TURN:
            return found.doubted(f"not all of its {counted(waiting, 'waiting replica')} can fit")
        return replace(found, command=None)  # it would make room for only one of them
    return found


def _waiting(snapshot: Snapshot, ref: Ref) -> int:
    root = snapshot.get(ref.kind, ref.name, ref.namespace)
    makers = [root, *snapshot.owned_by(root, REPLICA_SET)] if root else []
    return sum(placement.is_unplaced(p) for maker in makers for p in snapshot.owned_by(maker, POD))
