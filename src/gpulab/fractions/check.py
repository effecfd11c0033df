"""Whether a cluster is ready for the fractions of Run:ai v3.0. An unknown value fails."""

import re
from collections.abc import Iterator

from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.components.kai.install import KAI
from gpulab.documents import Obj, dig
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, NEW_KEY
from gpulab.fractions.migrate.variables import VARIABLE
from gpulab.kube.client import ApiError, Kube, connect
from gpulab.kube.objects import (
    CONFIG_MAP,
    NODE,
    POD,
    Ref,
    annotations_of,
    ended,
    is_true,
    name,
    namespace,
    owners,
    phase,
)
from gpulab.provision import health
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for
from gpulab.targets.target import Target
from gpulab.versions import at_least, first_version

_RUNAI = Ref(CONFIG_MAP, "runai-public", "runai")
_UNKNOWN = "unknown"


def check(spec: LabSpec) -> list[Check]:
    target = target_for(spec)
    operator = target.adopted(GPU_OPERATOR) or GPU_OPERATOR
    kube = connect(target.spec.kubeconfig)
    pods = [pod for pod in kube.items(POD) if not ended(pod)]
    nodes = gpu_stack.gpu_nodes(kube.items(NODE))
    none = Check("nodes", "none is known to have a GPU", "install the GPU Operator", "Nodes")
    return [
        *([found for node in nodes for found in _node(kube, node)] or [none]),
        *_operator(kube, [pod for pod in pods if namespace(pod) == operator.namespace]),
        _platform(kube, target),
        *_workloads(pods),
    ]


def _versioned(subject: str, found: str | None, minimum: str, fix: str, where: str) -> Check:
    if at_least(found, minimum):
        return Check(subject, str(found), None, where)
    cause = f"{found}, and fractions need {minimum}" if found else _UNKNOWN
    return Check(subject, cause, fix, where)


def _node(kube: Kube, node: Obj) -> Iterator[Check]:
    where, labelled = f"Node {name(node)}", gpu_stack.driver(node) and gpu_stack.cuda(node)
    fix = "set the GPU Operator's driver.version, or upgrade the host's own driver"
    if not labelled:
        fix = "see that the GPU Operator's feature discovery runs on this node"
    yield _versioned("driver", gpu_stack.driver(node), MINIMUM["driver"], fix, where)
    yield _versioned("CUDA", gpu_stack.cuda(node), MINIMUM["cuda"], fix, where)
    cgroup = _cgroup(kube, node)
    fix = "boot it with systemd.unified_cgroup_hierarchy=1"
    fix = fix if cgroup else "its kubelet did not say; there, run `stat -fc %T /sys/fs/cgroup`"
    yield _versioned("cgroup", cgroup, "2", fix, where)


def _cgroup(kube: Kube, node: Obj) -> str | None:
    if not dig(node, "status", "nodeInfo", "containerRuntimeVersion"):
        return None  # it has no kubelet to ask
    try:
        metrics = kube.send("GET", kube.path(Ref.of(node), "proxy/metrics")).data
    except ApiError:
        return None
    found = re.search(rb"^kubelet_cgroup_version (\d)", metrics, re.MULTILINE)
    return found[1].decode() if found else None


def _operator(kube: Kube, pods: list[Obj]) -> Iterator[Check]:
    where, minimum = "GPU Operator", MINIMUM["gpu-operator"]
    if (policy := kube.get(gpu_stack.POLICY)) is None:
        yield Check("version", "there is no ClusterPolicy", f"install {minimum} or later", where)
        return
    fix = "upgrade it one release line at a time, and apply its CRDs first"
    yield _versioned("version", gpu_stack.operator_version(policy), minimum, fix, where)
    unready = (f"{name(pod)} is not Ready" for pod in pods if not is_true(pod, "Ready"))
    why = gpu_stack.policy_problem(policy) or next(unready, None if pods else "it has none")
    yield Check("pods", why or f"{len(pods)} Ready", why and "read its pods' logs", where)
    nri = dig(policy, "spec", "cdi", "nriPluginEnabled")
    found = {None: _UNKNOWN, True: "on, so fractions fail though every version is right"}
    fix = "set cdi.nriPluginEnabled=false, which restarts its pods"
    yield Check("NRI plugin", found.get(nri, "off"), None if nri is False else fix, where)


def _platform(kube: Kube, target: Target) -> Check:
    if runai := kube.get(_RUNAI):
        version = first_version(dig(runai, "data", "cluster-version", default=""))
        subject, minimum = "Run:ai", "3.0"
    else:
        version = first_version(health.version(kube, target.adopted(KAI) or KAI))
        subject, minimum = "KAI" if version else "Run:ai or KAI", "0.18"
    fix = "upgrade it, at a time when no fraction runs or waits"
    fix = fix if version else "find its release with `helm list --all-namespaces`"
    return _versioned(subject, version, minimum, fix, "Platform")


def _workloads(pods: list[Obj]) -> Iterator[Check]:
    fractions = [pod for pod in pods if any(map(_asks_for_a_fraction, annotations_of(pod)))]
    carrying = list(filter(_carries_the_variable, pods))
    for where, found, cause, fix in (
        (
            "Fraction workloads",
            fractions,
            "none may run or wait while the platform is upgraded",
            "save {} and stop it first; Run:ai's own workloads are suspended, and later copied",
        ),
        (
            f"Pods that set {VARIABLE}",
            carrying,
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


def _asks_for_a_fraction(annotation: str) -> bool:
    return annotation in (FRACTION, MEMORY) or bool(NEW_KEY.fullmatch(annotation))


def _carries_the_variable(pod: Obj) -> bool:
    containers = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
    return any(env["name"] == VARIABLE for c in containers for env in c.get("env", []))
