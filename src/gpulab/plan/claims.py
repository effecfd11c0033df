"""Volumes and DRA devices in a copy, which has no driver for either."""

from collections.abc import Iterator, Sequence

from gpulab.capture.claim_fields import CSI_DRIVER, CSI_NODE
from gpulab.components.capture import editable_metadata
from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import HOST_NODE
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import (
    NODE,
    POD,
    Kind,
    Ref,
    annotations_of,
    deleting,
    ended,
    name,
    namespace,
    new,
    phase,
    pod_specs,
    uid,
)
from gpulab.observe import claims
from gpulab.observe.claims import CLAIM, SELECTED_NODE, VOLUME
from gpulab.observe.nodes import Nodes
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.usage import RESOURCE_CLAIM

#: Kubernetes writes this on a claim that no volume serves, to ask that driver for one.
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
#: On a claim that the cluster's own provisioner had been asked for, and had not served.
_UNSERVED = "gpulab.dev/unserved"
#: On a volume that the copy made: what it had to guess.
_GUESS = "gpulab.dev/guess"
_ANYWHERE, _CAPACITY, _NO_DRIVER = (
    "gpulab cannot tell which nodes will reach it",
    "a capture lacks the free capacity that its driver reports",
    "its driver is not on the node that was chosen",
)


def drop_volumes(obj: Obj) -> bool:
    """Let an object's pods run without their persistent volumes. Returns whether they had any."""
    dropped = isinstance(spec := obj.get("spec"), dict) and spec.pop("volumeClaimTemplates", None)
    for volumes in (each.get("volumes") for each in pod_specs(spec)):
        for volume in volumes if isinstance(volumes, list) else ():
            for claim in ("persistentVolumeClaim", "ephemeral"):
                if isinstance(volume, dict) and volume.pop(claim, None):
                    volume["emptyDir"], dropped = {}, True
    return bool(dropped)


def drivers_of_host(objects: Sequence[Obj]) -> list[Obj]:
    """A CSINode for the lab's own node, or a scheduler may name that node's lack in a refusal."""
    nodes = [obj for obj in objects if Kind.of(obj) == CSI_NODE]
    names = {each["name"] for node in nodes for each in dig(node, "spec", "drivers", default=[])}
    spec = {"drivers": [{"name": driver} for driver in sorted(names)]}
    is_needed = names and HOST_NODE not in map(name, nodes)
    return [new(Ref(CSI_NODE, HOST_NODE), spec=spec)] if is_needed else []


def _source(driver: str | None, handle: str, cluster: Snapshot) -> Obj:
    """A volume counts toward a node's limit only if its driver is on some node."""
    if driver and cluster.derive(_domains, driver):
        return {"csi": {"driver": driver, "volumeHandle": handle}}
    return {"hostPath": {"path": "/gpulab"}}


def complete(cluster: Snapshot) -> None:
    """Add what the API server requires and a capture does not keep."""
    for volume in cluster.all(VOLUME):
        migrated = annotations_of(volume).get("pv.kubernetes.io/migrated-to")
        driver = volume["spec"].pop("csi", {}).get("driver", migrated)
        volume["spec"] |= _source(driver, name(volume), cluster)
    for node in cluster.all(CSI_NODE):
        for driver in dig(node, "spec", "drivers", default=[]):
            driver["nodeID"] = name(node)
    for found in cluster.all(CSI_DRIVER):
        # With no report of its capacity, a scheduler would take the driver to have none.
        if found.get("spec", {}).pop("storageCapacity", None):
            editable_metadata(found, "annotations")[_GUESS] = _CAPACITY
    for claim in cluster.all(CLAIM):
        is_asked = not claim["spec"].get("volumeName") and claims.is_dynamic(claim, cluster)
        if is_asked and not claims.waits_for_a_pod(claim, cluster):
            editable_metadata(claim, "annotations")[_UNSERVED] = "true"


def provision(kube: Kube, cluster: Snapshot) -> None:
    """Answer Kubernetes' requests for new volumes, as CSI drivers would."""
    for volume in cluster.derive(new_volumes):
        try:
            kube.create(volume)
        except ApiError as error:
            if error.code != 409:  # the watch has yet to show it
                raise


def new_volumes(cluster: Snapshot) -> list[Obj]:
    return [
        _new_volume(claim, cluster)
        for claim in cluster.all(CLAIM)
        if _PROVISIONER in annotations_of(claim) and _UNSERVED not in annotations_of(claim)
        if not (deleting(claim) or claim["spec"].get("volumeName") or claim["spec"].get("selector"))
        if SELECTED_NODE in annotations_of(claim) or not claims.waits_for_a_pod(claim, cluster)
        if not cluster.get(VOLUME, f"pvc-{uid(claim)}")
    ]


def _new_volume(claim: Obj, cluster: Snapshot) -> Obj:
    wanted, driver = claim["spec"], annotations_of(claim)[_PROVISIONER]
    terms, guess = _topology(claim, driver, cluster)
    guess = dig(cluster.get(CSI_DRIVER, driver), "metadata", "annotations", _GUESS, default=guess)
    copied = ("accessModes", "volumeMode", "storageClassName", "volumeAttributesClassName")
    spec = {key: wanted[key] for key in copied if key in wanted} | {
        "capacity": {"storage": wanted["resources"]["requests"]["storage"]},
        "claimRef": {"name": name(claim), "namespace": namespace(claim), "uid": uid(claim)},
        **_source(driver, uid(claim), cluster),
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}} if terms else None,
    }
    metadata = {"name": f"pvc-{uid(claim)}", "annotations": {_GUESS: guess} if guess else {}}
    return {"apiVersion": "v1", "kind": VOLUME.name, "metadata": metadata, "spec": spec}


def _topology(claim: Obj, driver: str, cluster: Snapshot) -> tuple[list[Obj], str | None]:
    """The node selector terms of a claim's new volume, and the doubt if they are only a guess."""
    allowed = claims.allowed_terms(claims.class_of(claim, cluster))
    if {"ReadWriteMany", "ReadOnlyMany"} & {*claim["spec"]["accessModes"]}:
        return allowed, None
    domains = cluster.derive(_domains, driver)
    if node := annotations_of(claim).get(SELECTED_NODE):
        if domains and node not in domains:
            return allowed, _NO_DRIVER
        possible = {domains[node]} if domains else set()
    else:
        among = cluster.derive(Nodes).meeting(allowed) if allowed else domains
        possible = {domain for node, domain in domains.items() if node in among}
    if len(possible) != 1:
        return allowed, _ANYWHERE
    rules = [{"key": key, "operator": "In", "values": [value]} for key, value in possible.pop()]
    return [{"matchExpressions": rules}] if rules else allowed, None


def _domains(cluster: Snapshot, driver: str) -> dict[str, tuple[tuple[str, str], ...]]:
    """For each node that runs a driver, the labels by which the driver tells where it is."""
    found = {}
    for node in cluster.all(CSI_NODE):
        where = dig(cluster.get(NODE, name(node)), "metadata", "labels", default={})
        for each in dig(node, "spec", "drivers", default=[]):
            if each["name"] == driver and name(node) != HOST_NODE:
                keys = sorted(where.keys() & (each.get("topologyKeys") or ()))
                found[name(node)] = tuple((key, where[key]) for key in keys)
    return found


def guesses(cluster: Snapshot) -> Iterator[str]:
    """Each guess about a new volume on which the place of a pod may depend."""
    for volume in cluster.all(VOLUME):
        if guess := annotations_of(volume).get(_GUESS):
            space, called = (volume["spec"]["claimRef"][key] for key in ("namespace", "name"))
            claim = cluster.get(CLAIM, called, space)
            pods = cluster.in_namespace(POD, space)
            users = sum(called in claims.claim_names(pod) for pod in pods)
            # A volume that is made for one pod's node suits that pod, whatever else it reaches.
            follows = guess == _ANYWHERE and claim and SELECTED_NODE in annotations_of(claim)
            if users > bool(follows):
                yield f"the claim {space}/{called} gets a new volume, and {guess}"


def bindings(cluster: Snapshot) -> object:
    """Differs once a claim has come or gone, or has been bound, reserved or released."""
    return {uid(c): c.get("status") for kind in (CLAIM, RESOURCE_CLAIM) for c in cluster.all(kind)}


def _will_be_bound(claim: Obj, cluster: Snapshot) -> bool:
    if named := claim["spec"].get("volumeName"):
        return named in map(name, claims.serving(claim, cluster))
    if SELECTED_NODE not in annotations_of(claim) and claims.waits_for_a_pod(claim, cluster):
        return False
    is_asked = _UNSERVED not in annotations_of(claim) and claims.is_dynamic(claim, cluster)
    return is_asked or bool(claims.serving(claim, cluster))


def are_settled(cluster: Snapshot) -> bool:
    """Whether Kubernetes has no claim left to bind, or to release from a pod that has ended."""
    if any(_will_be_bound(c, cluster) for c in cluster.all(CLAIM) if phase(c) == "Pending"):
        return False
    alive = {uid(pod) for pod in cluster.all(POD) if not ended(pod)}
    return all(
        user["uid"] in alive or user["resource"] != "pods"
        for claim in cluster.all(RESOURCE_CLAIM)
        for user in dig(claim, "status", "reservedFor", default=[])
    )
