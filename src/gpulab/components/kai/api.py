"""KAI's kinds and names, and Run:ai's. docs/limits.md gives the sources of `VENDOR_NAMES`."""

from collections.abc import Mapping

from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.kube.objects import Kind
from gpulab.observe.kinds import pod_group

QUEUE = Kind("scheduling.run.ai/v2", "Queue")
POD_GROUP = pod_group(Kind("scheduling.run.ai/v2alpha2", "PodGroup"), "pod-group-name")
CONFIG = Kind("kai.scheduler/v1", "Config")
SHARD = Kind("kai.scheduler/v1", "SchedulingShard")
TOPOLOGY = Kind("kai.scheduler/v1alpha1", "Topology")

#: The settings of this observer, as KAI has them. Run:ai goes by other names.
DEFAULTS = {"scheduler_name": "kai-scheduler", "queue_label": "kai.scheduler/queue"}


_PLAIN_LABELS = {"priorityClassName": Feature.PRIORITY, "project": Feature.QUOTA}


def _enforces_scheduler(annotations: Mapping[str, object]) -> bool:
    # The Namespace in a file may lack an annotation that it has in the cluster.
    enforced = annotations.get("runai/enforce-scheduler-name", "true")
    return str(enforced).lower() in ("true", "t", "1")


VENDOR_NAMES = VendorNames(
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
