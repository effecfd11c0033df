"""From what was read of a cluster to its capture."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE, CLUSTER_FIELDS, Pruner
from gpulab.capture.left_out import Dropped, counted, extended_resources
from gpulab.capture.model import Capture, CapturedScheduler, NotCopied, in_order
from gpulab.capture.schedulers import find_schedulers
from gpulab.capture.sources import ClusterRead, read_cluster
from gpulab.capture.times import newest
from gpulab.capture.workloads import find_workloads
from gpulab.documents import Obj
from gpulab.documents.files import collector_paused
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, deleting, uid
from gpulab.observe.claims import CLAIM
from gpulab.observe.usage import DEVICE_CLASS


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
    # No new pod may use a claim that is being deleted.
    whole = [obj for obj in whole if not (deleting(obj) and Kind.of(obj) == CLAIM)]
    objects = tuple(map(pruner.object, whole))
    pairs: dict[str, tuple[Obj, Obj]] = {}

    def prune(originals: Sequence[Obj]) -> tuple[Obj, ...]:
        # Many workloads can share one owner or record.
        for obj in originals:
            if uid(obj) not in pairs:
                pairs[uid(obj)] = obj, pruner.object(obj)
        return tuple(pairs[uid(obj)][1] for obj in originals)

    workloads = tuple(
        replace(each, owners=prune(each.owners), pods=prune(each.pods), records=prune(each.records))
        for each in found.workloads
    )
    other_pods = prune(in_order(found.other_pods))
    pruner.finish()

    dropped = Dropped()
    for original, kept in (*zip(whole, objects, strict=True), *pairs.values()):
        dropped.compare(original, kept)
    left_out += (*counted(found.left_out), *dropped.omissions())
    classes = cluster.objects.get(DEVICE_CLASS, [])
    if served := extended_resources(classes, (kept for _, kept in pairs.values())):
        why = f"a copy serves them only from the nodes' own resources: {', '.join(served)}"
        left_out.append(NotCopied(f"extended resources that DRA may serve ({len(served)})", why))
    times = (time for each in workloads for time in (each.created, each.started) if time)
    return Capture(
        kubernetes=cluster.kubernetes,
        time=newest([*times, *cluster.times]),
        schedulers=schedulers,
        objects=objects,
        workloads=workloads,
        other_pods=other_pods,
        left_out=tuple(sorted(left_out)),
        dropped_labels=tuple(sorted(dropped.labels)),
    )


def _with_configured(
    settings: Mapping[str, Any], schedulers: Iterable[CapturedScheduler]
) -> Mapping[str, Any]:
    configured = {
        each.name: CAPTURABLE[each.name].observer_settings(each.configuration or {})
        for each in schedulers
    }
    return {**settings, **{key: own | settings.get(key, {}) for key, own in configured.items()}}
