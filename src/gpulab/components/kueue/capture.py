"""What a capture keeps of Kueue, and how a copy gets it back."""

import re
from collections.abc import Collection, Hashable, Sequence
from copy import deepcopy

from gpulab.components import registry
from gpulab.components.capture import (
    REQUIRED_IN_CONDITIONS,
    Flags,
    Ignored,
    Keys,
    PodRole,
    QueuePosition,
    StandIn,
    editable_metadata,
    events_about,
)
from gpulab.components.kueue import api
from gpulab.components.kueue.api import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    QUEUE_LABEL,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
    queue_order,
)
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import requests
from gpulab.kube.client import Kube
from gpulab.kube.fields import (
    AMOUNTS,
    CONDITION,
    MARKS,
    MATCH_LABELS,
    POD_TEMPLATE,
    QUANTITY,
    SELECTOR,
    TAINT,
    TOLERATION,
    Each,
    Role,
    Whole,
    names,
    numbers,
    plain,
)
from gpulab.kube.objects import Kind, condition, is_true, labels, name, namespace, owners, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.unevaluated import known
from gpulab.spec.values import nest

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
CLUSTER_FIELDS: dict[Kind, Obj] = {
    CLUSTER_QUEUE: {"spec": _CLUSTER_QUEUE},
    LOCAL_QUEUE: {"spec": {**_WEIGHT, "clusterQueue": Role.NAME, "stopPolicy": Role.PLAIN}},
    COHORT: {"spec": {**_WEIGHT, "parentName": Role.NAME, "resourceGroups": _GROUPS}},
    RESOURCE_FLAVOR: {"spec": _FLAVOR},
    TOPOLOGY: {"spec": {"levels": [{"nodeLabel": Role.KEY}]}},
    WORKLOAD_PRIORITY_CLASS: numbers("value"),
    ADMISSION_CHECK: {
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
_OF_QUOTAS = (
    "spec?.resourceGroups?.flavors.name spec?.resourceGroups?.flavors.resources.name "
    "spec?.resourceGroups?.flavors.resources.nominalQuota spec?.resourceGroups?.coveredResources"
)
REQUIRED_FIELDS = {
    WORKLOAD: f"spec.podSets.template.spec.containers {REQUIRED_IN_CONDITIONS} "
    "status?.admission?.clusterQueue status?.admission?.podSetAssignments.name "
    "status?.admission?.podSetAssignments.count",
    CLUSTER_QUEUE: f"spec {_OF_QUOTAS} {REQUIRED_IN_CONDITIONS} "
    "spec.namespaceSelector?.matchExpressions?.key "
    "spec.namespaceSelector?.matchExpressions?.operator",
    COHORT: _OF_QUOTAS,
    LOCAL_QUEUE: f"spec {REQUIRED_IN_CONDITIONS}",
}
WORKLOAD_FIELDS = {WORKLOAD: _WORKLOAD}

_TRANSFORMATION = {
    **dict.fromkeys(("input", "multiplyBy"), Role.RESOURCE),
    "strategy": Role.PLAIN,
    "outputs": AMOUNTS,
}
CONFIGURATION_FIELDS = {
    "manageJobsWithoutQueueName": Role.PLAIN,
    "managedJobsNamespaceSelector": SELECTOR,
    "featureGates": Each(Role.FIXED, Role.PLAIN),
    "integrations": {"frameworks": [Role.FIXED], "labelKeysToCopy": [Role.KEY]},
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
        "deviceClassMappings": [{"name": Role.RESOURCE, "deviceClassNames": [Role.NAME]}],
    },
}
FIXED_WORDS = """
    StrictFIFO BestEffortFIFO Hold HoldAndDrain UsageBasedAdmissionFairSharing
    NoAdmissionFairSharing BorrowingOverPreemption PreemptionOverBorrowing MayStopSearch
    TryNextFlavor LowerPriority LowerOrNewerEqualPriority TryPreferredFlavors Retain Replace
    LessThanOrEqualToFinalShare LessThanInitialShare Eviction Creation BlockUndeclared
    IgnoreUndeclared kueue.x-k8s.io WorkloadPriorityClass Active Retry Rejected
    Admitted BlockedOnPreemptionGates QuotaReserved NoMatchingFlavor WaitingForQuota ExceedsMaxQuota
    TopologyPlacementFailed WaitingForPreemptedWorkloads Misconfigured PendingEvaluation
    WaitingForPodsReady NoReservation UnsatisfiedAdmissionChecks PendingDelayedTopologyRequests
    Finished PodsReady Evicted Preempted Requeued DeactivationTarget WaitingForReplacementPods
    PreemptionGated InClusterQueue InCohortReclamation InCohortFairSharing
    InCohortReclaimWhileBorrowing Inadmissible OnHold Waiting AdmissionGated FlavorMigration
    PodsReadyTimeout AdmissionCheck ClusterQueueStopped LocalQueueStopped NodeFailures
    EvictedOnManagerCluster WorkloadSliceReplaced Deactivated Reactivated BackoffFinished
    ClusterQueueRestarted LocalQueueRestarted RequeuingLimitExceeded MaximumExecutionTimeExceeded
    WaitForStart WaitForRecovery Started Recovered OutOfSync OwnerNotFound
    deployment statefulset leaderworkerset.x-k8s.io/leaderworkerset
"""

KEYS = Keys(
    naming=(
        r"kueue\.x-k8s\.io/((local-|cluster-)?queue-name|priority-class|workload|job-owner-name)",
        r"kueue\.x-k8s\.io/(pod-group|prebuilt-workload|workload-slice)-name",
        r"kueue\.x-k8s\.io/(podset|podset-group-name|role-hash|workload-allowed-resource-flavors)",
        r"kueue\.x-k8s\.io/workload-slice-replacement-for|kueue\.x-k8s\.io/admission-gated-by",
    ),
    settings=(
        r"kueue\.x-k8s\.io/(admission|topology|managed|resource-in-use|job-uid|elastic-job)",
        r"kueue\.x-k8s\.io/(multikueue|provisioning-request|max-exec-time-seconds|priority-boost)",
        r"kueue\.x-k8s\.io/job-(min-parallelism|completions-equal-parallelism)",
        r"kueue\.x-k8s\.io/pod-group-(total-count|serving|fast-admission|pod-index)",
        r"kueue\.x-k8s\.io/(is-group-workload|retriable-in-group|pod-suspending-parent)",
        r"kueue\.x-k8s\.io/component-workload-index",
        r"kueue\.x-k8s\.io/(podset-(unconstrained-topology|slice-size)|pod-index-offset)",
    ),
    pointing=(
        r"kueue\.x-k8s\.io/podset-(required|preferred|slice-required)-topology",
        r"kueue\.x-k8s\.io/pod-group-pod-index-label",
    ),
)
_STATUS = known("status")
IGNORED = Ignored(
    fields={
        **dict.fromkeys((CLUSTER_QUEUE, LOCAL_QUEUE, COHORT), _STATUS),
        WORKLOAD_PRIORITY_CLASS: known("description"),
        # No check's controller is in a copy, which keeps each check's state as it was.
        ADMISSION_CHECK: {"spec": known("parameters")} | _STATUS,
        WORKLOAD: {
            "status": {"admissionChecks": known("message requeueAfterSeconds")}
            | known("conditions resourceRequests schedulingStats")
        },
    },
    configuration={
        "fairSharing": known("enable"),
        "waitForPodsReady": known("enable"),
        # These are named by `uncaptured_configuration`.
        "integrations": known("externalFrameworks podOptions"),
        **known("multiKueue apiVersion kind namespace health metrics webhook leaderElection tls"),
        **known("controller clientConnection internalCertManagement pprofBindAddress"),
        **known("visibilityServer queueVisibility objectRetentionPolicies"),
    },
    flags=(r"config|feature-gates|zap-.+|visibility-server-port",),
    keys=(r"kueue\.x-k8s\.io/job-owner-gvk|charts\.kueue\.x-k8s\.io/config-checksum",),
)

_PREFIX = "kueue.x-k8s.io/"
_GATED_BY = f"{_PREFIX}admission-gated-by"
_POD_SET_LABEL = f"{_PREFIX}podset"
#: The labels and annotations by which Kueue manages pods themselves, as opposed to their job.
_OF_PODS = re.compile(f"{_PREFIX}(managed|queue-name|role-hash|prebuilt-.*|pod-.*|is-group-.*)")
#: Kueue takes an admission back with a server-side apply, which removes only what it owns.
_ADMISSION_OWNER = {
    "manager": "kueue-admission",
    "operation": "Apply",
    "subresource": "status",
    "apiVersion": WORKLOAD.api_version,
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:status": {"f:admission": {}, "f:requeueState": {}}},
}
_STAND_INS = ("batch/job", "jobset.x-k8s.io/jobset")


def queue_position(workload: Obj, cluster: Snapshot) -> QueuePosition:
    spec = workload["spec"]
    local = cluster.get(LOCAL_QUEUE, spec.get("queueName"), namespace(workload))
    admitted = is_true(workload, "Admitted")
    return QueuePosition(
        size=sum(pod_set.get("count", 1) for pod_set in spec["podSets"]),
        queue=dig(local, "spec", "clusterQueue"),
        rank=(*queue_order(workload), uid(workload)),
        started=condition(workload, "Admitted").get("lastTransitionTime") if admitted else None,
        finished=is_true(workload, "Finished"),
    )


def normalized_configuration(found: Obj, flags: Flags) -> Obj:
    pairs = (gate.partition("=") for gate in flags.get("feature-gates", "").split(",") if gate)
    gates = {gate.strip(): on.strip().lower() == "true" for gate, _, on in pairs}
    found = api.newest_configuration(found)
    return (
        found | {"featureGates": dig(found, "featureGates", default={}) | gates} if gates else found
    )


def uncaptured_configuration(found: Obj) -> list[str]:
    parts = ("multiKueue", "integrations.externalFrameworks", "integrations.podOptions")
    return [part for part in parts if dig(found, *part.split("."))]


def values_for_copy(configuration: Obj | None, _: Flags) -> Obj:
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


def expand_resource_prefixes(configuration: Obj, resources: Collection[str]) -> Obj:
    if not (prefixes := dig(configuration, "resources", "excludeResourcePrefixes")):
        return configuration
    excluded = sorted(
        {*prefixes, *(each for each in resources if each.startswith(tuple(prefixes)))}
    )
    section = configuration["resources"] | {"excludeResourcePrefixes": excluded}
    return configuration | {"resources": section}


def pod_roles(workload: Obj, pods: Sequence[Obj]) -> list[PodRole]:
    """A Workload's pod sets. Until it is admitted, a job has no pods."""
    roles = [
        PodRole(pod_set["name"], pod_set["count"], deepcopy(pod_set["template"]), [])
        for pod_set in workload["spec"]["podSets"]
    ]
    if not is_true(workload, "Admitted"):
        return roles
    for pod in pods:
        ranked = (
            (
                role.name == labels(pod).get(_POD_SET_LABEL),
                requests(role.template) == requests(pod),
                -n,
            )
            for n, role in enumerate(roles)
            if len(role.pods) < role.count
        )
        if best := max(ranked, default=None):
            roles[-best[-1]].pods.append(pod)
    return roles


def adopt_stand_in(stand_in: StandIn, workload: Obj, cluster: Snapshot) -> None:
    members = [obj for role in stand_in.roles for obj in (role.template, *role.pods)]
    for obj in (workload, *members):
        for entries in (editable_metadata(obj, "labels"), editable_metadata(obj, "annotations")):
            for key in list(filter(_OF_PODS.fullmatch, entries)):
                del entries[key]
    for obj in members:
        obj.get("metadata", {}).pop("finalizers", None)
    for role in stand_in.roles:
        role.template["spec"].pop("schedulingGates", None)
    stand_in.metadata["labels"][QUEUE_LABEL] = workload["spec"].get("queueName", "")
    if gates := dig(workload, "metadata", "annotations", _GATED_BY):
        stand_in.metadata["annotations"][_GATED_BY] = gates
    stand_in.spec["suspend"] = not is_true(workload, "Admitted")
    if is_true(workload, "Admitted"):
        assignments = workload["status"]["admission"]["podSetAssignments"]
        for role, assignment in zip(stand_in.roles, assignments, strict=False):
            _assign(role, assignment, workload, cluster)


def _assign(role: PodRole, assignment: Obj, workload: Obj, cluster: Snapshot) -> None:
    """Change a template as Kueue does on admission, so that a new pod goes where it may."""
    spec = role.template["spec"]
    for flavor in sorted(set(assignment.get("flavors", {}).values())):
        given = dig(cluster.get(RESOURCE_FLAVOR, flavor), "spec", default={})
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | given.get("nodeLabels", {})
        spec["tolerations"] = spec.get("tolerations", []) + given.get("tolerations", [])
    if "topologyAssignment" in assignment:
        spec["schedulingGates"] = [{"name": f"{_PREFIX}topology"}]
        editable_metadata(role.template, "labels")[_POD_SET_LABEL] = role.name
        editable_metadata(role.template, "annotations")[f"{_PREFIX}workload"] = name(workload)


def complete_restored_objects(cluster: Snapshot) -> None:
    for workload in cluster.all(WORKLOAD):
        if len(owners(workload)) == 1:
            editable_metadata(workload, "labels")[f"{_PREFIX}job-uid"] = owners(workload)[0]["uid"]
        workload["metadata"]["managedFields"] = [_ADMISSION_OWNER]
        status = workload.setdefault("status", {})
        # A refusal must come from the copy's own scheduler.
        status["conditions"] = [
            {"message": "", **found}
            for found in status.get("conditions", [])
            if found["type"] != "QuotaReserved" or found["status"] == "True"
        ]
        for check in status.get("admissionChecks", []):
            check.setdefault("message", "")
            check.setdefault("lastTransitionTime", workload["metadata"]["creationTimestamp"])
    for check in cluster.all(ADMISSION_CHECK):  # its controller is not here to say so
        active = {"type": "Active", "status": "True", "reason": "Active", "message": ""}
        since = {"lastTransitionTime": check["metadata"]["creationTimestamp"]}
        check["status"] = {"conditions": [since | active | condition(check, "Active")]}


def objects_to_create_last(cluster: Snapshot) -> list[Obj]:
    """The LocalQueues in which workloads wait, that of the first in line first.

    Kueue admits while it is still reading ClusterQueues, and so could give out quota that an
    unread one has borrowed. A queue with a reservation that awaits its checks cannot come late:
    Kueue would cancel that.
    """
    queues, reserved = {}, set()
    for workload in sorted(cluster.all(WORKLOAD), key=lambda each: (*queue_order(each), uid(each))):
        queue = cluster.get(LOCAL_QUEUE, workload["spec"].get("queueName"), namespace(workload))
        if queue and not is_true(workload, "Admitted"):
            queues[uid(queue)] = queue
            if is_true(workload, "QuotaReserved"):
                reserved.add(uid(queue))
    return [queue for key, queue in queues.items() if key not in reserved]


def why_still_loading(kube: Kube) -> str | None:
    unread = (queue for queue in kube.items(CLUSTER_QUEUE) if not condition(queue, "Active"))
    return next((f"it has not read the ClusterQueue {name(queue)}" for queue in unread), None)


def tie_key(workload: Obj, running: bool) -> Hashable:
    """Kueue admits the oldest first and evicts the last admitted first, across a whole cohort."""
    priority, queued = queue_order(workload)
    reserved = condition(workload, "QuotaReserved").get("lastTransitionTime")
    return priority, reserved if running else queued


def evictors(uids: frozenset[str], cluster: Snapshot) -> list[str]:
    """From events, since a Workload's condition is rewritten when it is admitted again."""
    events = events_about(uids, cluster)
    said = " ".join(event["message"] for event in events if event.get("reason") == "Preempted")
    return re.findall(r"accommodate a workload \(UID: ([\w-]+)", said)


def values_for_stand_ins(configuration: Obj) -> Obj:
    listed = dig(configuration, "integrations", "frameworks")
    if listed is None or set(_STAND_INS) <= set(listed):
        return {}
    key = "managerConfig.controllerManagerConfigYaml.integrations.frameworks"
    return nest(key, list(dict.fromkeys([*listed, *_STAND_INS])))
