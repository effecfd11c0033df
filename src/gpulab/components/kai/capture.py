"""What a capture keeps of KAI, and how a copy gets it back."""

from collections.abc import Hashable

from gpulab.components.capture import (
    Flags,
    Keys,
    QueuePosition,
    StandIn,
    events_about,
    join_group,
    pod_group_tie_key,
)
from gpulab.components.kai import quota
from gpulab.components.kai.api import POD_GROUP, QUEUE, SHARD, TOPOLOGY, VENDOR_NAMES
from gpulab.components.plugin_arguments import Plugins
from gpulab.documents import Obj, dig
from gpulab.kube.fields import MATCH_LABELS, Each, Role, names, numbers, plain
from gpulab.kube.objects import Kind, annotations_of, name, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import merge, nest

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
WORKLOAD_FIELDS = {POD_GROUP.kind: {"spec": _POD_GROUP, "status": plain("phase")}}
RESERVED_NAMES = (
    *VENDOR_NAMES.schedulers,
    *VENDOR_NAMES.priority_classes,
    *("default-queue", "kai-resource-reservation", "resource-reservation"),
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
}
#: The Helm value for each field of the Config that has one.
_VALUES = {
    "global.queueLabelKey": "podgrouper.queueLabelKey",
    "global.nodePoolLabelKey": "global.nodePoolLabelKey",
    "global.namespaceLabelSelector": "global.namespaceLabelSelector",
    "global.podLabelSelector": "global.podLabelSelector",
    "admission.gpuSharing": "global.gpuSharing",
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
