"""A live workload's manifests on disk: the original and its migrated forms. None is replaced."""

import json
from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import get_args

from gpulab.documents import Obj, dig, read_document
from gpulab.documents.bulk import yaml_text
from gpulab.fractions.migrate import Form, Level, migrate_text
from gpulab.fractions.workloads import containers, cron_job_of
from gpulab.kube.objects import DEPLOYMENT, JOB, POD, Kind, Ref, annotations_of, labels
from gpulab.support.paths import write_private

_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
#: Names the ConfigMaps that KAI makes for a pod, and that go with that pod.
_CONFIG_MAPS = "runai/shared-gpu-configmap"
_PLACEMENT = ("received-resource-type", "kai.scheduler/numa-placement-")

ORIGINAL = "original.yaml"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def manifest_of(live: Obj) -> Obj:
    """The object without its status, and without what the cluster added to it."""
    obj = deepcopy({key: value for key, value in live.items() if key != "status"})
    obj["metadata"] = {key: obj["metadata"][key] for key in _METADATA if key in obj["metadata"]}
    if cron_job_of(obj):  # it is given back to the CronJob once both are in the cluster again
        del obj["metadata"]["ownerReferences"]
    if Kind.of(obj) == DEPLOYMENT:
        _drop(annotations_of(obj), "deployment.kubernetes.io/revision")
    elif Kind.of(obj) == JOB and not obj["spec"].get("manualSelector"):
        del obj["spec"]["selector"]
        _drop(labels(obj), *_JOB_LABELS)
        _drop(labels(obj["spec"]["template"]), *_JOB_LABELS)
    elif Kind.of(obj) == POD:
        _unbind(obj)
    return obj


def _unbind(pod: Obj) -> None:
    spec, annotations = pod["spec"], annotations_of(pod)
    for key in ("nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"):
        spec.pop(key, None)
    _drop(labels(pod), "runai-gpu-group")
    _drop(annotations, *_PLACEMENT)
    if annotations.get("pod-group-name", "").startswith(f"pg-{pod['metadata']['name']}-"):
        del annotations["pod-group-name"]
    if not (prefix := annotations.pop(_CONFIG_MAPS, None)):
        return
    lists: list[tuple[Obj, str, tuple[str, ...]]] = [(spec, "volumes", ("configMap", "name"))]
    for container in containers(pod):
        lists.append((container, "env", ("valueFrom", "configMapKeyRef", "name")))
        lists.append((container, "envFrom", ("configMapRef", "name")))
        lists.append((container, "volumeMounts", ("name",)))
    for holder, key, path in lists:
        entries = holder.pop(key, [])
        if kept := [e for e in entries if not dig(e, *path, default="").startswith(prefix)]:
            holder[key] = kept


def _drop(entries: dict[str, str], *prefixes: str) -> None:
    for key in [key for key in entries if key.startswith(prefixes)]:
        del entries[key]


def form_file(form: Form) -> str:
    return f"migrated-{form}.yaml"


def migrated(manifest: Obj, form: Form) -> Obj:
    """The manifest in that form, as far as that takes no guess."""
    manifest = deepcopy(manifest)
    applied = annotations_of(manifest).pop(_LAST_APPLIED, None)
    result: Obj = json.loads(migrate_text(json.dumps(manifest), form).text)
    # Kept in step, so that the owner's next `kubectl apply` can still remove a field.
    if applied and not (outcome := migrate_text(applied, form)).at(Level.PERSON):
        result["metadata"]["annotations"][_LAST_APPLIED] = outcome.text
    return result


def folder_of(root: Path, live: Obj) -> Path:
    """Where a workload is saved, or will be. One that has changed since gets a new folder."""
    ref, manifest = Ref.of(live), manifest_of(live)
    base = root / (ref.namespace or "cluster") / str(ref.kind).lower()
    folders = (base / ref.name if n == 1 else base / ref.name / f"saved-{n}" for n in count(1))
    return next(
        folder
        for folder in folders
        if not (folder / ORIGINAL).exists() or read_document(folder / ORIGINAL).body == manifest
    )


def save(root: Path, live: Obj) -> Path:
    """Write what is not yet on disk, and return the folder."""
    folder, manifest = folder_of(root, live), manifest_of(live)
    files = {ORIGINAL: manifest} | {form_file(f): migrated(manifest, f) for f in get_args(Form)}
    for name, content in files.items():
        if not (folder / name).exists():
            write_private(folder / name, yaml_text(content))
    return folder


def form_of(folder: Path, live: Obj, form: Form) -> Obj:
    """A workload in that form: as its file has it, or as it would be saved."""
    file = folder / form_file(form)
    return read_document(file).body if file.exists() else migrated(manifest_of(live), form)


def unmigrated(manifest: Obj, form: Form | None = "guide") -> list[str]:
    """What keeps a manifest from being in that form. None is any form that KAI accepts."""
    manifest = deepcopy(manifest)
    annotations_of(manifest).pop(_LAST_APPLIED, None)
    outcome = migrate_text(json.dumps(manifest), form)
    left = [f"it is not migrated; write {f.message}" for f in outcome.at(Level.CHANGE)]
    return [finding.message for finding in outcome.at(Level.PERSON)] + left


def usable_forms(folder: Path, forms: tuple[Form, ...]) -> Iterator[tuple[str, Obj]]:
    """The name and content of each of those files that is fully migrated, as it is on disk now."""
    for name in map(form_file, forms):
        if not unmigrated(manifest := read_document(folder / name).body):
            yield name, manifest
