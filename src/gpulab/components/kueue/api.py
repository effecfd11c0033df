"""Kueue's kinds and names, and the fields of a Workload that several readers need."""

from decimal import Decimal

from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import Kind, condition, is_true, namespace
from gpulab.observe.snapshot import Snapshot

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
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_REQUEUED_AT_THE_BACK = ("PodsReadyTimeout", "AdmissionCheck")

#: A flavor and a resource: what one quota is of.
FlavorResource = tuple[str, str]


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


def asked(workload: Obj) -> Resources:
    """What it would count against quota, after Kueue's own transformations if it has said."""
    counted = dig(workload, "status", "resourceRequests", default=[])
    pods = {"pods": Decimal(sum(count for _, count in templates(workload)))}
    if counted:
        return (
            resources.total(resources.parse(each.get("resources", {})) for each in counted) | pods
        )
    return resources.total(
        {resource: each * count for resource, each in resources.requests(template).items()}
        for template, count in templates(workload)
    )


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
