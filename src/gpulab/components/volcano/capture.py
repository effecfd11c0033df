"""What a capture keeps of Volcano, and how a copy gets it back."""

import re
from collections.abc import Hashable, Iterator, Sequence

import yaml

from gpulab.components.capture import (
    Flags,
    Ignored,
    Keys,
    PodRole,
    QueuePosition,
    StandIn,
    class_priority,
    join_group,
    pod_group_tie_key,
)
from gpulab.components.plugin_arguments import RESOURCE, Plugins
from gpulab.components.volcano.api import HYPER_NODE, POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import quantity
from gpulab.kube.fields import (
    AMOUNTS,
    NUMBER,
    POD_TEMPLATE,
    PREFERRED,
    REQUIRED,
    SELECTOR,
    Each,
    Role,
    names,
    numbers,
    plain,
)
from gpulab.kube.objects import NODE, Kind, name, namespace
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.unevaluated import known
from gpulab.support.errors import InputError

_NODE_GROUPS = {REQUIRED: [Role.NAME], PREFERRED: [Role.NAME]}
_QUEUE = {
    **numbers("weight priority"),
    **plain("reclaimable dequeueStrategy"),
    **names("parent type"),
    "capability": AMOUNTS,
    "deserved": AMOUNTS,
    "guarantee": {"resource": AMOUNTS},
    "affinity": {"nodeGroupAffinity": _NODE_GROUPS, "nodeGroupAntiAffinity": _NODE_GROUPS},
}
_MEMBER = {
    "type": Role.PLAIN,
    "selector": {
        "exactMatch": names("name"),
        "labelMatch": SELECTOR,
        "regexMatch": {"pattern": Role.TEXT},
    },
}
CLUSTER_FIELDS: dict[Kind, Obj] = {
    QUEUE: {"spec": _QUEUE, "status": plain("state")},
    HYPER_NODE: {"spec": {"tier": NUMBER, "tierName": Role.NAME, "members": [_MEMBER]}},
    Kind("shard.volcano.sh/v1alpha1", "NodeShard"): {"spec": {"nodesDesired": [Role.NAME]}},
}

_NETWORK = {"networkTopology": plain("mode highestTierAllowed") | names("highestTierName")}
_SUB_GROUP = {
    **_NETWORK,
    **plain("subGroupSize minSubGroups"),
    "name": Role.NAME,
    "labelSelector": SELECTOR,
    "matchLabelKeys": [Role.KEY],
}
_POD_GROUP = {
    **_NETWORK,
    **names("queue priorityClassName"),
    "minMember": NUMBER,
    "minResources": AMOUNTS,
    "minTaskMember": Each(Role.NAME, NUMBER),
    "subGroupPolicy": [_SUB_GROUP],
}
_POLICIES = [plain("action event exitCode timeout") | {"events": [Role.PLAIN]}]
_TASK = {
    **numbers("replicas minAvailable maxRetry"),
    "topologyPolicy": Role.PLAIN,
    "name": Role.NAME,
    "template": POD_TEMPLATE,
    "policies": _POLICIES,
    "dependsOn": {"name": [Role.NAME], "iteration": Role.PLAIN},
    "partitionPolicy": _NETWORK | plain("totalPartitions partitionSize minPartitions"),
}
#: Not `plugins`, whose arguments can hold SSH keys, and which only add to a pod's environment.
_JOB = {
    "spec": {
        **_NETWORK,
        **names("queue priorityClassName schedulerName"),
        **numbers("minAvailable minSuccess maxRetry"),
        "runningEstimate": Role.PLAIN,
        "policies": _POLICIES,
        "tasks": [_TASK],
    },
    "status": {
        **plain("version minAvailable retryCount succeeded failed"),
        "state": plain("phase"),
    },
}
REQUIRED_FIELDS = {
    POD_GROUP.kind: "spec",
    HYPER_NODE: "spec.tier spec.members?.type spec.members?.selector",
    VOLCANO_JOB: "spec.tasks.template.spec.containers",
}
WORKLOAD_FIELDS: dict[Kind, Obj] = {
    POD_GROUP.kind: {"spec": _POD_GROUP, "status": plain("phase")},
    VOLCANO_JOB: _JOB,
}

_SWITCHES = (
    "enableJobOrder enableHierarchy enableJobReady enableJobPipelined enableTaskOrder "
    "enablePreemptable enableReclaimable enablePreemptive enableQueueOrder EnabledClusterOrder "
    "enablePredicate enableBestNode enableNodeOrder enableTargetJob enableReservedNodes "
    "enableJobEnqueued enabledVictim enableJobStarving enabledOverused enabledAllocatable "
    "enabledHyperNodeOrder enabledSubJobReady enabledSubJobPipelined enabledSubJobOrder "
    "enabledHyperNodeGradient"
)
_NAMED = {"name": Role.PLAIN, "arguments": Role.TEXT}
#: Not `metrics`, which is the address and the password of a monitoring server.
CONFIGURATION_FIELDS = {
    "actions": Role.PLAIN,
    "configurations": [_NAMED],
    "tiers": [{"plugins": [_NAMED | plain(_SWITCHES)]}],
}
FLAG_FIELDS = {
    **plain("schedule-period percentage-nodes-to-find priority-class"),
    "feature-gates": Role.FIXED,
    **plain("minimum-feasible-nodes minimum-percentage-nodes-to-find scheduler-sharding-mode"),
    **names("scheduler-name default-queue"),
}
#: The Helm value, under `custom`, for each flag that has one.
_FLAG_VALUES = {
    "schedule-period": "scheduler_schedule_period",
    "percentage-nodes-to-find": "scheduler_percentage_nodes_to_find",
    "feature-gates": "scheduler_feature_gates",
    "scheduler-name": "scheduler_name",
    "scheduler-sharding-mode": "scheduler_sharding_mode",
}
#: The chart has no values for these.
UNAPPLIED_FLAGS = {
    "priority-class": "true",
    "default-queue": "default",
    "minimum-feasible-nodes": "100",
    "minimum-percentage-nodes-to-find": "5",
}
IGNORED = Ignored(
    fields={
        **dict.fromkeys((*CLUSTER_FIELDS, POD_GROUP.kind), known("status")),
        VOLCANO_JOB: {"spec": known("plugins ttlSecondsAfterFinished")} | known("status"),
    },
    configuration=known("metrics"),  # `uncaptured_configuration` names it
    flags=(
        r"scheduler-conf|master|(ca-cert|tls-cert|tls-private-key)-file|lock-object-namespace",
        r"(listen|healthz)-address|enable-(healthz|metrics|pprof)|kube-api-(qps|burst)",
        r"cache-dump(er|-dir)|node-worker-threads|gate-removal-worker-num|resource-sync-timeout",
        r"resync-period",
    ),
    keys=(r"volcano\.sh/(createdBy(JobTemplate|JobFlow)|created-by-.+)",),
)
FIXED_WORDS = """
    Open Closed Closing Inqueue Aborting Aborted Restarting Completing Terminated Node HyperNode
    fifo traverse hard soft best-effort restricted single-numa-node AbortJob RestartJob RestartTask
    RestartPod RestartPartition TerminateJob CompleteJob ResumeJob SyncJob EnqueueJob * PodFailed
    PodEvicted PodPending PodRunning TaskCompleted TaskFailed CommandIssued JobUpdated
"""
#: Not the plugin `extender`, by which a copy would call the cluster's own service.
PLUGINS = Plugins(
    names=r"enqueue|allocate|backfill|(gang)?(preempt|reclaim)|shuffle|resourcequota|numa-aware|tdm"
    r"|usage|priority|pdb|task-topology|cdp|gang|overcommit|proportion|binpack|predicates"
    r"|deviceshare|nodegroup|drf|sla|capacity|network-topology-aware|resource-strategy-fit"
    r"|conformance|rescheduling|nodeorder",
    keys=r"(balancedresource|binpack|imagelocality|(least|most)requested|(node|pod)affinity"
    r"|podtopologyspread|tainttoleration|task-topology|volumebinding|usage|cpu|memory)\.weight"
    rf"|(hypernode\.)?binpack\.(cpu|memory|resources(\.({RESOURCE}))?)"
    r"|hypernode\.(binpack\.normal-pod\.(enable|fading)|gradient\.evict\.max-hypernodes)"
    r"|predicate\.(Cache|NodeAffinity|NodePorts|NodeVolumeLimits|PodAffinity|PodTopologySpread"
    r"|TaintToleration|VolumeBinding|VolumeZone|GPUSharing|GPUNumber|Proportional)Enable"
    r"|(predicate|capacity)\.DynamicResourceAllocationEnable|capacity\.DRAConsumableCapacityEnable"
    rf"|predicate\.resources(\.({RESOURCE}))?"
    r"|deviceshare\.((GPUNumber|GPUSharing|VGPU|NodeLock)Enable|Schedule(Policy|Weight))"
    r"|tdm\.(evict\.period|revocable-zone\.(?P<name>[\w.-]+))|sla-waiting-time|overcommit-factor"
    r"|dynamicresources\.filterTimeoutSeconds|volumebinding\.(bindTimeoutSeconds|shape)"
    r"|allowWholeBundle|ancestorReclaimLevel|enableTopologyAwarePreemption|maxDomains"
    r"|(min|max)CandidateNodes(Absolute|Percentage)|predicateErrorCacheEnable"
    r"|topologyAwarePreemptWorkerNum|resourceStrategyFitWeight|resources|type|weight|enable|strict"
    r"|sra|proportional|resourceWeight|resourceProportion|utilization|score|mem"
    r"|interval|metricsPeriod|strategies|name|params|thresholds|targetThresholds",
    words=r"binpack|spread|MostAllocated|LeastAllocated|lowNodeUtilization|offlineOnly"
    r"|lowPriorityFirst",
)
KEYS = Keys(
    naming=(
        r"scheduling\.(k8s\.io/group-name|volcano\.sh/(group|queue)-name)",
        r"volcano\.sh/(queue-name|job-name|job-namespace|task-spec|template-uid|hierarchy)",
        r"volcano\.sh/(nodegroup-name|revocable-zone|job-allocated-hypernode)",
        r"volcano\.sh/task-topology-(affinity|anti-affinity|task-order)",
    ),
    settings=(
        r"(scheduling\.)?volcano\.sh/(group-min-member|queue-allocation-gate|preemptable)",
        r"volcano\.sh/(task-(index|priority)|job-(version|retry-count)|partition-id)",
        r"volcano\.sh/(cooldown-time|sla-waiting-time|jdb-(max-unavailable|min-available))",
        r"volcano\.sh/(hierarchy-weights|closed-by-parent|network-topology-(mode|highest-tier))",
        r"sla-waiting-time",
    ),
)


def queue_position(group: Obj, cluster: Snapshot) -> QueuePosition:
    created, key = group["metadata"]["creationTimestamp"], f"{namespace(group)}/{name(group)}"
    return QueuePosition(
        size=dig(group, "spec", "minMember", default=1),
        queue=dig(group, "spec", "queue"),
        rank=(-class_priority(group, cluster, 0), created, key),
        finished=dig(group, "status", "phase") == "Completed",
    )


def with_known_plugins(found: Obj) -> Obj:
    def with_known(entries: list[Obj] | None) -> list[Obj]:
        return [
            entry | {"arguments": PLUGINS.known_arguments(entry["arguments"])}
            if entry.get("arguments")
            else entry
            for entry in entries or ()
            if PLUGINS.has(entry["name"])
        ]

    tiers = [tier | {"plugins": with_known(tier["plugins"])} for tier in found.get("tiers") or ()]
    kept = found | {"tiers": tiers}
    if found.get("configurations"):
        kept["configurations"] = with_known(found["configurations"])
    if not all(map(PLUGINS.has, actions(found))):
        kept["actions"] = ", ".join(filter(PLUGINS.has, actions(found)))
    return kept


def actions(found: Obj) -> list[str]:
    return re.findall(r"[^,\s]+", found.get("actions") or "")


def uncaptured_configuration(found: Obj) -> list[str]:
    used = {plugin["name"] for tier in found.get("tiers") or [] for plugin in tier["plugins"]}
    parts = {"the plugin extender": "extender" in used, "metrics": found.get("metrics")}
    return [part for part, there in parts.items() if there]


def unknown_plugins(found: Obj) -> Iterator[str]:
    yield from (f"the action {action}" for action in actions(found) if not PLUGINS.has(action))
    plugins = (plugin for tier in found.get("tiers") or () for plugin in tier["plugins"])
    for entry in (*plugins, *(found.get("configurations") or ())):
        if PLUGINS.has(entry["name"]):
            arguments = entry.get("arguments") or {}
            for key in arguments.keys() - PLUGINS.known_arguments(arguments).keys():
                yield f"the argument {key} of {entry['name']}"
        elif entry["name"] != "extender":
            yield f"the plugin {entry['name']}"


def values_for_copy(configuration: Obj | None, flags: Flags) -> Obj:
    custom = {value: flags[flag] for flag, value in _FLAG_VALUES.items() if flag in flags}
    if configuration is not None:
        custom["scheduler_config_override"] = yaml.safe_dump(configuration)
    return {"custom": custom}


def expand_name_patterns(obj: Obj, cluster: Snapshot) -> Obj:
    if Kind.of(obj) != HYPER_NODE:
        return obj
    members = []
    for member in dig(obj, "spec", "members", default=[]):
        if (pattern := dig(member, "selector", "regexMatch", "pattern")) is None:
            members.append(member)
            continue
        among = map(name, cluster.all(NODE if member["type"] == "Node" else HYPER_NODE))
        try:
            matching = list(filter(re.compile(pattern).search, among))
        except re.error as error:
            raise InputError(f"cannot read the pattern of HyperNode {name(obj)}: {error}") from None
        members += (member | {"selector": {"exactMatch": {"name": each}}} for each in matching)
    return obj | {"spec": obj["spec"] | {"members": members}}


def pod_roles(group: Obj, pods: Sequence[Obj]) -> list[PodRole] | None:
    """Until its PodGroup is enqueued a job has no pods, so its minimum is shared out evenly."""
    if pods:
        return None
    count = group["spec"].get("minMember") or 1
    each = {
        resource: _share(resource, total, count)
        for resource, total in group["spec"].get("minResources", {}).items()
        if resource != "pods" and not resource.startswith(("count/", "requests.", "limits."))
    }
    container = {"name": "main", "resources": {"limits": each}}
    spec = {"schedulerName": "volcano", "containers": [container]}
    return [PodRole("main", count, {"spec": spec}, [])]


def _share(resource: str, total: str, count: int) -> str:
    if resource == "cpu":
        return f"{int(quantity(total) * 1000 / count)}m"
    return str(int(quantity(total) / count))


def adopt_stand_in(stand_in: StandIn, group: Obj, _: Snapshot) -> None:
    join_group(stand_in, group, POD_GROUP)


def complete_restored_objects(cluster: Snapshot) -> None:
    # The scheduler passes over a queue with no state, and so would see only some of them at first.
    for queue in cluster.all(QUEUE):
        queue["status"] = {"state": dig(queue, "status", "state", default="Open")}


def tie_key(group: Obj, running: bool) -> Hashable:
    """Volcano tries nodes in no fixed order, so it may evict any running workload of a queue."""
    return (group["spec"].get("queue"),) if running else pod_group_tie_key(group)
