"""What a capture keeps of Kueue."""

from collections.abc import Collection

from gpulab.components import registry
from gpulab.components.capture import Capturing, ConfigFile, Flags, Keys, Standing
from gpulab.components.kueue import versions
from gpulab.components.kueue.api import CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD
from gpulab.documents import Obj, dig
from gpulab.kube.fields import QUANTITY, Each, Role, Whole, names, numbers, plain
from gpulab.kube.objects import Kind, condition, is_true, namespace, uid
from gpulab.kube.scheduling_fields import (
    AMOUNTS,
    CONDITION,
    MARKS,
    MATCH_LABELS,
    POD_TEMPLATE,
    SELECTOR,
    TAINT,
    TOLERATION,
)
from gpulab.observe.snapshot import Snapshot

_API = WORKLOAD.api_version
_WEIGHT = {"fairSharing": {"weight": QUANTITY}}
_QUOTA = {
    "name": Role.RESOURCE,
    **dict.fromkeys(("nominalQuota", "borrowingLimit", "lendingLimit"), QUANTITY),
}
_GROUPS = [
    {"coveredResources": [Role.RESOURCE], "flavors": [{"name": Role.NAME, "resources": [_QUOTA]}]}
]
_CLUSTER_QUEUE = {
    **_WEIGHT,
    **plain("queueingStrategy stopPolicy"),
    "cohortName": Role.NAME,
    "resourceGroups": _GROUPS,
    "namespaceSelector": SELECTOR,
    "admissionScope": plain("admissionMode"),
    "admissionChecksStrategy": {"admissionChecks": [{"name": Role.NAME, "onFlavors": [Role.NAME]}]},
    "flavorFungibility": plain("preference whenCanBorrow whenCanPreempt"),
    "preemption": {
        **plain("reclaimWithinCohort withinClusterQueue"),
        "borrowWithinCohort": plain("policy maxPriorityThreshold"),
    },
    "concurrentAdmissionPolicy": {
        "migration": {"mode": Role.PLAIN, "constraints": names("lastAcceptableFlavorName")}
    },
}
_FLAVOR = {
    "nodeLabels": MATCH_LABELS,
    "nodeTaints": [TAINT],
    "tolerations": [TOLERATION],
    "topologyName": Role.NAME,
}
_CLUSTER: dict[Kind, Obj] = {
    CLUSTER_QUEUE: {"spec": _CLUSTER_QUEUE},
    LOCAL_QUEUE: {"spec": {**_WEIGHT, "clusterQueue": Role.NAME, "stopPolicy": Role.PLAIN}},
    Kind(_API, "Cohort"): {"spec": {**_WEIGHT, "parentName": Role.NAME, "resourceGroups": _GROUPS}},
    Kind(_API, "ResourceFlavor"): {"spec": _FLAVOR},
    Kind(_API, "Topology"): {"spec": {"levels": [{"nodeLabel": Role.KEY}]}},
    Kind(_API, "WorkloadPriorityClass"): numbers("value"),
    Kind(_API, "AdmissionCheck"): {
        "spec": {"controllerName": Role.OWN_KEY},
        "status": {"conditions": [plain("type status lastTransitionTime")]},
    },
}

_TOPOLOGY_REQUEST = {
    **dict.fromkeys(("required", "preferred", "podSetSliceRequiredTopology"), Role.KEY),
    **dict.fromkeys(("podIndexLabel", "subGroupIndexLabel"), Role.KEY),
    **plain("unconstrained subGroupCount podSetSliceSize"),
    "podSetGroupName": Role.NAME,
    "podsetSliceRequiredTopologyConstraints": [{"topology": Role.KEY, "size": Role.PLAIN}],
}
_POD_SET = {
    **numbers("count minCount"),
    "name": Role.NAME,
    "template": POD_TEMPLATE,
    "topologyRequest": _TOPOLOGY_REQUEST,
}
_SLICE = {
    "domainCount": Role.PLAIN,
    "podCounts": {"universal": Role.PLAIN, "individual": [Role.PLAIN]},
    "valuesPerLevel": [{"universal": Role.NAME, "individual": {"roots": [Role.NAME]}}],
}
_ASSIGNMENT = {
    **plain("count delayedTopologyRequest"),
    "name": Role.NAME,
    "flavors": Each(Role.RESOURCE, Role.NAME),
    "resourceUsage": AMOUNTS,
    "topologyAssignment": {"levels": [Role.KEY], "slices": [_SLICE]},
}
_UPDATE = {**MARKS, "name": Role.NAME, "nodeSelector": MATCH_LABELS, "tolerations": [TOLERATION]}
_CHECK = {
    **plain("state lastTransitionTime retryCount"),
    "name": Role.NAME,
    "podSetUpdates": [Whole(Role.METADATA, _UPDATE)],
}
_WORKLOAD = {
    "spec": {
        **numbers("priority maximumExecutionTimeSeconds"),
        "active": Role.PLAIN,
        "queueName": Role.NAME,
        "priorityClassRef": {**plain("group kind"), "name": Role.NAME},
        "preemptionGates": [{"name": Role.OWN_KEY}],
        "podSets": [_POD_SET],
    },
    "status": {
        "admission": {"clusterQueue": Role.NAME, "podSetAssignments": [_ASSIGNMENT]},
        "admissionChecks": [_CHECK],
        "conditions": [CONDITION],
        "reclaimablePods": [{"name": Role.NAME, "count": Role.PLAIN}],
        "requeueState": plain("count requeueAt"),
        "accumulatedPastExecutionTimeSeconds": Role.PLAIN,
    },
}

_TRANSFORMATION = {
    **dict.fromkeys(("input", "multiplyBy"), Role.RESOURCE),
    "strategy": Role.PLAIN,
    "outputs": AMOUNTS,
}
_CONFIGURATION = {
    "manageJobsWithoutQueueName": Role.PLAIN,
    "managedJobsNamespaceSelector": SELECTOR,
    "featureGates": Each(Role.PLAIN, Role.PLAIN),
    "integrations": {"frameworks": [Role.PLAIN], "labelKeysToCopy": [Role.KEY]},
    "fairSharing": {"preemptionStrategies": [Role.PLAIN]},
    "admissionFairSharing": {
        **plain("usageHalfLifeTime usageSamplingInterval"),
        "resourceWeights": AMOUNTS,
    },
    "waitForPodsReady": {
        **plain("timeout blockAdmission recoveryTimeout"),
        "requeuingStrategy": plain(
            "timestamp backoffLimitCount backoffBaseSeconds backoffMaxSeconds"
        ),
    },
    "resources": {
        "quotaCheckStrategy": Role.PLAIN,
        "excludeResourcePrefixes": [Role.RESOURCE],
        "transformations": [_TRANSFORMATION],
    },
}

_KEYS = Keys(
    naming=(
        r"kueue\.x-k8s\.io/((local-|cluster-)?queue-name|priority-class|workload|job-owner-name)",
        r"kueue\.x-k8s\.io/(pod-group|prebuilt-workload|workload-slice)-name",
        r"kueue\.x-k8s\.io/(podset|podset-group-name|role-hash|workload-allowed-resource-flavors)",
        r"kueue\.x-k8s\.io/workload-slice-replacement-for",
    ),
    settings=(
        r"kueue\.x-k8s\.io/(admission|topology|managed|resource-in-use|job-uid|elastic-job)",
        r"kueue\.x-k8s\.io/(multikueue|provisioning-request|max-exec-time-seconds|priority-boost)",
        r"kueue\.x-k8s\.io/job-(min-parallelism|completions-equal-parallelism)",
        r"kueue\.x-k8s\.io/pod-group-(total-count|serving|fast-admission|pod-index)",
        r"kueue\.x-k8s\.io/(is-group-workload|retriable-in-group|pod-suspending-parent)",
        r"kueue\.x-k8s\.io/(podset-(unconstrained-topology|slice-size)|pod-index-offset)",
    ),
    pointing=(
        r"kueue\.x-k8s\.io/podset-(required|preferred|slice-required)-topology",
        r"kueue\.x-k8s\.io/pod-group-pod-index-label",
    ),
)


def _standing(workload: Obj, cluster: Snapshot) -> Standing:
    spec, evicted = workload["spec"], condition(workload, "Evicted")
    local = cluster.get(LOCAL_QUEUE, spec.get("queueName"), namespace(workload))
    queued = workload["metadata"]["creationTimestamp"]
    if is_true(workload, "Evicted") and evicted["reason"] in ("PodsReadyTimeout", "AdmissionCheck"):
        queued = evicted["lastTransitionTime"]
    admitted = is_true(workload, "Admitted")
    return Standing(
        size=sum(pod_set.get("count", 1) for pod_set in spec["podSets"]),
        queue=dig(local, "spec", "clusterQueue"),
        rank=(-spec.get("priority", 0), queued, uid(workload)),
        started=condition(workload, "Admitted").get("lastTransitionTime") if admitted else None,
        finished=is_true(workload, "Finished"),
    )


def _configuration(found: Obj, flags: Flags) -> Obj:
    pairs = (gate.partition("=") for gate in flags.get("feature-gates", "").split(",") if gate)
    gates = {gate.strip(): on.strip().lower() == "true" for gate, _, on in pairs}
    found = versions.newest_configuration(found)
    return (
        found | {"featureGates": dig(found, "featureGates", default={}) | gates} if gates else found
    )


def _left_out(found: Obj) -> list[str]:
    parts = ("multiKueue", "integrations.externalFrameworks", "integrations.podOptions")
    return [part for part in parts if dig(found, *part.split("."))]


def _values(configuration: Obj | None, _: Flags) -> Obj:
    if configuration is None:
        return {}
    # A lab's own controllers must start while Kueue's webhook is down.
    skipped = {"key": "kubernetes.io/metadata.name", "operator": "NotIn"}
    skipped_here = skipped | {"values": registry.system_namespaces()}
    selector = configuration.get("managedJobsNamespaceSelector", {})
    theirs = [rule for rule in selector.get("matchExpressions", []) if rule != skipped_here]
    selector = selector | {"matchExpressions": [*theirs, skipped_here]}
    file = configuration | {"managedJobsNamespaceSelector": selector}
    return {"managerConfig": {"controllerManagerConfigYaml": file}}


def _with_prefixes_expanded(configuration: Obj, resources: Collection[str]) -> Obj:
    if not (prefixes := dig(configuration, "resources", "excludeResourcePrefixes")):
        return configuration
    excluded = sorted(
        {*prefixes, *(each for each in resources if each.startswith(tuple(prefixes)))}
    )
    section = configuration["resources"] | {"excludeResourcePrefixes": excluded}
    return configuration | {"resources": section}


CAPTURING = Capturing(
    cluster_fields=_CLUSTER,
    workload_fields={WORKLOAD: _WORKLOAD},
    queue_kind=CLUSTER_QUEUE,
    record=WORKLOAD,
    standing=_standing,
    keys=_KEYS,
    reserved_names=("main", "leader", "worker"),  # the pod sets of a Job and a LeaderWorkerSet
    image=r"kueue(-rhel\d+)?",
    configured_by=ConfigFile("config", "kueue-manager-config"),
    configuration_fields=_CONFIGURATION,
    flag_fields={},
    configuration=_configuration,
    configuration_left_out=_left_out,
    values=_values,
    normalize=versions.normalize,
    with_prefixes_expanded=_with_prefixes_expanded,
)
