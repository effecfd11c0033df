"""Prometheus, which keeps the usage history for KAI's time-based fairshare."""

from __future__ import annotations

from gpulab.components.component import Chart, Component, Program
from gpulab.kube.objects import SERVICE, Ref
from gpulab.tools import conda

_NAMESPACE = "gpulab-prometheus"
ADDRESS = f"prometheus.{_NAMESPACE}.svc:9090"

PROMETHEUS = Component(
    name="prometheus",
    namespace=_NAMESPACE,
    module=conda.PROMETHEUS,
    chart=Chart("prometheus", own=True),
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
    probe=lambda _: None,  # it has no webhook, and its pod's own readiness probe asks it
    mark=Ref(SERVICE, "prometheus", _NAMESPACE),
)
