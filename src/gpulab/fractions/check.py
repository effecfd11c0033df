"""Whether a cluster is ready for the fractions of Run:ai v3.0. It only reads."""

from collections.abc import Iterator

from gpulab.documents import Obj
from gpulab.fractions import stack
from gpulab.fractions.migrate.variables import VARIABLE
from gpulab.fractions.platform import find_platform, own_verdict, version_check
from gpulab.fractions.pods import has_fraction, live_pods, sets_variable
from gpulab.kube.client import connect
from gpulab.kube.objects import name, namespace, owners, phase
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for


def check(spec: LabSpec) -> list[Check]:
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = stack.gpu_nodes(kube)
    return [
        *([row for node in nodes for row in stack.node_checks(kube, node)] or [stack.NO_NODES]),
        *stack.operator_checks(kube, target, nodes),
        version_check(find_platform(kube, target)),
        *own_verdict(kube),
        *_workloads(live_pods(kube)),
    ]


def _workloads(pods: list[Obj]) -> Iterator[Check]:
    for where, found, cause, fix in (
        (
            "Fraction workloads",
            list(filter(has_fraction, pods)),
            "none may run or wait while the platform is upgraded",
            "save {} and stop it first; Run:ai's own workloads are suspended, and later copied",
        ),
        (
            f"Pods that set {VARIABLE}",
            list(filter(sets_variable, pods)),
            "v3.0 ignores the variable, and caps the pod at its request",
            "run `gpulab fractions migrate` on the manifest of {}",
        ),
    ):
        for pod in found:
            owner = next(iter(owners(pod)), {"kind": "Pod", "name": name(pod)})
            advice = fix.format(f"{owner['kind']} {owner['name']}")
            yield Check(f"{namespace(pod)}/{name(pod)}", f"{phase(pod)}: {cause}", advice, where)
        if not found:
            yield Check("pods", "none", None, where)
