"""What a pod's claims ask of its node: persistent volumes, and DRA devices."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gpulab.documents import Obj, dig
from gpulab.hardware.resources import Resources, quantity
from gpulab.kube.objects import Kind, deleting, labels, name, namespace
from gpulab.observe import devices, neighbours, selectors
from gpulab.observe.explanation import Explanation, no_such_object
from gpulab.observe.neighbours import Conflict, Separation
from gpulab.observe.nodes import NONE, WHOLE_CLUSTER, Names, Nodes
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, FirstPodPicks, NodeRule
from gpulab.observe.usage import DEVICE_CLASS, RESOURCE_CLAIM

CLAIM = Kind("v1", "PersistentVolumeClaim")
VOLUME = Kind("v1", "PersistentVolume")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")
CLAIM_TEMPLATE = Kind(RESOURCE_CLAIM.api_version, "ResourceClaimTemplate")
KINDS = (CLAIM, VOLUME, STORAGE_CLASS, CLAIM_TEMPLATE)

_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


@dataclass(frozen=True)
class Claim:
    """What one claim comes to."""

    rule: NodeRule | None = None
    #: It keeps the pod off every node.
    obstacle: Explanation | None = None
    #: Set where only one pod at a time may use it.
    exclusive: Separation | None = None
    users: Conflict | None = None
    unevaluated: str | None = None
    #: The scheduler has yet to bind it to a volume that exists.
    awaits_binding: bool = False
    #: Its DRA devices, where they can be counted.
    asks: Resources | None = None


def claims(pod: Obj, snapshot: Snapshot) -> Iterator[Claim]:
    for volume in pod["spec"].get("volumes") or ():
        if called := dig(volume, "persistentVolumeClaim", "claimName"):
            yield snapshot.derive(_claim, called, namespace(pod))
        elif template := dig(volume, "ephemeral", "volumeClaimTemplate"):
            called = ephemeral_claim(pod, volume)
            if snapshot.get(CLAIM, called, namespace(pod)):
                yield snapshot.derive(_claim, called, namespace(pod))
            elif template["spec"].get("storageClassName"):
                yield _unbound(template, volume["name"], snapshot)
            else:
                yield Claim(unevaluated=f"the ephemeral volume {volume['name']}")
    for entry in pod["spec"].get("resourceClaims") or ():
        asks = devices.asked(pod, entry, snapshot)
        yield Claim(asks=asks) if asks else _devices(entry, namespace(pod), snapshot)


def ephemeral_claim(pod: Obj, volume: Obj) -> str:
    return f"{pod['metadata'].get('name')}-{volume['name']}"


def claim_names(pod: Obj) -> Iterator[str]:
    """The names of the claims of a pod's persistent volumes."""
    for volume in pod["spec"].get("volumes") or ():
        if called := dig(volume, "persistentVolumeClaim", "claimName"):
            yield called
        elif volume.get("ephemeral"):
            yield ephemeral_claim(pod, volume)


def missing(kind: Kind, called: str, space: str | None, snapshot: Snapshot) -> Explanation | None:
    """An object that something names, if it is certain not to exist."""
    if not snapshot.has_read(kind) or snapshot.get(kind, called, space):
        return None
    return snapshot.derive(_no_such, kind, called, space)


def _no_such(snapshot: Snapshot, kind: Kind, called: str, space: str | None) -> Explanation:
    return no_such_object(kind.name, called, map(name, snapshot.in_namespace(kind, space)))


def _claim(snapshot: Snapshot, called: str, space: str | None) -> Claim:
    if (claim := snapshot.get(CLAIM, called, space)) is None:
        absent = missing(CLAIM, called, space, snapshot)
        return Claim(obstacle=absent) if absent else _unread(called, CLAIM)
    if deleting(claim):
        fix = f"create PersistentVolumeClaim {called} again, once it is gone"
        return Claim(obstacle=Explanation(Reason.VOLUME, fix, outlook=Outlook.NEVER))
    if not (bound := claim["spec"].get("volumeName")):
        found = _unbound(claim, called, snapshot)
    elif volume := snapshot.get(VOLUME, bound):
        fix = f"give a node that can reach volume {bound} what it asks for, or use another claim"
        found = Claim(NodeRule(Reason.VOLUME, _reach(volume, snapshot), fix))
    else:
        absent = missing(VOLUME, bound, None, snapshot)
        return Claim(obstacle=absent) if absent else _unread(called, VOLUME)
    if "ReadWriteOncePod" not in (claim["spec"].get("accessModes") or ()):
        return found
    fix = f"use another claim: only one pod at a time may use {called}"
    rule = Separation(Reason.VOLUME, fix, WHOLE_CLUSTER)
    users = neighbours.conflict(rule, snapshot.derive(_users).get((space, called), ()), snapshot)
    return replace(found, exclusive=rule, users=users)


def _unread(claim: str, kind: Kind) -> Claim:
    return Claim(unevaluated=f"the claim {claim}, since no {kind.name} was read")


def _users(snapshot: Snapshot) -> dict[tuple[str | None, str], list[Obj]]:
    found: dict[tuple[str | None, str], list[Obj]] = {}
    for pod in neighbours.placed_pods(snapshot):
        for called in claim_names(pod):
            found.setdefault((namespace(pod), called), []).append(pod)
    return found


def _reach(volume: Obj, snapshot: Snapshot) -> Names:
    """The nodes that can use a volume. Its zone labels bind only the nodes that have a zone."""
    nodes = snapshot.derive(Nodes)
    terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
    found = nodes.all if terms is None else nodes.meeting(terms)
    zoneless = nodes.all.difference(*map(nodes.labelled, _ZONE_LABELS))
    for key in filter(labels(volume).__contains__, _ZONE_LABELS):
        found &= nodes.labelled(key, labels(volume)[key].split("__")) | zoneless
    return found


def _unbound(claim: Obj, called: str, snapshot: Snapshot) -> Claim:
    if unread := [kind for kind in (VOLUME, STORAGE_CLASS) if not snapshot.has_read(kind)]:
        return _unread(called, unread[0])
    class_name = claim["spec"].get("storageClassName") or ""
    ready, provisions = serving(claim, snapshot), is_dynamic(claim, snapshot)
    if not ready and not provisions:
        fix = f"create a PersistentVolume for the claim {called}"
        absent = missing(STORAGE_CLASS, class_name, None, snapshot) if class_name else None
        return Claim(obstacle=absent or Explanation(Reason.VOLUME, fix, outlook=Outlook.NEVER))
    if not waits_for_a_pod(claim, snapshot) or SELECTED_NODE in dig(
        claim, "metadata", "annotations", default={}
    ):
        fix = f"see why the claim {called} is not bound yet"
        return Claim(obstacle=Explanation(Reason.VOLUME, fix, outlook=Outlook.UNKNOWN))
    nodes = snapshot.derive(Nodes)
    reaches = tuple(dict.fromkeys(_reach(volume, snapshot) for volume in ready))
    allowed = NONE.union(*reaches)
    if provisions:
        terms = allowed_terms(class_of(claim, snapshot))
        allowed |= nodes.meeting(terms) if terms else nodes.all
    fix = f"let StorageClass {class_name} serve a node that has what it asks for"
    # The volume is bound where the first pod goes, and the pods that share it must reach it there.
    own = f"give each pod a claim of its own, in place of {called}"
    picks = FirstPodPicks(Reason.VOLUME, own, None if provisions else Domains("volume", reaches))
    is_shared = "uid" in claim.get("metadata", {})  # an ephemeral volume's template has none
    is_anywhere = provisions and "ReadWriteMany" in claim["spec"].get("accessModes", ())
    picked = picks if is_shared and not is_anywhere else None
    return Claim(NodeRule(Reason.VOLUME, allowed, fix, picks=picked), awaits_binding=bool(ready))


def class_of(claim: Obj, snapshot: Snapshot) -> Obj:
    return snapshot.get(STORAGE_CLASS, claim["spec"].get("storageClassName")) or {}


def is_dynamic(claim: Obj, snapshot: Snapshot) -> bool:
    return bool(class_of(claim, snapshot).get("provisioner", NO_PROVISIONER) != NO_PROVISIONER)


def waits_for_a_pod(claim: Obj, snapshot: Snapshot) -> bool:
    return class_of(claim, snapshot).get("volumeBindingMode") == "WaitForFirstConsumer"


def allowed_terms(storage_class: Obj) -> list[Obj]:
    """Where a class may make volumes, as node selector terms. With none, anywhere."""
    return [
        {"matchExpressions": [r | {"operator": "In"} for r in each["matchLabelExpressions"]]}
        for each in storage_class.get("allowedTopologies") or ()
    ]


def serving(claim: Obj, snapshot: Snapshot) -> list[Obj]:
    """The volumes to which an unbound claim could be bound."""
    class_name = claim["spec"].get("storageClassName") or ""
    return [volume for volume in snapshot.all(VOLUME) if _would_serve(volume, claim, class_name)]


def _would_serve(volume: Obj, claim: Obj, class_name: str) -> bool:
    offered, wanted = volume["spec"], claim["spec"]
    if reserved := offered.get("claimRef"):
        own = claim.get("metadata", {})
        is_free = reserved.get("uid") in (None, own.get("uid"))  # else an earlier claim had it
        return is_free and all(reserved.get(key) == own.get(key) for key in ("name", "namespace"))
    size = dig(wanted, "resources", "requests", "storage", default=0)
    return (
        offered.get("storageClassName", "") == class_name
        and quantity(dig(offered, "capacity", "storage", default=0)) >= quantity(size)
        and {*wanted.get("accessModes", ())} <= {*offered.get("accessModes", ())}
        and selectors.selects(wanted.get("selector", {}), labels(volume))
    )


def _devices(entry: Obj, space: str | None, snapshot: Snapshot) -> Claim:
    """Only that all which a device claim names exists. The allocation is not worked out."""
    kind, called = RESOURCE_CLAIM, entry.get("resourceClaimName")
    if not called:
        kind, called = CLAIM_TEMPLATE, entry.get("resourceClaimTemplateName", "")
    absent = [missing(kind, called, space, snapshot)]
    spec = dig(snapshot.get(kind, called, space), "spec", default={})
    for request in dig(spec.get("spec", spec), "devices", "requests", default=[]):
        if wanted := dig(request, "exactly", "deviceClassName"):
            absent.append(missing(DEVICE_CLASS, wanted, None, snapshot))
    obstacle = next(filter(None, absent), None)
    return Claim(obstacle=obstacle, unevaluated=f"the devices of its claim {entry['name']}")


def any_awaits_binding(pods: Iterable[Obj], space: str | None, snapshot: Snapshot) -> bool:
    """Whether a scheduler must bind a claim of these pods to a volume that exists."""
    placed = (pod | {"metadata": {"namespace": space}} for pod in pods)
    return any(claim.awaits_binding for pod in placed for claim in claims(pod, snapshot))
