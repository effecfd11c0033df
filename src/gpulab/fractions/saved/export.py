"""Turns a live object into a manifest that can be submitted again."""

from copy import deepcopy

from gpulab.documents import Obj, dig
from gpulab.fractions.pods import containers
from gpulab.fractions.workloads import cron_job_of
from gpulab.kube.objects import DEPLOYMENT, JOB, POD, Kind, annotations_of, labels

_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
#: Names the ConfigMaps that KAI makes for a pod, and that go with that pod.
_CONFIG_MAPS = "runai/shared-gpu-configmap"
_PLACEMENT = ("received-resource-type", "kai.scheduler/numa-placement-")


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
