"""The fields of the operators' kinds that a capture keeps. Of the rest it keeps only metadata."""

from gpulab.components.capture import Keys
from gpulab.components.operators import JOB_SET, LEADER_WORKER_SET
from gpulab.documents import Obj
from gpulab.kube.fields import Role, names, plain
from gpulab.kube.objects import Kind
from gpulab.kube.scheduling_fields import CONDITION, JOB_SPEC, POD_TEMPLATE, TEMPLATE_METADATA

_REPLICATED_JOB = {
    **names("name groupName"),
    "replicas": Role.PLAIN,
    "dependsOn": [{"name": Role.NAME, "status": Role.PLAIN}],
    "template": {"metadata": TEMPLATE_METADATA, "spec": JOB_SPEC},
}
_JOB_SET = {
    "suspend": Role.PLAIN,
    "replicatedJobs": [_REPLICATED_JOB],
    "network": {"subdomain": Role.NAME, **plain("enableDNSHostnames publishNotReadyAddresses")},
    "startupPolicy": plain("startupPolicyOrder"),
    "successPolicy": {"operator": Role.PLAIN, "targetReplicatedJobs": [Role.NAME]},
    "failurePolicy": plain("maxRestarts restartStrategy"),
}
_LEADER_WORKER_SET = {
    **plain("replicas startupPolicy"),
    "networkConfig": plain("subdomainPolicy"),
    "rolloutStrategy": {
        "type": Role.PLAIN,
        "rollingUpdateConfiguration": plain("maxSurge maxUnavailable partition"),
    },
    "leaderWorkerTemplate": {
        **plain("size restartPolicy"),
        "leaderTemplate": POD_TEMPLATE,
        "workerTemplate": POD_TEMPLATE,
        "subGroupPolicy": plain("subGroupSize subGroupPolicyType"),
    },
}

OPERATOR_FIELDS: dict[Kind, Obj] = {
    JOB_SET: {"spec": _JOB_SET, "status": {"restarts": Role.PLAIN, "conditions": [CONDITION]}},
    LEADER_WORKER_SET: {"spec": _LEADER_WORKER_SET},
}
OPERATOR_KEYS = Keys(
    naming=(
        r"jobset\.sigs\.k8s\.io/(jobset|replicatedjob|group)-name",
        r"leaderworkerset\.sigs\.k8s\.io/(leader-)?name",
        r"training\.kubeflow\.org/(job-name|replica-type|job-role)",
    ),
    settings=(
        r"jobset\.sigs\.k8s\.io/(jobset-uid|job-key|job-(global-|group-)?index|restart-attempt)",
        r"jobset\.sigs\.k8s\.io/(replicatedjob|global|group)-replicas",
        r"leaderworkerset\.sigs\.k8s\.io/((sub)?group-(index|key)|worker-index|size|replicas)",
        r"leaderworkerset\.sigs\.k8s\.io/template-revision-hash",
        r"training\.kubeflow\.org/replica-index",
    ),
    pointing=(
        r"alpha\.jobset\.sigs\.k8s\.io/exclusive-topology",
        r"leaderworkerset\.sigs\.k8s\.io/(subgroup-)?exclusive-topology",
    ),
)
