"""Installing the second kube-scheduler."""

from pathlib import Path

from gpulab.components.second.markers import MARKERS
from gpulab.components.second.observe import OBSERVER

from gpulab.artifacts import conda
from gpulab.components.base import Chart, Program, Scheduler
from gpulab.kube.objects import Kind, Ref

SECOND = Scheduler(
    name="second",
    namespace="second-system",
    module=conda.KUBERNETES,
    chart=Chart("second", folder=Path(__file__).with_name("chart")),
    programs=(
        Program(
            "kube-scheduler",
            "example.com/kube-scheduler",
            flags={"--bind-address": "127.0.0.1", "--secure-port": "{port[10259]}"},
            config_file="/config/scheduler.yaml",
            config={"clientConnection": {"kubeconfig": "{root}/kubeconfig"}},
        ),
    ),
    version_keys=("image.tag",),
    deployments=("second",),
    detect_by=Ref(Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), "second-scheduler"),
    observer=OBSERVER,
    markers=MARKERS,
)
