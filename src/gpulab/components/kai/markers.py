"""The names by which a file depends on KAI or on Run:ai. docs/exit-cost.md gives their sources."""

from collections.abc import Mapping

from gpulab.components.markers import Feature, Markers

_PLAIN_LABELS = {"priorityClassName": Feature.PRIORITY, "project": Feature.QUOTA}


def _enforces_scheduler(annotations: Mapping[str, object]) -> bool:
    # The Namespace in a file may lack an annotation that it has in the cluster.
    enforced = annotations.get("runai/enforce-scheduler-name", "true")
    return str(enforced).lower() in ("true", "t", "1")


MARKERS = Markers(
    domains=r"kai\.scheduler|kai\.resources|run\.ai|runai",
    brand="kai-scheduler|kai-resource-reservation|runai",
    metrics="kai|runai",
    features={
        Feature.QUOTA: r"/queue$|^RUNAI_PROJECT$",
        Feature.GANG: r"^pod-group-name$|/(batch-min-member|subgroup-name|segment-size)$",
        Feature.PRIORITY: r"/preemptibility$",
        Feature.TOPOLOGY: r"/(segment-)?topology(-\w+-placement)?$|/node-pool$",
        Feature.FRACTION: r"gpu-(fraction|memory|compute)|^RUNAI_GPU_|^runai-gpu-limit$",
    },
    borrowed=(
        r"pod-group-name|gpu-(fraction|memory)(\.limit|-num-devices|-container-name)?"
        r"|nvidia\.com/(container\..+\.gpu-(memory|compute)\..+|gpu-compute-sharing-mode)"
        r"|RUNAI_\w+|runai-[\w-]+"
    ),
    schedulers=("kai-scheduler", "runai-scheduler"),
    priority_classes=(
        *("train", "build-preemptible", "build", "inference"),
        *("interactive-preemptible", "train-high", "train-critical", "runai-critical"),
    ),
    plain_labels={"kai-scheduler": _PLAIN_LABELS, "runai-scheduler": _PLAIN_LABELS},
    plain_classes={
        "runai-scheduler": (
            *("very-low", "low", "medium-low", "medium"),
            *("medium-high", "high", "very-high"),
        )
    },
    fields=("queue", "minMember", "subGroups", "topologyConstraint", "preemptibility"),
    queue_namespaces=r"runai-(?!(backend|reservation|scale-adjust)$).+",
    takes_all_pods=_enforces_scheduler,
)
