"""Prometheus, which keeps the usage history for KAI's time-based fairshare."""

from gpulab.artifacts import conda
from gpulab.components.base import Chart, Component, Program
from gpulab.kube.objects import SERVICE, Ref
from gpulab.support.paths import DATA

_NAMESPACE = "gpulab-prometheus"
ADDRESS = f"prometheus.{_NAMESPACE}.svc:9090"

PROMETHEUS = Component(
    name="prometheus",
    namespace=_NAMESPACE,
    module=conda.PROMETHEUS,
    chart=Chart("prometheus", folder=DATA / "cluster" / "charts" / "prometheus"),
    programs=(
        Program(
            "prometheus",
            "quay.io/prometheus/prometheus",
            sandboxed=True,
            reaches=("queue-controller.kai-scheduler.svc:8080",),
        ),
    ),
    version_keys=("image.tag",),
    deployments=("prometheus",),
    detect_by=Ref(SERVICE, "prometheus", _NAMESPACE),
)
