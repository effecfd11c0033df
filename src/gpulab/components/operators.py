"""The operators that turn one object into a gang of pods."""

from __future__ import annotations

from gpulab.components.component import Chart, Component, Program
from gpulab.components.probes import TEMPLATE, accepts
from gpulab.kube.objects import CRD, Kind, Ref
from gpulab.observe import kinds
from gpulab.tools.go import Module

_JOBS = {"replicatedJobs": [{"name": "probe", "template": {"spec": {"template": TEMPLATE}}}]}
_POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, **TEMPLATE}

LWS = Component(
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
    probe=accepts(kinds.LWS, {"leaderWorkerTemplate": {"workerTemplate": TEMPLATE}}, "lws-system"),
    mark=Ref(CRD, "leaderworkersets.leaderworkerset.x-k8s.io"),
)

JOBSET = Component(
    name="jobset",
    namespace="jobset-system",
    module=Module("jobset", "sigs.k8s.io/jobset", {"jobset": ""}, 3, {"chart": "charts/jobset"}),
    chart=Chart("oci://registry.k8s.io/jobset/charts/jobset"),
    # It looks for its certificate in /tmp, whatever it is told.
    programs=(Program("jobset", "registry.k8s.io/jobset/jobset", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("jobset-controller",),
    probe=accepts(kinds.JOB_SET, _JOBS, "jobset-system"),
    mark=Ref(CRD, "jobsets.jobset.x-k8s.io"),
)

TRAINER = Component(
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
    probe=accepts(
        Kind(kinds.TRAIN_JOB.api_version, "TrainingRuntime"),
        {"template": {"spec": _JOBS}},
        "kubeflow-system",
    ),
    mark=Ref(CRD, "trainjobs.trainer.kubeflow.org"),
    needs=("jobset",),
)

APPWRAPPER = Component(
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
    probe=accepts(kinds.APP_WRAPPER, {"components": [{"template": _POD}]}, "appwrapper-system"),
    mark=Ref(CRD, "appwrappers.workload.codeflare.dev"),
)

KUBERAY = Component(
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
    probe=accepts(kinds.RAY_CLUSTER, {"headGroupSpec": {"template": TEMPLATE}}, "kuberay-system"),
    mark=Ref(CRD, "rayjobs.ray.io"),
)
