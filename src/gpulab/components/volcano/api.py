"""Volcano's kinds and names."""

from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.kube.objects import Kind
from gpulab.observe.kinds import pod_group

QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
HYPER_NODE = Kind("topology.volcano.sh/v1alpha1", "HyperNode")
POD_GROUP = pod_group(Kind(QUEUE.api_version, "PodGroup"), "scheduling.k8s.io/group-name")


VENDOR_NAMES = VendorNames(
    domains=r"volcano\.sh",
    brand="volcano|vcjob",
    metrics="volcano",
    features={
        Feature.QUOTA: r"/queue-name$",
        Feature.GANG: r"/(group-name|group-min-member|min-available)$",
        Feature.PRIORITY: r"/(preemptable|task-priority)$",
        Feature.TOPOLOGY: r"topology",
        Feature.FRACTION: r"/(vgpu-.+|gpu-(memory|number))$",
    },
    borrowed=r"scheduling\.k8s\.io/group-name",
    schedulers=("volcano",),
    fields=("queue", "minAvailable", "minMember", "networkTopology", "tasks", "plugins"),
    policy_fields={
        "queue": Feature.QUOTA,
        "minAvailable": Feature.GANG,
        "priorityClass": Feature.PRIORITY,
    },
)
