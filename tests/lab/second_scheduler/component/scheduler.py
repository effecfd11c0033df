"""The second kube-scheduler: how to install it, and read its refusals from its pods."""

from pathlib import Path

from gpulab.artifacts import conda
from gpulab.components.base import Chart, Program
from gpulab.components.kube_scheduler import at_nodes
from gpulab.components.scheduler import Scheduler
from gpulab.components.vendor_names import VendorNames
from gpulab.kube.objects import Kind, Ref, condition
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Request, Verdict


class Second(Scheduler):
    vendor_names = VendorNames(
        domains=r"second\.example\.com",
        brand="second",
        metrics="second",
        features={},
        schedulers=("second-scheduler",),
    )

    def verdict(self, gang: Gang, snapshot: Snapshot) -> Verdict | None:
        for pod in gang.pods:
            scheduled = condition(pod, "PodScheduled")
            is_ours = pod["spec"].get("schedulerName") == "second-scheduler"
            if is_ours and scheduled.get("reason") == "Unschedulable":
                refusal = at_nodes("second", scheduled["message"], [pod], snapshot)
                return Verdict(refusal=refusal, requests=[Request([(pod, 1)])])
        return None


SECOND = Second(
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
)
