"""The names by which a file depends on KAI."""

from gpulab.components.markers import Feature, Markers

MARKERS = Markers(
    domains=r"kai\.scheduler|run\.ai|runai",
    brand="kai-scheduler|kai-resource-reservation|runai",
    metrics="kai|runai",
    features={
        Feature.QUOTA: r"/queue$",
        Feature.GANG: r"^pod-group-name$|/(batch-min-member|subgroup-name|segment-size)$",
        Feature.PRIORITY: r"/preemptibility$",
        Feature.TOPOLOGY: r"/(segment-)?topology(-\w+-placement)?$",
        Feature.FRACTION: r"gpu-(fraction|memory|compute)|^RUNAI_GPU_",
    },
    borrowed=(
        r"pod-group-name|gpu-(fraction|memory)(\.limit|-num-devices|-container-name)?"
        r"|nvidia\.com/(container\..+\.gpu-(memory|compute)\..+|gpu-compute-sharing-mode)"
        r"|RUNAI_\w+"
    ),
    schedulers=("kai-scheduler", "runai-scheduler"),
    priority_classes=(
        "train",
        "build-preemptible",
        "interactive-preemptible",
        "build",
        "inference",
    ),
    plain_labels={
        "kai-scheduler": {"priorityClassName": Feature.PRIORITY},
        "runai-scheduler": {"priorityClassName": Feature.PRIORITY, "project": Feature.QUOTA},
    },
    plain_classes={
        "runai-scheduler": (
            *("very-low", "low", "medium-low", "medium"),
            *("medium-high", "high", "very-high"),
        )
    },
    fields=("queue", "minMember", "subGroups", "topologyConstraint", "preemptibility"),
)
