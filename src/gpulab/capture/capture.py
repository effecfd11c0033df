"""From what was read of a cluster to its capture."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE, CLUSTER_FIELDS, Pruner, dropped_fields
from gpulab.capture.model import UNKNOWN, Capture, CapturedScheduler, NotCopied, in_order
from gpulab.capture.schedulers import find_schedulers
from gpulab.capture.sources import ClusterRead, read_cluster
from gpulab.capture.workloads import find_workloads
from gpulab.documents import Obj, dig
from gpulab.documents.files import collector_paused
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, uid


@collector_paused()
def capture_cluster(
    kube: Kube, settings: Mapping[str, Any] = {}, labels: Iterable[str] = ()
) -> Capture:
    """`settings` are an inventory's, and `labels` the keys of more labels to keep."""
    return take(read_cluster(kube), settings, labels)


def take(cluster: ClusterRead, settings: Mapping[str, Any], labels: Iterable[str]) -> Capture:
    pruner, left_out = Pruner(labels), list(cluster.left_out)
    schedulers = tuple(find_schedulers(cluster, pruner, left_out))
    homes = {each.namespace for each in schedulers if each.namespace} - {"default"}
    found = find_workloads(cluster.objects, _with_configured(settings, schedulers), homes)

    whole = in_order(obj for kind in CLUSTER_FIELDS for obj in cluster.objects.get(kind, []))
    objects = tuple(map(pruner.object, whole))
    copies: dict[str, Obj] = {}

    def prune(originals: Iterable[Obj]) -> tuple[Obj, ...]:
        # Many workloads can share one owner or record.
        return tuple(
            copies.get(uid(obj)) or copies.setdefault(uid(obj), pruner.object(obj))
            for obj in originals
        )

    workloads = tuple(
        replace(each, owners=prune(each.owners), pods=prune(each.pods), records=prune(each.records))
        for each in found.workloads
    )
    other_pods = prune(in_order(found.other_pods))
    pruner.finish()

    pods = [*found.other_pods, *(pod for each in found.workloads for pod in each.pods)]
    counts = found.left_out + Counter(_needs_left_out(pods))
    counts += Counter(_fields_left_out(whole, objects))
    left_out += (NotCopied(f"{what} ({count})", why) for (what, why), count in counts.items())
    times = (time for each in workloads for time in (each.created, each.started) if time)
    return Capture(
        kubernetes=cluster.kubernetes,
        time=max(times, default=None),
        schedulers=schedulers,
        objects=objects,
        workloads=workloads,
        other_pods=other_pods,
        left_out=tuple(sorted(left_out)),
    )


def _with_configured(
    settings: Mapping[str, Any], schedulers: Iterable[CapturedScheduler]
) -> Mapping[str, Any]:
    configured = {
        each.name: CAPTURABLE[each.name].observer_settings(each.configuration or {})
        for each in schedulers
    }
    return {**settings, **{key: own | settings.get(key, {}) for key, own in configured.items()}}


def _needs_left_out(pods: Iterable[Obj]) -> Iterator[tuple[str, str]]:
    for pod in pods:
        volumes = dig(pod, "spec", "volumes", default=[])
        if any("persistentVolumeClaim" in volume or "ephemeral" in volume for volume in volumes):
            yield "the persistent volumes of pods", "storage is not captured"
        if dig(pod, "spec", "resourceClaims"):
            yield "the devices that pods claim through DRA", "DRA objects are not captured"


def _fields_left_out(whole: Iterable[Obj], kept: Iterable[Obj]) -> Iterator[tuple[str, str]]:
    """The fields of schedulers' objects that the allow-list lacks, such as a newer version's."""
    for obj, copy in zip(whole, kept, strict=True):
        if (kind := Kind.of(obj)).group:
            for path in set(dropped_fields(obj.get("spec"), copy.get("spec", {}), "spec")):
                yield f"{path} of a {kind}", UNKNOWN
