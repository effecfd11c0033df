"""A proposed change: checked before there is a lab, then applied to the copy as kubectl would."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpulab.capture.allow_list import pruned
from gpulab.capture.model import Capture
from gpulab.components import CATALOG
from gpulab.components.capture import editable_metadata
from gpulab.components.operators import JOB_SET
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Document, Obj, dig
from gpulab.hardware.labels import FAKE_GPUS
from gpulab.kube.client import Kube, ensure_default_service_account
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import (
    JOB,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    ended,
    name,
    namespace,
    pod_specs,
    uid,
)
from gpulab.plan.objects import IMAGE, add_images, rename_schedulers
from gpulab.plan.stand_ins import needs_stand_in, stands_for
from gpulab.runner.manifests import errors_located_in, read_all
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import Choices
from gpulab.support import timeouts
from gpulab.support.errors import InputError, unknown
from gpulab.support.waiting import wait_for

_STRICT = {"fieldValidation": "Strict"}


@dataclass(frozen=True)
class Proposal:
    applied: Sequence[Document]
    #: By the object of the capture that each names.
    deleted: Mapping[Ref, Document]
    drained: Sequence[str]
    choices: Choices


def read_proposal(
    capture: Capture,
    applied: Sequence[Path],
    deleted: Sequence[Path],
    drained: Sequence[str],
    choices: Choices,
) -> Proposal:
    captured = {_key(obj): Ref.of(obj) for obj in capture.everything()}
    stood_in = {workload.root for workload in capture.workloads if needs_stand_in(workload)}

    def in_capture(document: Document) -> Ref | None:
        kind, space, called = _key(document.body)
        return captured.get((kind, space or "default", called)) or captured.get((kind, "", called))

    documents = read_all(applied)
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
    nodes = list(map(name, capture.all(NODE)))
    for node in drained:
        if node not in nodes:
            raise InputError(unknown("node", node, nodes))
    installed = [scheduler.name for scheduler in capture.schedulers]
    for chosen in (*choices.pins, *choices.values, *choices.programs, *choices.charts):
        if chosen in COMPONENTS and chosen not in installed:
            has = ", ".join(installed) or "only kube-scheduler"
            raise InputError(f"the captured cluster does not run {chosen}; it has {has}")
    return Proposal(documents, doomed, tuple(dict.fromkeys(drained)), choices)


def _key(obj: Obj) -> tuple[str, str, str]:
    """The same in every version of an API."""
    return str(Kind.of(obj)), namespace(obj) or "", obj["metadata"].get("name", "")


def apply(kube: Kube, document: Document, schedulers: Mapping[str, str]) -> None:
    """`schedulers` has the name in the copy of each of the cluster's."""
    rename_schedulers(obj := deepcopy(document.body), schedulers)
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
        found = kube.get(Ref.of(obj)) if "name" in metadata else None
        ref = Ref.of(_change(kube, obj, found) if found else _create(kube, obj))
    if kind == NAMESPACE:  # pods are refused until it exists, and its controller may be late
        ensure_default_service_account(kube, ref.name)
    for component in COMPONENTS.values():
        wait_for(str(ref), partial(component.object_not_ready, kube, ref), timeouts.EXPECT)


def _create(kube: Kube, obj: Obj) -> Obj:
    if Kind.of(obj) == NODE:
        editable_metadata(obj, "labels")[FAKE_GPUS] = "true"
    for spec in pod_specs(obj):
        _drop_dependencies(spec)
    return kube.create(obj)


def _drop_dependencies(spec: Obj) -> None:
    """A pod would wait for its account and its volume claims, which a capture does not have."""
    spec.pop("serviceAccountName", None)
    spec.pop("serviceAccount", None)
    if not isinstance(spec.get("volumes"), list):
        return
    for volume in spec["volumes"]:
        for claim in ("persistentVolumeClaim", "ephemeral"):
            if isinstance(volume, dict) and volume.pop(claim, None):
                volume["emptyDir"] = {}


def _change(kube: Kube, obj: Obj, found: Obj) -> Obj:
    kind, form = Kind.of(obj), "merge-patch"
    obj.pop("status", None)
    if kind in CATALOG.kinds and IMAGE in json.dumps(found):
        # The captured one has no images or commands, and its template may be immutable.
        (obj,) = pruned([obj], beside=[found])
        add_images(obj)
        if kind.group in ("", "apps", "batch"):
            form = "strategic-merge-patch"
    elif kind not in (NODE, NAMESPACE) and kind not in CATALOG.kinds and "spec" in found:
        # A capture cannot say which fields were applied last time, so all of the spec counts.
        obj["spec"] = _replacing(found["spec"], obj.get("spec") or {})
    headers = {"Content-Type": f"application/{form}+json"}
    return kube.call("PATCH", kube.path(Ref.of(obj)), obj, query=_STRICT, headers=headers)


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
        with errors_located_in(document):
            kube.delete(ref)
    # The pod collector would do this, a minute later.
    nodes = {ref.name for ref in doomed if ref.kind == NODE}
    stranded = (Ref.of(pod) for pod in cluster.all(POD) if dig(pod, "spec", "nodeName") in nodes)
    concurrently(partial(kube.delete, grace=0), stranded)
    # Until the garbage collector has acted, these would pass for pods that will stay.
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
    return set(doomed)
