"""What a capture keeps of KAI, and how a copy gets it back."""

from collections.abc import Hashable
from copy import deepcopy

from gpulab.components.capture import (
    Flags,
    Ignored,
    Keys,
    QueuePosition,
    StandIn,
    events_about,
    join_group,
    pod_group_tie_key,
)
from gpulab.components.kai import quota, sharing
from gpulab.components.kai.api import POD_GROUP, QUEUE, SHARD, TOPOLOGY, VENDOR_NAMES
from gpulab.components.plugin_arguments import Plugins
from gpulab.documents import Obj, dig
from gpulab.kube.fields import MATCH_LABELS, Each, Role, names, numbers, plain
from gpulab.kube.objects import Kind, annotations_of, name, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.unevaluated import known
from gpulab.spec.values import merge, nest

#: The label `app` of a pod that only asks an autoscaler for a node.
_SCALING_POD = "scaling-pod"
_STARTED = "kai.scheduler/last-start-timestamp"

_SHARE = numbers("quota limit overQuotaWeight")
_QUEUE = {
    **numbers("priority"),
    **plain("preemptMinRuntime reclaimMinRuntime"),
    "parentQueue": Role.NAME,
    "resources": {"cpu": _SHARE, "gpu": _SHARE, "memory": _SHARE},
}
_SWITCH = plain("enabled priority")
_ARGUMENTS = {
    **plain("schedule-period max-consolidation-preemptees restrict-node-scheduling"),
    **plain("use-scheduling-signatures full-hierarchy-fairness allow-consolidating-reclaim"),
    **plain("default-staleness-grace-period stuck-in-releasing-threshold detailed-fit-errors"),
    **plain("update-pod-eviction-condition"),
    **{f"{sort}-worker-node-label-key": Role.KEY for sort in ("cpu", "gpu", "mig")},
}
#: Not `usageDBConfig`, whose address may hold a password, and whose history no copy has.
_SHARD = {
    "args": _ARGUMENTS,
    "partitionLabelValue": Role.NAME,
    "kValue": Role.PLAIN,
    "placementStrategy": plain("cpu gpu"),
    "minRuntime": plain("preemptMinRuntime reclaimMinRuntime"),
    "queueDepthPerAction": Each(Role.PLAIN, Role.PLAIN),
    "actions": Each(Role.PLAIN, _SWITCH),
    "plugins": Each(Role.PLAIN, _SWITCH | {"arguments": Role.TEXT}),
    "scenarioSearchBudgets": Role.TEXT,
}
_CONSTRAINT = {
    "topology": Role.NAME,
    "requiredTopologyLevel": Role.KEY,
    "preferredTopologyLevel": Role.KEY,
}
_GANG = {**numbers("minMember minSubGroup"), "topologyConstraint": _CONSTRAINT}
_POD_GROUP = {
    **_GANG,
    **names("queue priorityClassName"),
    **plain("preemptibility markUnschedulable schedulingBackoff"),
    "subGroups": [_GANG | names("name parent")],
}
CLUSTER_FIELDS: dict[Kind, Obj] = {
    QUEUE: {"spec": _QUEUE},
    SHARD: {"spec": _SHARD},
    TOPOLOGY: {"spec": {"levels": [{"nodeLabel": Role.KEY}]}},
}
REQUIRED_FIELDS = {POD_GROUP.kind: "spec.subGroups?.name"}
WORKLOAD_FIELDS = {POD_GROUP.kind: {"spec": _POD_GROUP, "status": plain("phase")}}
RESERVED_NAMES = (
    *VENDOR_NAMES.schedulers,
    *VENDOR_NAMES.priority_classes,
    *("default-queue", "kai-resource-reservation", "resource-reservation", "app", _SCALING_POD),
)
_SERVICES = (
    "scheduler",
    "binder",
    "admission",
    "podGrouper",
    "podGroupController",
    "queueController",
)
CONFIGURATION_FIELDS = {
    "global": {
        "schedulerName": Role.NAME,
        "queueLabelKey": Role.KEY,
        "nodePoolLabelKey": Role.KEY,
        "namespaceLabelSelector": MATCH_LABELS,
        "podLabelSelector": MATCH_LABELS,
    },
    "admission": plain("gpuSharing"),
    "binder": {"resourceReservation": names("namespace appLabel")},
}
#: The settings that a copy has too, unless the Config gives them another value.
_DEFAULTS = {
    "admission.blockNvidiaVisibleDevices": False,
    "admission.queueLabelSelector": False,
    "admission.gpuFractionRuntimeClassName": "nvidia",
    "admission.gpuPodRuntimeClassName": "nvidia",
    "binder.resourceReservation.namespace": "kai-resource-reservation",
    "binder.resourceReservation.appLabel": "kai-resource-reservation",
    "binder.resourceReservation.runtimeClassName": "nvidia",
    "podGrouper.args.gangScheduleKnative": True,
    **dict.fromkeys(
        ("nodeScaleAdjuster.service.enabled", "numaPlacementExporter.service.enabled"), False
    ),
    **{f"{service}.service.enabled": True for service in _SERVICES},
}
#: The Helm value for each field of the Config that has one.
_VALUES = {
    "global.queueLabelKey": "podgrouper.queueLabelKey",
    "global.nodePoolLabelKey": "global.nodePoolLabelKey",
    "global.namespaceLabelSelector": "global.namespaceLabelSelector",
    "global.podLabelSelector": "global.podLabelSelector",
    "admission.gpuSharing": "global.gpuSharing",
    "binder.resourceReservation.namespace": "global.resourceReservation.namespace",
    "binder.resourceReservation.appLabel": "global.resourceReservation.appLabel",
}
FIXED_WORDS = "binpack spread preemptible non-preemptible Regular Fraction GpuMemory MigInstance"
PLUGINS = Plugins(
    names=r"allocate|consolidation|reclaim|preempt|stalegangeviction|predicates|priority|numa"
    r"|nodeplacement|nominatednode|nodeavailability|gpusharingorder|gpupack|gpuspread|resourcetype"
    r"|podaffinity|elastic|kubeflow|ray|taskorder|subgrouporder|dynamicresources|topology"
    r"|proportion|minruntime|snapshot|reflectjoborder|gpusharingnodevalidation",
    keys=r"cpu|gpu|kValue|relcaimerSaturationMultiplier|default(Reclaim|Preempt)MinRuntime"
    r"|reclaimResolveMethod|ignoreList|reconstructAvailable"
    r"|(max(Action|Job|Generator)|minJob)SearchDuration"
    r"|default|reclaim|preempt|consolidation|NodeLocalGreedy|MultiNodeGang",
    words=r"binpack|spread|lca|queue",
)
KEYS = Keys(
    naming=(
        r"kai\.scheduler/(queue|node-pool|subgroup-name|topology)",
        r"runai/queue|project|priorityClassName|pod-group-name|gpu-fraction-container-name",
        r"runai/shared-gpu-configmap",  # the binder refuses a fraction without it
        r"runai-gpu-group(/(?P<name>.+))?",
    ),
    settings=(
        r"kai\.scheduler/(batch-min-member|preemptibility|segment-size|task-priority)",
        r"kai\.scheduler/(skip-podgrouper|last-start-timestamp|stale-podgroup-timestamp)",
        r"gpu-(fraction|memory|fraction-num-devices)|received-resource-type|mps",
        r"nvidia\.com/container\.(?P<name>.+)\.gpu-memory\.(request|limit)",
        r"run\.ai/reserve_for_gpu_index|node-role\.kubernetes\.io/((cpu|gpu)-worker|mig-enabled)",
    ),
    pointing=(r"kai\.scheduler/(segment-)?topology-(required|preferred)-placement",),
)
#: How each of KAI's own programs is deployed.
_DEPLOYED = {
    "service": known("image resources affinity k8sClientConfig podDisruptionBudget"),
    **known("replicas vpa k8sClientConfig maxConcurrentReconciles probePort metricsPort GOGC"),
    **known("webhook webhooks controllerService schedulerService metricsNamespace cdiEnabled"),
    **known("queueLabelToMetricLabel queueLabelToDefaultMetricValue volumeBindingTimeoutSeconds"),
    **known("validatingWebhookConfigurationName mutatingWebhookConfigurationName"),
}
_RESERVATION = known(
    "image serviceAccountName allocationTimeout reservationPodSecurityContext "
    "reservationContainerSecurityContext"
)
IGNORED = Ignored(
    fields={
        QUEUE: {"spec": known("displayName")} | known("status"),
        SHARD: {"spec": {"args": known("v qps burst log-json leader-elect")}} | known("status"),
        POD_GROUP.kind: known("status"),
    },
    configuration={
        **dict.fromkeys((*_SERVICES, "numaPlacementExporter"), _DEPLOYED),
        "binder": _DEPLOYED | {"resourceReservation": _RESERVATION},
        "nodeScaleAdjuster": _DEPLOYED | known("args"),
        # `uncaptured_configuration` names these.
        "podGrouper": _DEPLOYED
        | {"args": known("defaultPrioritiesConfigMapName defaultPrioritiesConfigMapNamespace")},
        "global": known(
            "vpa openshift affinity requireDefaultPodAntiAffinityTerm securityContext jsonLog "
            "imagesPullSecret additionalImagePullSecrets nodeSelector tolerations replicaCount "
            "daemonsetsTolerations"
        ),
        # A shard's `usageDBConfig` is what makes the scheduler read Prometheus.
        **known("namespace prometheus"),
    },
    flags=(
        r"namespace|metrics-namespace|listen-address|(enable-)?profiler(-port)?|pyroscope-.+",
        r"qps|burst|num-of-status-recording-workers|plugin-server-port",
        # The operator writes these from the Config and the shard.
        r"scheduler-(conf|name)|resource-reservation-app-label|(nodepool|queue)-label-key",
        r"partition-label-value",
        *_ARGUMENTS,
    ),
    keys=(r"kai\.scheduler/top-owner-metadata",),
)


def labels_read(metadata: Obj) -> list[str]:
    """By `app` alone, KAI knows the pod that reserves a shared GPU, and does not count its GPU."""
    found = metadata.get("labels", {})
    reserves = "runai-gpu-group" in found and not sharing.asks_for_fraction({"metadata": metadata})
    is_own = found.get("app") in (_SCALING_POD, _DEFAULTS["binder.resourceReservation.appLabel"])
    return ["app"] if reserves or is_own else []


def normalized_configuration(found: Obj, _: Flags) -> Obj:
    """Without the settings that are at their defaults."""
    found = deepcopy(found)
    for path, default in _DEFAULTS.items():
        *above, key = path.split(".")
        if dig(found, *above, key) == default:
            del dig(found, *above)[key]
    return found


def queue_position(group: Obj, cluster: Snapshot) -> QueuePosition:
    priority = quota.priority(group, cluster)
    return QueuePosition(
        size=dig(group, "spec", "minMember", default=1),
        queue=dig(group, "spec", "queue"),
        rank=(-priority, group["metadata"]["creationTimestamp"], name(group)),
        started=annotations_of(group).get(_STARTED),
    )


def object_with_known_plugins(obj: Obj) -> Obj:
    if Kind.of(obj) != SHARD or not obj.get("spec"):
        return obj
    spec = dict(obj["spec"])
    for key in filter(spec.get, ("actions", "plugins", "queueDepthPerAction")):
        spec[key] = {each: value for each, value in spec[key].items() if PLUGINS.has(each)}
    for each, plugin in (spec.get("plugins") or {}).items():
        if arguments := dig(plugin, "arguments"):
            spec["plugins"][each] = plugin | {"arguments": PLUGINS.known_arguments(arguments)}
    if budgets := spec.get("scenarioSearchBudgets"):
        spec["scenarioSearchBudgets"] = PLUGINS.known_arguments(budgets)
    return obj | {"spec": spec}


def uncaptured_configuration(found: Obj) -> list[str]:
    named = dig(found, "podGrouper", "args", "defaultPrioritiesConfigMapName")
    return ["the default priority of each kind"] if named else []


def values_for_copy(configuration: Obj | None, _: Flags) -> Obj:
    found = {key: dig(configuration, *field.split(".")) for field, key in _VALUES.items()}
    return merge({}, *(nest(key, value) for key, value in found.items() if value is not None))


def observer_settings(configuration: Obj) -> Obj:
    fields = {"scheduler_name": "schedulerName", "queue_label": "queueLabelKey"}
    found = {setting: dig(configuration, "global", field) for setting, field in fields.items()}
    return {setting: value for setting, value in found.items() if value}


def adopt_stand_in(stand_in: StandIn, group: Obj, _: Snapshot) -> None:
    """The pod grouper would make a group of its own, by its rules for the stand-in's kind."""
    join_group(stand_in, group, POD_GROUP)
    stand_in.metadata["annotations"]["kai.scheduler/skip-podgrouper"] = "true"


def tie_key(group: Obj, _running: bool) -> Hashable:
    return pod_group_tie_key(group)


def evictors(uids: frozenset[str], cluster: Snapshot) -> list[str]:
    groups = (
        cluster.get(
            POD_GROUP.kind,
            said.get("evictor-pod-group-name"),
            said.get("evictor-pod-group-namespace"),
        )
        for said in map(annotations_of, events_about(uids, cluster))
    )
    return [uid(group) for group in groups if group]
