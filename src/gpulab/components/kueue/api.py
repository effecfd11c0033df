"""Kueue's kinds, the fields that gpulab reads of them, and their older API version."""

from collections.abc import Sequence
from decimal import Decimal

from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import Kind, condition, is_true, namespace
from gpulab.observe.snapshot import Snapshot

_CLASS_KINDS = {
    "kueue.x-k8s.io/workloadpriorityclass": ("kueue.x-k8s.io", "WorkloadPriorityClass"),
    "scheduling.k8s.io/priorityclass": ("scheduling.k8s.io", "PriorityClass"),
}
_STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]

API = "kueue.x-k8s.io/v1beta2"
#: All that Kueue serves before v0.15.
OLDER_API = "kueue.x-k8s.io/v1beta1"
WORKLOAD = Kind(API, "Workload")
CLUSTER_QUEUE = Kind(API, "ClusterQueue")
LOCAL_QUEUE = Kind(API, "LocalQueue")
COHORT = Kind(API, "Cohort")
RESOURCE_FLAVOR = Kind(API, "ResourceFlavor")
TOPOLOGY = Kind(API, "Topology")
ADMISSION_CHECK = Kind(API, "AdmissionCheck")
WORKLOAD_PRIORITY_CLASS = Kind(API, "WorkloadPriorityClass")
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
_REQUEUED_AT_THE_BACK = ("PodsReadyTimeout", "AdmissionCheck")

#: A flavor and a resource: what one quota is of.
FlavorResource = tuple[str, str]


def normalize(obj: Obj) -> None:
    """Edit an object of any version into v1beta2, with no name split into parts."""
    spec, status = obj.get("spec") or {}, obj.get("status") or {}
    if obj["kind"] == "ClusterQueue":
        _cluster_queue(spec)
    elif obj["kind"] == "Cohort":
        _rename(spec, "parent", "parentName")
        if not spec:  # Kueue's conversion adds an empty one
            obj.pop("spec", None)
    elif obj["kind"] == "AdmissionCheck":
        spec.pop("retryDelayMinutes", None)
    elif obj["kind"] == "Workload":
        if found := _CLASS_KINDS.get(spec.pop("priorityClassSource", "")):
            group, kind = found
            named = spec.pop("priorityClassName", None)
            spec["priorityClassRef"] = {"group": group, "kind": kind, "name": named}
        _rename(
            status, "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"
        )
        for pods in dig(status, "admission", "podSetAssignments", default=[]):
            if assignment := pods.get("topologyAssignment"):
                _spell_out(assignment)


def _rename(mapping: Obj, old: str, new: str) -> None:
    if value := mapping.pop(old, None):
        mapping[new] = value


def _cluster_queue(spec: Obj) -> None:
    _rename(spec, "cohort", "cohortName")
    if checks := spec.pop("admissionChecks", None):
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in checks]}
    fungibility = spec.get("flavorFungibility") or {}
    for key, old in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")):
        if fungibility.get(key) == old:
            fungibility[key] = "MayStopSearch"


def _spell_out(assignment: Obj) -> None:
    """Write a topology assignment as one slice, which names each domain in full."""
    domains = [(domain["values"], domain["count"]) for domain in assignment.pop("domains", [])]
    for part in assignment.get("slices", []):
        size, counts = part["domainCount"], part["podCounts"]
        levels = zip(*(_level(values, size) for values in part["valuesPerLevel"]), strict=True)
        domains += zip(
            levels, counts.get("individual") or [counts["universal"]] * size, strict=True
        )
    columns = zip(*(values for values, _ in domains), strict=True)
    whole = {
        "domainCount": len(domains),
        "podCounts": {"individual": [count for _, count in domains]},
        "valuesPerLevel": [{"individual": {"roots": list(column)}} for column in columns],
    }
    assignment["slices"] = [whole] if domains else []


def _level(values: Obj, size: int) -> list[str]:
    if (each := values.get("individual")) is None:
        return [values["universal"]] * size
    return [each.get("prefix", "") + root + each.get("suffix", "") for root in each["roots"]]


def newest_configuration(found: Obj) -> Obj:
    """In v1beta1, a feature is off unless it says `enable`, and has other defaults."""
    if not str(found.get("apiVersion")).endswith("/v1beta1"):
        return found
    defaults: dict[str, Obj] = {
        "fairSharing": {"preemptionStrategies": _STRATEGIES},
        "waitForPodsReady": {"timeout": "5m", "blockAdmission": True},
    }
    enabled = {key: defaults[key] | found[key] for key in defaults if dig(found, key, "enable")}
    return {key: value for key, value in found.items() if key not in defaults} | enabled


def queues_of(workload: Obj, snapshot: Snapshot) -> list[Obj]:
    """A Workload's LocalQueue, then its ClusterQueue, as far as they exist."""
    local = snapshot.get(LOCAL_QUEUE, workload["spec"].get("queueName"), namespace(workload))
    cluster = snapshot.get(CLUSTER_QUEUE, dig(local, "spec", "clusterQueue"))
    return [queue for queue in (local, cluster) if queue]


def queue_order(workload: Obj) -> tuple[int, str]:
    """The key by which Kueue sorts waiting Workloads. Some evictions send one to the back."""
    queued, evicted = workload["metadata"]["creationTimestamp"], condition(workload, "Evicted")
    if is_true(workload, "Evicted") and evicted.get("reason") in _REQUEUED_AT_THE_BACK:
        queued = evicted.get("lastTransitionTime", queued)
    return -workload["spec"].get("priority", 0), queued


def templates(workload: Obj) -> list[tuple[Obj, int]]:
    return [(each["template"], each.get("count", 1)) for each in workload["spec"]["podSets"]]


def asked_by_pod_set(workload: Obj, counts: Sequence[int] | None = None) -> list[Resources]:
    """What each pod set would count against quota with this many pods, by default all of them.

    That is after Kueue's own transformations, if it has said what they come to.
    """
    counted, found = dig(workload, "status", "resourceRequests", default=[]), list[Resources]()
    for index, (template, whole) in enumerate(templates(workload)):
        count = whole if counts is None else counts[index]
        if index < len(counted) and whole:
            stated = resources.parse(counted[index].get("resources", {}))
            asks = {r: n if count == whole else n * count / whole for r, n in stated.items()}
        else:
            asks = {resource: n * count for resource, n in resources.requests(template).items()}
        found.append(asks | {"pods": Decimal(count)})
    return found


def asked(workload: Obj) -> Resources:
    return resources.total(asked_by_pod_set(workload))


def holds_quota(workload: Obj) -> bool:
    return is_true(workload, "QuotaReserved") and not is_true(workload, "Finished")


def reserved(workload: Obj) -> dict[FlavorResource, Decimal]:
    """What its admission holds, without the share of the pods that it is done with."""
    status, held = workload["status"], dict[FlavorResource, Decimal]()
    done = {pods["name"]: pods["count"] for pods in status.get("reclaimablePods", [])}
    for pods in status["admission"]["podSetAssignments"]:
        if (left := pods.get("count", 0) - done.get(pods["name"], 0)) > 0:
            for resource, used in resources.parse(pods.get("resourceUsage", {})).items():
                key = (dig(pods, "flavors", resource, default=""), resource)
                held[key] = held.get(key, 0) + used * left / pods["count"]
    return held


def is_strict(queue: Obj) -> bool:
    return bool(queue["spec"].get("queueingStrategy") == "StrictFIFO")


VENDOR_NAMES = VendorNames(
    domains=r"kueue\.x-k8s\.io",
    brand="kueue",
    metrics="kueue",
    features={
        Feature.QUOTA: r"/queue-name$",
        Feature.GANG: r"/(pod-group-(name|total-count)|job-min-parallelism)$",
        Feature.PRIORITY: r"/priority-class$",
        Feature.TOPOLOGY: r"/podset-(\w+-topology|slice-.*|group-name)$",
    },
    admits_jobs=True,
    default_queue=("LocalQueue", "default"),
    takes_all_pods=lambda _annotations: True,
)


def without_gates(template: Obj) -> Obj:
    """A copy of a pod template without the scheduling gates that Kueue itself takes off."""
    gates = template["spec"].get("schedulingGates") or ()
    others = [gate for gate in gates if not VENDOR_NAMES.owns(gate["name"])]
    return template | {"spec": template["spec"] | {"schedulingGates": others}}
