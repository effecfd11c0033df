"""The names by which a file depends on Volcano."""

from gpulab.components.markers import Feature, Markers

MARKERS = Markers(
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
