"""Whether fractions work after the upgrade. What this cluster cannot show is not checked."""

from pathlib import Path

from gpulab.fractions import stack
from gpulab.fractions.platform import find_platform, own_verdict, version_check
from gpulab.fractions.verify.limits import limit_checks
from gpulab.fractions.verify.probes import Probing, probe_checks
from gpulab.kube.client import connect
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets import target_for

__all__ = ["Probing", "verify"]


def verify(
    spec: LabSpec,
    probing: Probing,
    approve: Approve,
    wanted: str | None = None,
    upgrade: Path | None = None,
) -> list[Check]:
    """`wanted` is the platform's version to reach, and `upgrade` the folder of an upgrade."""
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes, platform = stack.gpu_nodes(kube), find_platform(kube, target)
    by_node = [row for node in nodes for row in stack.node_checks(kube, node)]
    by_node += probe_checks(target, platform, nodes, probing, approve)
    order = {row.where: None for row in by_node}
    return [
        *([row for where in order for row in by_node if row.where == where] or [stack.NO_NODES]),
        *stack.operator_checks(kube, target, nodes),
        version_check(platform, wanted),
        *own_verdict(kube),
        *limit_checks(kube, upgrade),
    ]
