"""Applying manifests to a copy, and deleting from it, as kubectl would in the cluster."""

import json
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from gpulab import timeouts
from gpulab.capture.copy.objects import IMAGE, add_images, rename_schedulers
from gpulab.capture.copy.stand_ins import stands_for
from gpulab.capture.pruning import pruned
from gpulab.components import CATALOG
from gpulab.components.operators import JOB_SET
from gpulab.components.registry import COMPONENTS
from gpulab.components.restore import editable_metadata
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
    pod_specs,
    uid,
)
from gpulab.runner.manifests import errors_located_in
from gpulab.runner.watcher import Watcher
from gpulab.waiting import wait_for

_STRICT = {"fieldValidation": "Strict"}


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
