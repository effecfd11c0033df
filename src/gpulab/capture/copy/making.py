"""Making a copy: an empty lab, which is stopped and then started again with every object in it."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from gpulab import timeouts
from gpulab.capture.copy.draft import CopySpec
from gpulab.capture.model import NotCopied
from gpulab.components.registry import schedulers
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube, UnknownKind, connect
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import JOB, Kind, Ref, annotations_of, labels, name
from gpulab.labs import lifecycle
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.events import Listener, Provisioning
from gpulab.spec.request import ConvergeRequest
from gpulab.targets.local.loading import stop_and_store
from gpulab.waiting import wait_for

#: Objects that differ only in these are tried once for all.
_PARTICULAR = ("metadata", "status", "selector", "nodeName")


def make_copy(copy_spec: CopySpec, emit: Listener) -> list[NotCopied]:
    """Make the copy's lab, which must be new. Returns all that it lacks of the cluster."""
    spec = copy_spec.spec
    request = ConvergeRequest(spec, remember=spec.choices)
    lifecycle.up(request, (), emit)
    emit(Provisioning(f"Restore {len(copy_spec.objects)} objects"))
    objects, refused = _accepted(kube := connect(spec.kubeconfig), copy_spec.objects)
    objects, reconfigured = _over_existing(kube, objects, refused)
    if reconfigured:
        lifecycle.up(request, (), emit)
    installed = [own for own in schedulers().values() if own.name in spec.components]
    cluster = Snapshot.of(objects)
    last = [obj for scheduler in installed for obj in scheduler.objects_to_create_last(cluster)]
    later = set(map(Ref.of, last))
    stop_and_store(spec, [obj for obj in objects if Ref.of(obj) not in later])
    lifecycle.up(request, (), lambda _: None)
    kube = connect(spec.kubeconfig)
    for scheduler in installed:
        wait_for(scheduler.name, partial(scheduler.why_still_loading, kube), timeouts.COMPONENT)
    for obj in last:
        kube.call("POST", kube.collection(Kind.of(obj), obj["metadata"].get("namespace")), obj)
    return [*copy_spec.omissions, *refused]


def _accepted(kube: Kube, objects: Sequence[Obj]) -> tuple[list[Obj], list[NotCopied]]:
    """Dry-run the objects: the API server cannot list a kind if one stored object is invalid."""
    keys = [json.dumps(_general(obj), sort_keys=True) for obj in objects]
    samples = dict(zip(keys, objects, strict=True))
    refusals = dict(
        zip(samples, concurrently(partial(_refusal, kube), samples.values()), strict=True)
    )
    accepted, refused = [], []
    for key, obj in zip(keys, objects, strict=True):
        entries = (*labels(obj).values(), *annotations_of(obj).values())
        is_text = all(isinstance(entry, str) for entry in entries)
        if why := refusals[key] or (not is_text and "a label or an annotation is not text"):
            refused.append(NotCopied(str(Ref.of(obj)), why))
        else:
            accepted.append(obj)
    return accepted, refused


def _general(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _general(item) for key, item in value.items() if key not in _PARTICULAR}
    return value


def _refusal(kube: Kube, obj: Obj) -> str | None:
    """Only a fault of the object itself: admission judges it against a cluster that is empty."""
    try:
        path = kube.collection(Kind.of(obj), "kube-system")
        sample = obj | {"metadata": {"name": name(obj), "labels": labels(obj)}}
        if Kind.of(obj) == JOB:  # or the server would make a selector of its own
            sample["spec"] = sample["spec"] | {"manualSelector": True}
        kube.call("POST", path, sample, query={"dryRun": "All"})
    except ApiError as error:
        if error.code >= 500:
            raise
        invalid = error.code in (400, 422) and "admission webhook" not in str(error)
        if invalid or isinstance(error, UnknownKind):
            return str(error)
    return None


def _over_existing(
    kube: Kube, objects: Sequence[Obj], refused: list[NotCopied]
) -> tuple[list[Obj], bool]:
    """Lay each object over the lab's own of that name. Also says whether any spec changed."""
    kinds = [kind for kind in set(map(Kind.of, objects)) if not kube.resource(kind).namespaced]
    existing = {Ref.of(found) for kind in kinds for found in kube.items(kind, metadata_only=True)}
    merged, changed = [], False
    for obj in objects:
        if (ref := Ref.of(obj)) in existing and (found := kube.get(ref)):
            if obj.get("spec") not in (None, found.get("spec")):
                # Through the API server, so that an operator acts on it before any workload comes.
                try:
                    patched = kube.patch(ref, {"spec": obj["spec"]})
                except ApiError as error:
                    refused.append(NotCopied(str(ref), str(error)))
                    continue
                changed |= patched["spec"] != found.get("spec")
                found, obj = patched, obj | {"spec": patched["spec"]}
            metadata = found["metadata"] | {
                "creationTimestamp": obj["metadata"]["creationTimestamp"],
                "labels": labels(found) | labels(obj),
                "annotations": annotations_of(found) | annotations_of(obj),
                "resourceVersion": "",
            }
            obj = found | obj | {"metadata": metadata}
        merged.append(obj)
    return merged, changed
