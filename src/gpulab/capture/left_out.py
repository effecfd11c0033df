"""Naming what a capture dropped of its objects.

Each field and annotation is kept, or is known here to have no bearing on scheduling, or is named.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from gpulab.capture import claim_fields
from gpulab.capture.allow_list import CAPTURABLE, KEPT_FIELDS
from gpulab.capture.model import UNKNOWN, NotCopied
from gpulab.capture.workloads import UNREAD
from gpulab.components.operators import JOB_SET, LEADER_WORKER_SET
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube import fields
from gpulab.kube.objects import (
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    pod_specs,
)
from gpulab.observe import unevaluated
from gpulab.observe.unevaluated import KNOWN, known


def _beyond(evaluated: Obj, kept: Any) -> Obj:
    """The known fields of a pod without those that a capture keeps, which it checks itself."""
    kept = kept[0] if isinstance(kept, list) else kept
    return {
        key: _beyond(inner, kept[key]) if key in kept else inner
        for key, inner in evaluated.items()
        if key not in kept or inner is not KNOWN
    }


_POD_SPEC = _beyond(unevaluated.POD_FIELDS, fields.POD_TEMPLATE["spec"] | {"volumes": {}})
_CONTAINER = _POD_SPEC["containers"] | {"ports": known("name")}
_POD_SPEC |= {"containers": _CONTAINER, "initContainers": _CONTAINER}
_POD_SPEC["volumes"] |= {"ephemeral": {"volumeClaimTemplate": claim_fields.IGNORED_IN_CLAIM}}

#: Labels and annotations are looked at one by one.
_METADATA = known(
    "labels annotations finalizers name namespace generateName creationTimestamp generation "
    "resourceVersion selfLink managedFields deletionTimestamp deletionGracePeriodSeconds"
)
#: A copy's own controllers write a status anew.
_STATUS = known("status")
_TIME_LIMITS = known("activeDeadlineSeconds ttlSecondsAfterFinished")
_ROLLOUT = known("minReadySeconds revisionHistoryLimit progressDeadlineSeconds")
_POD_STATUS = known(
    "conditions message reason observedGeneration hostIP hostIPs podIP podIPs qosClass "
    "containerStatuses initContainerStatuses ephemeralContainerStatuses "
    "nominatedNodeName resources allocatedResources"
)
_NODE_STATUS = known(
    "conditions phase addresses daemonEndpoints nodeInfo images volumesInUse volumesAttached "
    "config runtimeHandlers features"
)
#: The fields that are dropped, and have no bearing.
_IGNORED: dict[Kind, Obj] = {
    **claim_fields.IGNORED,
    POD: {"status": _POD_STATUS},
    JOB: {"spec": known("ttlSecondsAfterFinished")} | _STATUS,
    DEPLOYMENT: {"spec": _ROLLOUT} | _STATUS,
    REPLICA_SET: {"spec": _ROLLOUT} | _STATUS,
    STATEFUL_SET: _STATUS
    | {"spec": _ROLLOUT | {"volumeClaimTemplates": claim_fields.IGNORED_IN_CLAIM}},
    JOB_SET: _STATUS
    | {
        "spec": {"replicatedJobs": {"template": {"spec": _TIME_LIMITS}}}
        | known("ttlSecondsAfterFinished coordinator")
    },
    LEADER_WORKER_SET: _STATUS,
    NODE: {
        "spec": known("podCIDR podCIDRs providerID externalID") | {"taints": known("timeAdded")},
        "status": _NODE_STATUS,
    },
    NAMESPACE: {"spec": known("finalizers")} | _STATUS,
    fields.PRIORITY_CLASS: known("description"),
    fields.RESOURCE_QUOTA: _STATUS,
    fields.DISRUPTION_BUDGET: _STATUS,
} | {kind: some for each in CAPTURABLE.values() for kind, some in each.ignored.fields.items()}

_IGNORED_KEYS = re.compile(
    "|".join(
        (
            r"(kubectl|deployment|volumes?|csi\.volume|nfd\.node|kubeadm\.alpha)\.kubernetes\.io/.+",
            r"(pv|volume\.(alpha|beta)|storage\.alpha|addonmanager)\.kubernetes\.io/.+",
            r"(container\.)?(apparmor|seccomp)\.security\.(alpha|beta)\.kubernetes\.io/.+",
            r"kubernetes\.io/(config\.\w+|psp|description|change-cause|limit-ranger)",
            r"node\.alpha\.kubernetes\.io/ttl|alpha\.kubernetes\.io/provided-node-ip",
            r"batch\.kubernetes\.io/cronjob-scheduled-timestamp|(kwok|cluster)\.x-k8s\.io/.+",
            r"(app|pod-security|cluster-autoscaler)\.kubernetes\.io/.+",
            r"(meta\.)?helm\.sh/.+|gpulab\.dev/.+|nvidia\.com/gpu-driver-upgrade.*",
            *(pattern for each in CAPTURABLE.values() for pattern in each.ignored.keys),
        )
    )
)
#: Beside the schedulers' own, the annotations that Kubernetes or a device plugin may act on.
_MAY_BE_READ = re.compile(
    r"([\w.-]+\.)?(kubernetes\.io|(x-)?k8s\.io|nvidia\.com|hami\.io|huawei\.com)/.+"
    r"|(v?gpu|runai)[-.].*"
)


def unknown_fields(whole: Any, kept: Any, ignored: Obj, path: str = "") -> Iterator[str]:
    """The path of each field that is set, and is neither in `kept` nor in the schema `ignored`."""
    if type(whole) is list and type(kept) is list:
        for item, copy in zip(whole, kept, strict=True):
            yield from unknown_fields(item, copy, ignored, path)
    elif type(whole) is dict:
        ignored = _POD_SPEC if type(whole.get("containers")) is list else ignored
        for key, item in whole.items():
            inner = _METADATA if key == "metadata" else ignored.get(key, {})
            if inner is KNOWN or (key in kept and kept[key] == item):
                continue
            if key == "volumes" and key in kept and ignored is _POD_SPEC:
                claimed = fields.CLAIMED_VOLUMES.among(item)
                yield from unknown_fields(claimed, kept[key], inner, f"{path}{key}.")
                others = [each for each in item if each not in claimed]
                yield from unevaluated.fields(others, inner, f"{path}{key}.")
            elif key in kept:
                yield from unknown_fields(item, kept[key], inner, f"{path}{key}.")
            else:
                schema = {key: inner} if inner else {}
                yield from unevaluated.fields({key: item}, schema, path)


class Dropped:
    """Compares objects with what was kept of them."""

    def __init__(self) -> None:
        self._counts = Counter[NotCopied]()
        self._annotations: defaultdict[Kind, set[str]] = defaultdict(set)
        #: The keys of the labels that some object lost.
        self.labels: set[str] = set()

    def compare(self, whole: Obj, kept: Obj) -> None:
        if UNREAD in whole:
            return
        if (kind := Kind.of(whole)) in KEPT_FIELDS:
            paths = unknown_fields(whole, kept, _IGNORED.get(kind, {}))
            found = {NotCopied(f"{path} of a {kind}", UNKNOWN) for path in paths}
        else:
            why = "its pods and its scheduler's record describe it"
            found = {NotCopied(f"the spec of a {kind}", why, False)} if "spec" in whole else set()
        self._counts.update({*found, *self._keys(kind, whole, kept)})

    def _keys(self, kind: Kind, whole: Obj, kept: Obj) -> Iterator[NotCopied]:
        for before, after in _marked(whole, kept):
            for key in _lost("labels", before, after):
                self.labels.add(key)
                if _is_a_schedulers(key) and not _is_ignored(key):
                    yield NotCopied(f"the label {key} of a {kind}", UNKNOWN)
            for key in _lost("annotations", before, after):
                if _is_ignored(key):
                    continue
                if _is_a_schedulers(key) or _MAY_BE_READ.fullmatch(key):
                    yield NotCopied(f"the annotation {key} of a {kind}", UNKNOWN)
                else:
                    self._annotations[kind].add(key)
        for condition in dig(whole, "status", "conditions", default=[]) if kind == NODE else ():
            if _is_a_schedulers(called := condition["type"]) or "nvidia.com/" in called:
                yield NotCopied(f"the condition {called} of a {kind}", UNKNOWN)

    def omissions(self) -> Iterator[NotCopied]:
        yield from counted(self._counts)
        for kind, keys in self._annotations.items():
            why = f"no scheduler is known to read them: {', '.join(sorted(keys))}"
            yield NotCopied(f"annotations of a {kind} ({len(keys)})", why, False)
        if self.labels:
            why = "dropped_labels lists their keys, and --keep-label keeps one"
            yield NotCopied(f"labels that nothing selects on ({len(self.labels)})", why, False)


def counted(counts: Counter[NotCopied]) -> Iterator[NotCopied]:
    for each, count in counts.items():
        yield NotCopied(f"{each.what} ({count})", each.why, each.bears_on_scheduling)


@cache
def _is_ignored(key: str) -> bool:
    return bool(_IGNORED_KEYS.fullmatch(key))


@cache
def _is_a_schedulers(key: str) -> bool:
    return "/" in key and any(each.vendor_names.owns(key) for each in CAPTURABLE.values())


def _lost(part: str, before: Obj, after: Obj) -> Iterable[str]:
    return [key for key in before.get(part) or () if key not in after.get(part, ())]


def _marked(whole: Any, kept: Any) -> Iterator[tuple[Obj, Obj]]:
    """Each mapping that has labels or annotations, with what was kept of it."""
    if type(kept) is list:
        for pair in zip(whole, kept, strict=False):
            yield from _marked(*pair)
    elif type(kept) is dict:
        if any(type(whole.get(part)) is dict for part in ("labels", "annotations")):
            yield whole, kept
        elif "containers" not in kept:
            for key in kept.keys() - {"conditions", "arguments"}:
                yield from _marked(whole[key], kept[key])


def extended_resources(classes: Sequence[Obj], objects: Iterable[Obj]) -> list[str]:
    """The resources that these objects' pods ask for, and that DRA serves only in the cluster."""
    served = {dig(each, "spec", "extendedResourceName") for each in classes}
    specs = (spec for obj in objects for spec in pod_specs(obj.get("spec")))
    return sorted(
        {
            resource
            for spec in (specs if classes else ())
            for resource in resources.requests({"spec": spec})
            if resource in served or resource.startswith("deviceclass.resource.kubernetes.io/")
        }
    )
