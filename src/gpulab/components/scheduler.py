"""All that gpulab asks of a scheduler."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import ClassVar

from gpulab.components.base import Component
from gpulab.components.capture import (
    ConfigFile,
    Flags,
    Ignored,
    Keys,
    PodRole,
    QueuePosition,
    StandIn,
)
from gpulab.components.history import RecordedJob
from gpulab.components.idle import Barrier, WatchedCluster
from gpulab.components.jobs import JobDemand, Submitter
from gpulab.components.plugin_arguments import Plugins
from gpulab.components.quotas import QuotaField
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.rules import CheckedCluster, Fault, Promise
from gpulab.components.tenancy import QueueLimits
from gpulab.components.vendor_names import VendorNames
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube
from gpulab.kube.fields import Schema
from gpulab.kube.objects import CONFIG_MAP, Kind, Ref
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Observer
from gpulab.spec.values import yaml_or_none


class Scheduler(Component, Observer):
    """A component that decides which workloads run.

    A subclass must set `vendor_names` and override `verdict`. To be audited, captured, checked or
    replayed, it also sets that section's `can_...` flag, and defines whatever there has no default.
    """

    #: The names by which a user's file depends on this scheduler.
    vendor_names: ClassVar[VendorNames]
    #: Its Workload or PodGroup: the kind in which it keeps its decision on a workload.
    status_kind: ClassVar[Kind]
    #: The first version that can run a copy or a replay.
    oldest_version: ClassVar[str] = "v0.0.0"

    def is_queue(self, obj: Obj) -> bool:
        """Whether an object is one of this scheduler's queues, in any API version."""
        kind, queue = Kind.of(obj), self.queue_kind
        return queue is not None and (kind.group, kind.name) == (queue.group, queue.name)

    def gpu_quota_fields(self, mapping: Obj, key: str) -> tuple[str, ...]:
        """The fields that count GPUs in a mapping of one of its objects, found under `key`."""
        return ()

    def barrier(self, cluster: WatchedCluster, namespace: str) -> Barrier | None:
        """A way to tell that the scheduler is idle, which puts its sentinels in `namespace`."""
        return None

    # The quota and fairness audits.

    can_audit: ClassVar[bool] = False
    #: The Deployment that restarts the others when they are stopped.
    operator_deployment: ClassVar[str | None] = None
    #: The Helm values without which weights mean nothing.
    fair_sharing_values: ClassVar[Obj] = {}

    def capped_queues(self, tenants: list[str], gpus: int, /) -> list[Obj]:
        """A queue for each tenant, capped at this many GPUs."""
        raise NotImplementedError

    def weighted_queues(self, weights: Mapping[str, int], gpus: int, /) -> list[Obj]:
        """Queues that share this many GPUs by these weights."""
        raise NotImplementedError

    def audit_job(self, name: str, queue: str, gpus: int, /) -> Obj:
        """A job of one pod."""
        raise NotImplementedError

    def audit_job_without_backoff(self, name: str, queue: str, gpus: int, /) -> Obj:
        """A job of one pod that is replaced at once after an eviction."""
        return self.audit_job(name, queue, gpus)

    def queue_limits(self, cluster: Snapshot, tenant: str, namespace: str, /) -> QueueLimits | None:
        """The limits of a tenant's queue, or None if there is no such queue."""
        raise NotImplementedError

    # Capturing a cluster.

    #: The scheduler can be captured, and restored in a copy.
    can_capture: ClassVar[bool] = False
    #: The fields to keep of its cluster-wide objects, such as queues, flavors and topologies.
    cluster_fields: ClassVar[Mapping[Kind, Obj]]
    #: The fields to keep of its `status_kind`, and of its own kinds of workload.
    workload_fields: ClassVar[Mapping[Kind, Obj]]
    #: For a kind, the paths without which an object cannot be understood, with spaces between.
    #: A `?` marks a step that may be absent.
    required_fields: ClassVar[Mapping[Kind, str]] = {}
    captured_keys: ClassVar[Keys]
    #: The names that have a meaning to the scheduler, and so are never anonymized.
    reserved_names: ClassVar[tuple[str, ...]] = ()
    #: The values that its own fields and annotations can have, with white space between.
    fixed_words: ClassVar[str] = ""
    plugins: ClassVar[Plugins | None] = None
    #: A regular expression for the end of its image's name, in whatever registry.
    image_pattern: ClassVar[str]
    #: Where its configuration is: in a file, or in the `spec` of an object of this kind.
    configured_by: ClassVar[ConfigFile | Kind]
    configuration_fields: ClassVar[Schema]
    flag_fields: ClassVar[Obj] = {}
    #: Those of `flag_fields` that a copy cannot set, each with the value that the copy runs with.
    unapplied_flags: ClassVar[Flags] = {}
    ignored: ClassVar[Ignored] = Ignored()

    def queue_position(self, status: Obj, cluster: Snapshot, /) -> QueuePosition:
        """Where a Workload or PodGroup stands in its queue."""
        raise NotImplementedError

    def inconsistency(self, status: Obj, /) -> str | None:
        """What a Workload or PodGroup says that its scheduler never would, after its name."""
        return None

    def normalize(self, obj: Obj, /) -> None:
        """Edit one of its objects, of any API version, into the form that the fields describe."""

    def labels_read(self, metadata: Obj, /) -> Iterable[str]:
        """The keys of the labels that it reads on this object, and not on every other."""
        return ()

    def object_with_known_plugins(self, obj: Obj, /) -> Obj:
        """One of its cluster-wide objects, with only what `plugins` knows of plugins."""
        return obj

    def with_known_plugins(self, configuration: Obj, /) -> Obj:
        """A configuration with only what `plugins` knows of plugins."""
        return configuration

    def unknown_plugins(self, configuration: Obj, /) -> Iterable[str]:
        """The plugins, actions and arguments that `with_known_plugins` removes."""
        return ()

    def normalized_configuration(self, configuration: Obj, flags: Flags, /) -> Obj:
        """The whole configuration in its newest form, with what the flags add."""
        return configuration

    def uncaptured_configuration(self, configuration: Obj, /) -> list[str]:
        """The parts of a configuration that bear on scheduling, and that a capture leaves out."""
        return []

    def observer_settings(self, configuration: Obj, /) -> Obj:
        """The inventory settings that a configuration implies."""
        return {}

    def expand_name_patterns(self, obj: Obj, cluster: Snapshot, /) -> Obj:
        """An object with each of its patterns replaced by the names in the cluster that match."""
        return obj

    def expand_resource_prefixes(self, configuration: Obj, resources: Collection[str], /) -> Obj:
        """A configuration that names in full each of `resources` that it selects by a prefix."""
        return configuration

    # Restoring a capture in a copy. The objects that these methods edit are not yet in a cluster.

    #: The `schedulerName` of its pods in a lab, if a cluster may have given it another.
    lab_scheduler_name: ClassVar[str | None] = None
    #: It picks among a queue's running workloads at random, when it needs a victim.
    evicts_in_any_order: ClassVar[bool] = False
    #: For a waiting job of these kinds, it holds quota for the template's requests, not its limits.
    kinds_held_by_requests: ClassVar[tuple[Kind, ...]] = ()

    def values_for_copy(self, configuration: Obj | None, flags: Flags, /) -> Obj:
        """The Helm values that give a lab a captured configuration and flags."""
        raise NotImplementedError

    def without_retired_settings(self, configuration: Obj, /) -> tuple[Obj, list[str]]:
        """Another version's configuration as the pinned version takes it, and what it lost."""
        return configuration, []

    def values_for_stand_ins(self, configuration: Obj, /) -> Obj:
        """The Helm values without which this configuration would not manage stand-ins."""
        return {}

    def pod_roles(self, status: Obj, pods: Sequence[Obj], /) -> list[PodRole] | None:
        """The roles that a Workload or PodGroup describes, or None to work them out from `pods`."""
        return None

    def adopt_stand_in(self, stand_in: StandIn, status: Obj, cluster: Snapshot, /) -> None:
        """Edit a stand-in so that the scheduler takes it for the owner of `status`."""
        raise NotImplementedError

    def complete_restored_objects(self, cluster: Snapshot, /) -> None:
        """Add what its controllers expect of the objects, and a capture leaves out."""

    def objects_to_create_last(self, cluster: Snapshot, /) -> list[Obj]:
        """The objects to create, in this order, only once the scheduler has read all the others."""
        return []

    def why_still_loading(self, kube: Kube, /) -> str | None:
        """What the scheduler has yet to read of the restored objects, if anything."""
        return None

    def tie_key(self, status: Obj, running: bool, /) -> Hashable:
        """A key that is equal for workloads that the scheduler starts, or evicts, in any order."""
        raise NotImplementedError

    def evictors(self, victim_uids: frozenset[str], cluster: Snapshot, /) -> list[str]:
        """The UIDs of the Workloads or PodGroups for which the scheduler evicted a workload."""
        return []

    def time_limit(self, status: Obj, /) -> float:
        """The seconds for which a workload may run, counted from its last or next admission."""
        return inf

    def remove_time_limit(self, obj: Obj, /) -> None:
        """Edit an object of any kind, so that the scheduler does not end it."""

    def timers_due(self, cluster: Snapshot, configuration: Obj, /) -> Iterable[float]:
        """When it will next act by itself, as far as its objects show, in seconds since 1970."""
        return ()

    # Writing a cluster's history. This needs `can_capture`.

    #: The kinds that `recorded_job` reads, besides priority classes.
    history_kinds: ClassVar[tuple[Kind, ...]] = ()
    #: The labels and annotations by which a pod names its queue, the surest first.
    queue_keys: ClassVar[tuple[str, ...]] = ()

    def recorded_job(self, status: Obj, cluster: Snapshot, /) -> RecordedJob:
        position = self.queue_position(status, cluster)
        return RecordedJob(position.queue, priority=-position.rank[0])

    def gpu_portion(self, pod: Obj, /) -> float:
        """The part of one GPU that a pod asks this scheduler for, if it asks for no whole one."""
        return 0

    # Checking queues. Trying them in a lab also needs `can_replay`.

    can_check: ClassVar[bool] = False
    #: The labels of nodes that it reads, though no queue names them.
    node_labels: ClassVar[tuple[str, ...]] = ()

    def check(self, cluster: CheckedCluster, /) -> Iterable[Fault]:
        """What its rules find."""
        raise NotImplementedError

    def queues_every_job(self, namespace: Obj, cluster: CheckedCluster, /) -> bool:
        """Whether it also holds back a job that names no queue, in this namespace."""
        return False

    def promises(self, cluster: CheckedCluster, /) -> Iterable[Promise]:
        """One or more for each queue that can run a GPU job in a lab."""
        raise NotImplementedError

    def job_manifests(self, demand: JobDemand, queues: Snapshot, /) -> list[Obj]:
        """A job as a user writes it, which starts again when evicted, after all that it names."""
        raise NotImplementedError

    def values_for_objects(self, cluster: Snapshot, /) -> Obj:
        """The Helm values for those of its objects that its chart makes in a lab."""
        return {}

    def configuration_from(self, values: Obj, /) -> Obj:
        """The configuration file that these Helm values give it, if it is `configured_by` one."""
        raise NotImplementedError

    def configuration_in(self, config_map: Obj | None) -> Obj:
        """The configuration file in its ConfigMap."""
        parsed = map(yaml_or_none, dig(config_map, "data", default={}).values())
        return next((each for each in parsed if isinstance(each, dict)), {})

    # Replaying a trace.

    can_replay: ClassVar[bool] = False
    #: The ends of the API groups of its own objects.
    api_groups: ClassVar[tuple[str, ...]]
    #: The kinds that its submitter reads, besides pods and nodes.
    replay_kinds: ClassVar[tuple[Kind, ...]] = ()
    #: The Deployments that a replay stops, in this order, since it does their work or needs none.
    unused_in_replay: ClassVar[tuple[str, ...]] = ()
    #: Its observer needs its events to say why a workload waits.
    explains_in_events: ClassVar[bool] = False
    #: Its features that go by time, and are to scale only if the lab's clock can be moved.
    timers: ClassVar[tuple[str, ...]] = ()
    #: Those that are not to scale even then.
    wall_clock_timers: ClassVar[tuple[str, ...]] = ()

    def replay_values(self, version: str, /) -> Obj:
        """Helm values that make it quicker to answer, and change no decision."""
        return {}

    def submitter(self, cluster: WatchedCluster, clock: ReplayClock, version: str) -> Submitter:
        raise NotImplementedError

    def lab_configuration(self, kube: Kube) -> Obj:
        """What a lab's scheduler has in its configuration file, if it is `configured_by` one."""
        if not isinstance(file := self.configured_by, ConfigFile):
            return {}
        return self.configuration_in(kube.get(Ref(CONFIG_MAP, file.config_map, self.namespace)))

    def whole_lab_queue(self, resources: Mapping[str, object], /) -> list[Obj]:
        """The objects of the queue `WHOLE_LAB`, given the resources of all the nodes."""
        raise NotImplementedError

    def quota_fields(self, obj: Obj, beside: Sequence[Obj], /) -> Iterable[QuotaField]:
        """The amounts in a manifest of any kind that are a share of some nodes."""
        return ()

    def other_queue_names(self, objects: Sequence[Obj]) -> frozenset[str]:
        """The names by which a trace may choose a queue, besides those of its `queue_kind`."""
        return frozenset()

    def parent_queue(self, queue: Obj) -> str | None:
        return None
