"""Capturing from what `kubectl get` printed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpulab.capture.allowed import CAPTURABLE
from gpulab.capture.dumps.objects import DumpContents, read_dumps
from gpulab.capture.model import Capture, NotCopied
from gpulab.capture.sources import ClusterRead, NotRead, known_kind, plural
from gpulab.capture.taking import take
from gpulab.components import registry
from gpulab.documents import Obj, dig
from gpulab.documents.cycles import collector_paused
from gpulab.errors import InputError
from gpulab.kube import scheduling_fields
from gpulab.kube.objects import (
    CONFIG_MAP,
    EVENT,
    NAMESPACE,
    NODE,
    POD,
    Kind,
    Ref,
    labels,
    owners,
)

#: Every cluster has some of these, so a dump that has none left them out.
_ALWAYS = (NAMESPACE, POD, scheduling_fields.PRIORITY_CLASS)


def kubectl_command(kinds: Iterable[Kind]) -> str:
    return f"kubectl get {','.join(map(plural, kinds))} -A -o yaml"


@collector_paused()
def capture_dumps(
    paths: Sequence[Path], kept_labels: Iterable[str] = ()
) -> tuple[Capture, list[Kind]]:
    """The capture, and the kinds of which the dumps have none. The cluster may have none either."""
    dumped = read_dumps(paths)
    objects = defaultdict[Kind, list[Obj]](list)
    for ref, obj in dumped.objects.items():
        objects[ref.kind].append(obj)
    present = dumped.kinds
    if NODE not in present:
        raise InputError(f"the dump has no nodes; add the output of `{kubectl_command([NODE])}`")

    def config_map(ref: Ref) -> Obj:
        if ref not in dumped.objects:
            command = f"kubectl get configmap {ref.name} -n {ref.namespace} -o yaml"
            raise NotRead(f"the dump lacks its ConfigMap: {command}")
        return dumped.objects[ref]

    objects.pop(CONFIG_MAP, None)
    try:
        capture = take(ClusterRead(dict(objects), _kubernetes(dumped), config_map), {}, kept_labels)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        problem = f"an object in the dump has a missing or malformed field ({error!r})"
        raise InputError(f"{problem}; save it again with `kubectl get -o yaml`") from None
    lacking = [kind for kind in _known_to_exist(capture, objects) if kind not in present]
    omissions = {NotCopied(f"every {kind}", "the dump has none") for kind in lacking}
    missing = dict.fromkeys(kind for kind in (*lacking, *_wanted(capture)) if kind not in present)
    left_out = tuple(sorted({*capture.left_out, *omissions}))
    return replace(capture, left_out=left_out), list(missing)


def _kubernetes(dumped: DumpContents) -> str | None:
    """What `kubectl version` said, or else the version of most kubelets."""
    nodes = (obj for ref, obj in dumped.objects.items() if ref.kind == NODE)
    kubelets = (dig(node, "status", "nodeInfo", "kubeletVersion") for node in nodes)
    counts = Counter(
        sorted(version for version in kubelets if isinstance(version, str) and version)
    )
    return dumped.server_version or max(counts, key=counts.__getitem__, default=None)


def _known_to_exist(capture: Capture, objects: Mapping[Kind, list[Obj]]) -> list[Kind]:
    """The kinds of which the cluster must have some, going by the objects that the dump has."""
    named = {Kind.of(owner) for obj in capture.everything() for owner in owners(obj)}
    kinds = [*_ALWAYS, *sorted(filter(known_kind, named), key=str)]
    unrecorded = any(workload.queue and not workload.records for workload in capture.workloads)
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        if unrecorded:
            kinds.append(each.status_kind)
        if each.queue_kind and objects.get(each.status_kind):
            kinds.append(each.queue_kind)
    return kinds


def _schedulers(capture: Capture) -> list[str]:
    """Those that were found, and those that a workload names in a label or as its scheduler."""
    parts = [obj for workload in capture.workloads for obj in workload.objects]
    keys = {key for obj in parts for key in labels(obj)}
    named = {dig(obj, "spec", "schedulerName") for obj in parts}
    found = {scheduler.name for scheduler in capture.schedulers}
    vendor = {each: registry.scheduler(each).vendor_names for each in CAPTURABLE}
    return [
        each
        for each, marks in vendor.items()
        if each in found or named & {*marks.schedulers} or any(map(marks.owns, keys))
    ]


def _wanted(capture: Capture) -> list[Kind]:
    kinds = [*scheduling_fields.CLUSTER_FIELDS, *scheduling_fields.WORKLOAD_FIELDS, EVENT]
    for each in (CAPTURABLE[scheduler] for scheduler in _schedulers(capture)):
        kinds += (*each.cluster_fields, *each.workload_fields)
        if isinstance(each.configured_by, Kind):
            kinds.append(each.configured_by)
    return kinds
