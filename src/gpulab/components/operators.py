"""The operators that turn one object into a gang of pods, and the fields that a capture keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulab.artifacts.go import Module
from gpulab.components.base import TEMPLATE, Chart, Component, Program, dry_run
from gpulab.components.capture import Keys
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube
from gpulab.kube.fields import (
    CONDITION,
    JOB_SPEC,
    POD_TEMPLATE,
    TEMPLATE_METADATA,
    Role,
    names,
    plain,
)
from gpulab.kube.objects import CRD, Kind, Ref, labels, name
from gpulab.observe.kinds import WorkloadKind, job_size, one_gang
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang

APP_WRAPPER = Kind("workload.codeflare.dev/v1beta2", "AppWrapper")
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet")
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
RAY_CLUSTER = Kind("ray.io/v1", "RayCluster")
RAY_JOB = Kind("ray.io/v1", "RayJob")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob")

_JOBS = {"replicatedJobs": [{"name": "probe", "template": {"spec": {"template": TEMPLATE}}}]}
_POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, **TEMPLATE}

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


@dataclass(frozen=True, kw_only=True)
class Operator(Component):
    #: The kind and spec of an object for its probe to send in a dry run.
    sample: tuple[Kind, Obj]

    def probe(self, kube: Kube) -> None:
        # In its own namespace, so that no other component's webhook is needed.
        dry_run(kube, *self.sample, self.namespace)


def _job_set_size(job_set: Obj) -> int:
    jobs = job_set["spec"]["replicatedJobs"]
    return sum(job.get("replicas", 1) * job_size(job["template"]) for job in jobs)


def _train_job_size(job: Obj) -> int:
    return int(dig(job, "spec", "trainer", "numNodes", default=1))


def _app_wrapper_size(wrapper: Obj) -> int:
    parts = dig(wrapper, "status", "componentStatus", default=[])
    return sum(pod_set.get("replicas", 1) for part in parts for pod_set in part["podSets"]) or 1


def _ray_cluster_size(cluster: Obj) -> int:
    spec = cluster["spec"].get("rayClusterSpec", cluster["spec"])
    groups = spec.get("workerGroupSpecs", [])
    return 1 + sum(group.get("replicas", 0) * group.get("numOfHosts", 1) for group in groups)


def _lws_groups(lws: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    groups: dict[str, list[Obj]] = {str(n): [] for n in range(lws["spec"].get("replicas", 1))}
    for pod in pods:
        index = labels(pod).get("leaderworkerset.sigs.k8s.io/group-index", "0")
        groups.setdefault(index, []).append(pod)
    size = lws["spec"]["leaderWorkerTemplate"].get("size", 1)
    return [Gang(lws, f"{name(lws)}-{index}", members, size) for index, members in groups.items()]


LWS = Operator(
    name="lws",
    namespace="lws-system",
    module=Module("lws", "sigs.k8s.io/lws", {"lws": "cmd"}, 3, files={"chart": "charts/lws"}),
    chart=Chart("oci://registry.k8s.io/lws/charts/lws"),
    programs=(
        Program(
            "lws",
            "registry.k8s.io/lws/lws",
            config_file="/controller_manager_config.yaml",
            config={
                "health": {"healthProbeBindAddress": "127.0.0.1:{port[8081]}"},
                "metrics": {"bindAddress": "127.0.0.1:{port[8443]}"},
                "webhook": {
                    "host": "127.0.0.1",
                    "port": "{port[9443]}",
                    "certDir": "{root}/tmp/k8s-webhook-server/serving-certs",
                },
                "leaderElection": {"leaderElect": False},  # outside a pod it finds no namespace
            },
        ),
    ),
    version_keys=("image.manager.tag",),
    deployments=("lws-controller-manager",),
    workload_kinds=(WorkloadKind(LEADER_WORKER_SET, _lws_groups, completes=False),),
    sample=(LEADER_WORKER_SET, {"leaderWorkerTemplate": {"workerTemplate": TEMPLATE}}),
    detect_by=Ref(CRD, "leaderworkersets.leaderworkerset.x-k8s.io"),
)

JOBSET = Operator(
    name="jobset",
    namespace="jobset-system",
    module=Module("jobset", "sigs.k8s.io/jobset", {"jobset": ""}, 3, {"chart": "charts/jobset"}),
    chart=Chart("oci://registry.k8s.io/jobset/charts/jobset"),
    # It looks for its certificate in /tmp, whatever it is told.
    programs=(Program("jobset", "registry.k8s.io/jobset/jobset", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("jobset-controller",),
    workload_kinds=(WorkloadKind(JOB_SET, one_gang(_job_set_size, "Completed", "Failed")),),
    sample=(JOB_SET, _JOBS),
    detect_by=Ref(CRD, "jobsets.jobset.x-k8s.io"),
)

TRAINER = Operator(
    name="trainer",
    namespace="kubeflow-system",
    module=Module(
        "trainer",
        "github.com/kubeflow/trainer/v2",
        programs={"trainer": "cmd/trainer-controller-manager"},
        minutes=3,
        files={"chart": "charts/kubeflow-trainer"},
    ),
    chart=Chart("oci://ghcr.io/kubeflow/charts/kubeflow-trainer"),
    # It too looks in /tmp.
    programs=(
        Program("trainer", "ghcr.io/kubeflow/trainer/trainer-controller-manager", sandboxed=True),
    ),
    version_keys=("image.tag",),
    deployments=("kubeflow-trainer-controller-manager",),
    workload_kinds=(WorkloadKind(TRAIN_JOB, one_gang(_train_job_size, "Complete", "Failed")),),
    sample=(Kind(TRAIN_JOB.api_version, "TrainingRuntime"), {"template": {"spec": _JOBS}}),
    detect_by=Ref(CRD, "trainjobs.trainer.kubeflow.org"),
    needs=("jobset",),
)

APPWRAPPER = Operator(
    name="appwrapper",
    namespace="appwrapper-system",
    module=Module(
        "appwrapper",
        "github.com/project-codeflare/appwrapper",
        programs={"appwrapper": "cmd"},
        minutes=3,
        files={"config": "config"},
    ),
    chart=Chart("appwrapper", kustomization="config/default"),
    # Its webhook is fixed at port 9443 of every interface.
    programs=(Program("appwrapper", "quay.io/ibm/appwrapper", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("appwrapper-controller-manager",),
    workload_kinds=(WorkloadKind(APP_WRAPPER, one_gang(_app_wrapper_size, "Succeeded", "Failed")),),
    sample=(APP_WRAPPER, {"components": [{"template": _POD}]}),
    detect_by=Ref(CRD, "appwrappers.workload.codeflare.dev"),
)

KUBERAY = Operator(
    name="kuberay",
    namespace="kuberay-system",
    module=Module(
        "kuberay",
        "github.com/ray-project/kuberay/ray-operator",
        programs={"kuberay": ""},
        minutes=3,
        files={"config": "config"},
    ),
    chart=Chart("kuberay", kustomization="config/default"),
    # It calls each Ray head by name, which from the host would be a query to the user's DNS.
    programs=(Program("kuberay", "quay.io/kuberay/operator", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("kuberay-operator",),
    # It has no webhook: this tries its CRD, and its pod's own readiness probe does the rest.
    sample=(RAY_CLUSTER, {"headGroupSpec": {"template": TEMPLATE}}),
    workload_kinds=(
        WorkloadKind(RAY_JOB, one_gang(_ray_cluster_size, "Complete", "Failed"), completes=False),
        WorkloadKind(RAY_CLUSTER, one_gang(_ray_cluster_size), completes=False),
    ),
    detect_by=Ref(CRD, "rayjobs.ray.io"),
)
