"""The names by which a user's file depends on a scheduler, for the exit-cost audit."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Feature(StrEnum):
    """What a workload can lose and still run."""

    QUOTA = "quota"
    GANG = "gang"
    PRIORITY = "priority"
    TOPOLOGY = "topology"
    FRACTION = "fraction"


@dataclass(frozen=True)
class VendorNames:
    """One scheduler's names. Each field that is a string is a regular expression."""

    #: Its API groups and key prefixes.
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
    #: The fields of a Kubeflow job's `schedulingPolicy` that the operator hands to it.
    policy_fields: Mapping[str, Feature] = field(default_factory=dict)
    #: The kind and name of a queue that takes the workloads of its namespace that name none.
    default_queue: tuple[str, str] | None = None
    #: A regular expression for the namespaces that it makes, each for a queue.
    queue_namespaces: str = "(?!)"
    #: Given a namespace's annotations, whether its queue holds for pods that name no scheduler.
    takes_all_pods: Callable[[Mapping[str, object]], bool] = lambda _annotations: False

    def owns(self, name: str) -> bool:
        """Whether an API group, or a key with a prefix, is in one of its domains."""
        return bool(re.fullmatch(rf"([\w-]+\.)*({self.domains})", name.partition("/")[0]))

    def brands(self, name: str) -> bool:
        return self.owns(name) or bool(re.search(rf"(^|[-:/.])({self.brand})($|[-:/.])", name))

    def borrows(self, name: str) -> bool:
        return bool(re.fullmatch(self.borrowed, name))

    def feature(self, name: str) -> Feature | None:
        return next((found for found, keys in self.features.items() if re.search(keys, name)), None)
