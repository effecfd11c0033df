"""Whether fractions work after the upgrade. What this cluster cannot show is not checked."""

from collections.abc import Sequence
from pathlib import Path

from gpulab.errors import ExpectationFailed, LabError
from gpulab.fractions import stack
from gpulab.fractions.platform import find_platform, own_verdict, version_check
from gpulab.fractions.verify.limits import limit_checks
from gpulab.fractions.verify.probes import Probing, probe_checks
from gpulab.kube.client import connect
from gpulab.kube.objects import name
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.spec.request import Approve
from gpulab.targets import target_for

__all__ = ["Probing", "exit_code", "run_probes", "verify"]

_NO_PROBE = Check(
    "probes",
    "none ran on a real GPU, so nothing shows that fractions work",
    "free one GPU on a node that is not cordoned, and run this again",
    "Nodes",
    checked=False,
)


def run_probes(
    spec: LabSpec, probing: Probing, approve: Approve, earlier: Sequence[Check] = ()
) -> list[Check]:
    """Probe each GPU node, but for those that have passed in the `earlier` rows.

    A node that failed earlier, and can take no pod now, keeps its failure.
    """
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = {f"Node {name(node)}": node for node in stack.gpu_nodes(kube)}
    probed = {row.where for row in earlier if row.checked}
    passed = probed - {row.where for row in earlier if row.failed}
    untried = [node for where, node in nodes.items() if where not in passed]
    rows = probe_checks(target, find_platform(kube, target), untried, probing, approve)
    kept = probed.intersection(nodes) - {row.where for row in rows if row.checked}
    return [
        *(row for row in earlier if row.where in kept),
        *(row for row in rows if row.where not in kept),
    ]


def verify(
    spec: LabSpec, probes: Sequence[Check], wanted: str | None = None, upgrade: Path | None = None
) -> list[Check]:
    """The rows of `run_probes` among the checks that only read.

    `wanted` is the platform's version to reach, and `upgrade` the folder of an upgrade.
    """
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = stack.gpu_nodes(kube)
    by_node: dict[str | None, list[Check]] = {}
    for row in [*(row for node in nodes for row in stack.node_checks(kube, node)), *probes]:
        by_node.setdefault(row.where, []).append(row)
    real = {f"Node {name(node)}" for node in nodes if not stack.is_fake(node)}
    unproven = real and not any(row.checked and row.where in real for row in probes)
    return [
        *([row for rows in by_node.values() for row in rows] or [stack.NO_NODES]),
        *([_NO_PROBE] if unproven else []),
        *stack.operator_checks(kube, target, nodes),
        version_check(find_platform(kube, target), wanted),
        *own_verdict(kube),
        *limit_checks(kube, upgrade),
    ]


def exit_code(checks: Sequence[Check]) -> int:
    """1 if a check failed, and 3 if none did but no real GPU was tried."""
    if any(check.failed for check in checks):
        return ExpectationFailed.exit_code
    return LabError.exit_code if _NO_PROBE in checks else 0
