"""The names by which a file is tied to each scheduler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from gpulab.model.errors import InputError, unknown


class Feature(StrEnum):
    """What a workload can lose and still run."""

    QUOTA = "quota"
    GANG = "gang"
    PRIORITY = "priority"
    TOPOLOGY = "topology"
    FRACTION = "fraction"


@dataclass(frozen=True)
class Vendor:
    #: Each of these is a regular expression. This one matches its API groups and key prefixes.
    domains: str
    #: A word in the names of its roles, accounts and namespaces.
    brand: str
    metrics: str
    #: For each feature, the labels, annotations, resources and variables that ask for it.
    features: Mapping[Feature, str]
    #: The annotations and variables that it reads although they are outside its domains.
    borrowed: str = "(?!)"
    schedulers: tuple[str, ...] = ()
    #: The PriorityClasses that come and go with it.
    priority_classes: tuple[str, ...] = ()
    #: Labels, and PriorityClasses, so plainly named that they count only beside a scheduler name.
    plain_labels: Mapping[str, Mapping[str, Feature]] = field(default_factory=dict)
    plain_classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The fields of its own kinds, which Kubernetes refuses in a Job or a Pod.
    fields: tuple[str, ...] = ()
    #: It starts the suspended Jobs of its queues, each with all of its pods or none.
    admits_jobs: bool = False

    def owns(self, name: str) -> bool:
        """Whether an API group, or a key with a prefix, is in one of its domains."""
        return bool(re.fullmatch(rf"([\w-]+\.)*({self.domains})", name.partition("/")[0]))

    def brands(self, name: str) -> bool:
        return self.owns(name) or bool(re.search(rf"(^|[-:/.])({self.brand})($|[-:/.])", name))

    def borrows(self, name: str) -> bool:
        return bool(re.fullmatch(self.borrowed, name))

    def feature(self, name: str) -> Feature | None:
        return next((each for each, keys in self.features.items() if re.search(keys, name)), None)


_KUEUE = Vendor(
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
)

_KAI = Vendor(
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

_VOLCANO = Vendor(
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
)

VENDORS = {"kueue": _KUEUE, "kai": _KAI, "volcano": _VOLCANO}


def vendor(scheduler: str) -> Vendor:
    if scheduler not in VENDORS:
        raise InputError(unknown("scheduler", scheduler, VENDORS))
    return VENDORS[scheduler]
