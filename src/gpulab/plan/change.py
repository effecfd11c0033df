"""A proposed change: checked before there is a lab, then applied to the copy as kubectl would."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpulab.capture.allow_list import pruned
from gpulab.capture.claim_fields import CLAIM_FIELDS, VOLUME_FIELDS
from gpulab.capture.images import ANONYMOUS_PREFIX, DIGEST_PREFIX
from gpulab.capture.left_out import extended_resources
from gpulab.capture.model import Capture
from gpulab.components import CATALOG, kube_scheduler
from gpulab.components.capture import editable_metadata
from gpulab.components.operators import JOB_SET
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Document, Obj, dig
from gpulab.hardware.labels import FAKE_GPUS
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import Kube, ensure_default_service_account
from gpulab.kube.concurrency import concurrently
from gpulab.kube.fields import FieldTypeError
from gpulab.kube.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    Ref,
    annotations_of,
    ended,
    labels,
    name,
    namespace,
    owners,
    pod_specs,
    uid,
)
from gpulab.kube.owners import NODE_BOUND
from gpulab.observe import resource_quota
from gpulab.observe.claims import CLAIM, CLAIM_TEMPLATE, STORAGE_CLASS, VOLUME
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.usage import DEVICE_CLASS, RESOURCE_CLAIM
from gpulab.plan import claims
from gpulab.plan.admission import Admission
from gpulab.plan.objects import IMAGE, add_images, daemon_set_key
from gpulab.plan.stand_ins import needs_stand_in, stands_for
from gpulab.runner.manifests import errors_located_in, read_all
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import Choices
from gpulab.support import timeouts
from gpulab.support.errors import InputError, unknown
from gpulab.support.text import some
from gpulab.support.waiting import wait_for

_WOKEN = "gpulab.dev/woken"
_CONTROLLED = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET)
_STRICT = {"fieldValidation": "Strict"}
#: Most of such an object cannot change, and a capture has only a part of it.
_IMMUTABLE = (*VOLUME_FIELDS, RESOURCE_CLAIM, CLAIM_TEMPLATE)


@dataclass(frozen=True)
class Proposal:
    applied: Sequence[Document]
    #: By the object of the capture that each names.
    deleted: Mapping[Ref, Document]
    drained: Sequence[str]
    choices: Choices

    @property
    def is_empty(self) -> bool:
        return not (self.applied or self.deleted or self.drained) and self.choices == Choices()


@dataclass(frozen=True)
class Applied:
    """What came of one manifest."""

    ref: Ref
    #: It changed the pod template of a workload that was there.
    rolls: bool
    #: What the copy cannot show of it.
    gaps: tuple[str, ...]

    @property
    def makes_pods(self) -> bool:
        return self.rolls or self.ref.kind in _CONTROLLED


def read_proposal(
    capture: Capture,
    applied: Sequence[Path],
    deleted: Sequence[Path],
    drained: Sequence[str],
    choices: Choices,
) -> Proposal:
    captured = {_key(obj): Ref.of(obj) for obj in capture.everything()}
    for pod in capture.other_pods:  # a DaemonSet is known only from its pods
        for owner in (owner for owner in owners(pod) if Kind.of(owner) == DAEMON_SET):
            key = str(DAEMON_SET), namespace(pod) or "", owner["name"]
            captured[key] = Ref(DAEMON_SET, owner["name"], namespace(pod))
    stood_in = {workload.root for workload in capture.workloads if needs_stand_in(workload)}

    def in_capture(document: Document) -> Ref | None:
        kind, space, called = _key(document.body)
        return captured.get((kind, space or "default", called)) or captured.get((kind, "", called))

    documents = sorted(read_all(applied), key=_place)
    for document in documents:
        if (ref := in_capture(document)) in stood_in:
            message = f"the copy has a stand-in for {ref}, which can be deleted but not changed"
            raise document.error(message, "metadata", "name")
    kinds = {kind for kind, _, _ in captured} | set(map(str, CATALOG.watched))
    doomed = {}
    for document in read_all(deleted):
        kind, space, called = _key(document.body)
        if ref := in_capture(document):
            doomed[ref] = document
        elif kind in kinds:  # any other kind does not bear on scheduling
            where = f"{space}/{called}" if space else called
            raise document.error(f"the capture has no {kind} {where}", "metadata", "name")
    nodes = [node for given in drained for node in _nodes_named(given, capture.all(NODE))]
    installed = [scheduler.name for scheduler in capture.schedulers]
    for chosen in (*choices.pins, *choices.values, *choices.programs, *choices.charts):
        if chosen in COMPONENTS and chosen not in installed:
            has = ", ".join(installed) or "only kube-scheduler"
            raise InputError(f"the captured cluster does not run {chosen}; it has {has}")
    return Proposal(documents, doomed, tuple(dict.fromkeys(nodes)), choices)


def _place(document: Document) -> int:
    """Claims come before the pods that name them, and after their namespaces and classes."""
    kind = Kind.of(document.body)
    return 0 if kind == NAMESPACE else 2 if kind == CLAIM else 1 if kind in CLAIM_FIELDS else 3


def _nodes_named(given: str, nodes: Sequence[Obj]) -> list[str]:
    """One node by its name, or all that match `key=value` and `key!=value` with commas between."""
    if "=" not in given:
        if given not in map(name, nodes):
            raise InputError(unknown("node", given, map(name, nodes)))
        return [given]
    keys, chosen = {key for node in nodes for key in labels(node)}, list(nodes)
    for rule in given.split(","):
        if not (found := re.fullmatch(r"\s*([\w./-]+)\s*(!=|==?)\s*([\w.-]*)\s*", rule)):
            raise InputError(
                f"--drain takes a node, or labels as key=value or key!=value: {rule!r}"
            )
        key = found[1] if found[1] in keys else LEVELS.get(found[1], found[1])
        if key not in keys:
            raise InputError(unknown("node label", found[1], sorted(keys)))
        chosen = [n for n in chosen if (labels(n).get(key) == found[3]) != (found[2] == "!=")]
    if not chosen:
        raise InputError(f"no node has the labels {given}")
    return list(map(name, chosen))


def _key(obj: Obj) -> tuple[str, str, str]:
    """The same in every version of an API."""
    return str(Kind.of(obj)), namespace(obj) or "", obj["metadata"].get("name", "")


def apply(kube: Kube, document: Document, capture: Capture, admission: Admission) -> Applied:
    obj = deepcopy(document.body)
    if not kube.serves(kind := Kind.of(obj)):
        message = (
            f"the copy has no {kind.name} in {kind.api_version}, so this object cannot be applied"
        )
        raise document.error(message, "kind")
    metadata = obj["metadata"]
    for key in ("uid", "resourceVersion"):  # of the cluster, in a manifest that was saved from it
        metadata.pop(key, None)
    space = metadata.pop("namespace", None) or "default"
    if kube.resource(kind).namespaced:
        metadata["namespace"] = space
    with errors_located_in(document):
        try:
            replaced = admission.edit(obj)
            served = extended_resources(capture.all(DEVICE_CLASS), [obj])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise document.error(f"a pod template is malformed: {error}") from None
        found = kube.get(Ref.of(obj)) if "name" in metadata else None
        for spec in pod_specs(obj):  # a pod would wait for its account, which a capture lacks
            spec.pop("serviceAccountName", None)
            spec.pop("serviceAccount", None)
        unclaimed = not _knows_volumes(kube, capture) and claims.drop_volumes(obj)
        if kind == DAEMON_SET:
            _delete_agents(kube, document)
        try:
            stored = _change(kube, obj, found) if found else _create(kube, obj)
        except FieldTypeError as error:
            raise document.error(str(error)) from None
        ref, rolls = Ref.of(stored), bool(found) and _templates(stored) != _templates(found)
    if kind == NAMESPACE:  # pods are refused until it exists, and its controller may be late
        ensure_default_service_account(kube, ref.name)
    for component in COMPONENTS.values():
        wait_for(str(ref), partial(component.object_not_ready, kube, ref), timeouts.EXPECT)
    others = sorted(each for each in replaced if not kube_scheduler.is_own_name(each))
    gaps = [f"{ref} names the scheduler {each}, which the copy lacks" for each in others]
    if unclaimed and (rolls or not found):
        gaps.append(f"{ref} has volume claims, and the capture has no storage")
    if served:
        gaps.append(f"{ref} asks for {some(served)}, which DRA may serve, but not in a copy")
    if found and not rolls and kind in CATALOG.kinds and not CATALOG.kinds[kind].completes:
        comparable = all(i.startswith(DIGEST_PREFIX) for i in _captured_images(found).values())
        unseen = (
            "a command or the environment" if comparable else "an image, command or environment"
        )
        gaps.append(f"{ref} rolls out if {unseen} changed, which the capture lacks")
    if lost := _selected_keys(obj).intersection(capture.dropped_labels or ()):
        gaps.append(f"{ref} selects on {some(sorted(lost))}; capture again with --keep-label")
    return Applied(ref, rolls, tuple(gaps))


def _selected_keys(value: object) -> set[str]:
    """The keys of the label selectors anywhere in an object."""
    if isinstance(value, list):
        return set().union(*map(_selected_keys, value))
    if not isinstance(value, dict):
        return set()
    own = {*(value.get("matchLabels") or ()), *([value.get("key")] if "operator" in value else ())}
    return own | _selected_keys(list(value.values()))


def _templates(obj: Obj | None) -> object:
    return [dig(obj, "spec", "template", "metadata"), *pod_specs(dig(obj, "spec"))]


def _knows_volumes(kube: Kube, capture: Capture) -> bool:
    """A capture with no storage at all may be one that did not read it."""
    if capture.dropped_labels is None or capture.lacks(CLAIM, VOLUME):
        return False
    return bool(capture.all(CLAIM)) or any(map(kube.items, (STORAGE_CLASS, VOLUME)))


def await_rollouts(watcher: Watcher, refs: Sequence[Ref]) -> None:
    """Until its controller has seen a new template, a workload's old pods look settled."""

    def unseen() -> str | None:
        for ref in refs:
            obj = watcher.kube.get(ref)
            unread = 0 if ref.kind in _CONTROLLED else None
            seen = dig(obj, "status", "observedGeneration", default=unread)
            if obj and seen is not None and seen < obj["metadata"]["generation"]:
                return f"the controller of {ref} has not seen its new template"
        return None

    wait_for("the rollouts to begin", unseen, timeouts.EXPECT)


def wake_controllers(kube: Kube, cluster: Snapshot) -> None:
    """A controller that was refused a pod backs off. A change to its object makes it try now."""
    for kind in (JOB, REPLICA_SET, STATEFUL_SET):
        for maker in cluster.all(kind):
            if "forbidden" in resource_quota.last_attempt(maker, cluster) and kube.get(
                Ref.of(maker)
            ):
                kube.patch(Ref.of(maker), {"metadata": {"annotations": {_WOKEN: "true"}}})


def _delete_agents(kube: Kube, daemon_set: Document) -> None:
    """Delete the bare pods that a copy has in place of a DaemonSet's."""
    key = daemon_set_key(daemon_set.body["metadata"], namespace(daemon_set.body))
    pods = kube.items(POD, metadata_only=True)
    own = (Ref.of(pod) for pod in pods if annotations_of(pod).get(NODE_BOUND) == key)
    concurrently(partial(kube.delete, grace=0), own)


def _create(kube: Kube, obj: Obj) -> Obj:
    if Kind.of(obj) == NODE:
        editable_metadata(obj, "labels")[FAKE_GPUS] = "true"
    return kube.create(obj)


def _change(kube: Kube, obj: Obj, found: Obj) -> Obj:
    kind, form = Kind.of(obj), "merge-patch"
    obj.pop("status", None)
    if kind in CATALOG.kinds and (images := _captured_images(found)):
        # The captured one has no commands, and its template may be immutable.
        (obj,) = pruned([obj], beside=[found])
        for container in _containers(obj):
            if not (known := images.get(container["name"], DIGEST_PREFIX)).startswith(
                DIGEST_PREFIX
            ):
                container["image"] = known  # the two cannot be compared
        add_images(obj)
        if kind == STATEFUL_SET and (strategy := dig(obj, "spec", "updateStrategy")):
            obj["spec"]["updateStrategy"] = _replacing(found["spec"]["updateStrategy"], strategy)
        if kind.group == "apps" and dig(obj, "spec", "template", "spec"):
            # A field that the manifest no longer has, such as a node selector, goes.
            new, old = obj["spec"]["template"], found["spec"]["template"]
            new["spec"] = _replacing(old["spec"], new["spec"])
        elif kind.group in ("", "apps", "batch"):
            form = "strategic-merge-patch"
    elif kind in _IMMUTABLE:
        (obj,) = pruned([obj], beside=[found], labels=labels(obj))
        for key in ("csi", "storageCapacity"):  # which `claims.complete` has replaced
            obj.get("spec", {}).pop(key, None)
    elif kind not in (NODE, NAMESPACE) and kind not in CATALOG.kinds and "spec" in found:
        # A capture cannot say which fields were applied last time, so all of the spec counts.
        obj["spec"] = _replacing(found["spec"], obj.get("spec") or {})
    headers = {"Content-Type": f"application/{form}+json"}
    return kube.call("PATCH", kube.path(Ref.of(obj)), obj, query=_STRICT, headers=headers)


def _containers(obj: Obj) -> Iterator[Obj]:
    for spec in pod_specs(obj.get("spec")):
        yield from (*spec.get("initContainers", ()), *spec["containers"])


def _captured_images(obj: Obj) -> dict[str, str]:
    """What stands for each container's image, if the object is from the capture."""
    images = {container["name"]: container.get("image", "") for container in _containers(obj)}
    stand_ins = (IMAGE, DIGEST_PREFIX, ANONYMOUS_PREFIX)
    return {called: image for called, image in images.items() if image.startswith(stand_ins)}


def _replacing(old: Any, new: Any) -> Any:
    """The merge patch that turns `old` into `new`."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), item) for key, item in new.items()}


def delete(kube: Kube, watcher: Watcher, documents: Mapping[Ref, Document]) -> set[Ref]:
    """Delete these objects, or their stand-ins, with their pods. Returns what was deleted."""
    cluster, doomed = watcher.snapshot(), dict(documents)
    for obj in (*cluster.all(JOB), *cluster.all(JOB_SET)):
        if (original := stands_for(obj)) and original[0] in documents:
            doomed[Ref.of(obj)] = documents[original[0]]
    for ref, document in doomed.items():
        if ref.kind == DAEMON_SET:
            _delete_agents(kube, document)
        with errors_located_in(document):
            kube.delete(ref)
    # The pod collector would do this, a minute later.
    nodes = {ref.name for ref in doomed if ref.kind == NODE}
    stranded = (Ref.of(pod) for pod in cluster.all(POD) if dig(pod, "spec", "nodeName") in nodes)
    concurrently(partial(kube.delete, grace=0), stranded)
    await_deletion(watcher, cluster, doomed)
    return set(doomed)


def await_deletion(watcher: Watcher, cluster: Snapshot, doomed: Collection[Ref]) -> None:
    """Until the garbage collector has acted, their pods would pass for pods that will stay."""
    going = {
        key
        for workload in CATALOG.user_workloads(cluster)
        if workload.root in doomed or Ref(NAMESPACE, workload.root.namespace or "") in doomed
        for key in workload.related_uids
    }

    def remaining() -> str | None:
        left = (pod for pod in watcher.snapshot().all(POD) if uid(pod) in going and not ended(pod))
        return next((f"{Ref.of(pod)} is still there" for pod in left), None)

    wait_for("the deletion", remaining, timeouts.DELETE + timeouts.DELETE_EACH * len(going))
