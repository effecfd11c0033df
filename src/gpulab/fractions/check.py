"""Whether a cluster is ready for the fractions of Run:ai v3.0. Unknown is no pass."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpulab.components.gpu_operator import GPU_OPERATOR
from gpulab.components.kai import KAI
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
from gpulab.model.checks import Check
from gpulab.model.documents import Obj, dig
from gpulab.model.spec import LabSpec
from gpulab.model.versions import at_least, first_version
from gpulab.observe import gpu_stack
from gpulab.observe.gpu_stack import MINIMUM
from gpulab.provision import health
from gpulab.targets import target_for
from gpulab.targets.target import Target

_RUNAI = Ref(CONFIG_MAP, "runai-public", "runai")
_UNKNOWN = "unknown"


def check(lab: LabSpec) -> list[Check]:
    target = target_for(lab)
    operator = target.adopted(GPU_OPERATOR) or GPU_OPERATOR
    kube = connect(target.lab.kubeconfig)
    pods = [pod for pod in kube.items(POD) if not ended(pod)]
    nodes = gpu_stack.gpu_nodes(kube.items(NODE))
    none = Check("nodes", "none is known to have a GPU", "install the GPU Operator", "Nodes")
    return [
        *([each for node in nodes for each in _node(kube, node)] or [none]),
        *_operator(kube, [pod for pod in pods if namespace(pod) == operator.namespace]),
        _platform(kube, target),
        *_workloads(pods),
    ]


def _versioned(subject: str, found: str | None, minimum: str, mend: str, where: str) -> Check:
    if at_least(found, minimum):
        return Check(subject, str(found), None, where)
    cause = f"{found}, and fractions need {minimum}" if found else _UNKNOWN
    return Check(subject, cause, mend, where)


def _node(kube: Kube, node: Obj) -> Iterator[Check]:
    where, labelled = f"Node {name(node)}", gpu_stack.driver(node) and gpu_stack.cuda(node)
    mend = "set the GPU Operator's driver.version, or upgrade the host's own driver"
    if not labelled:
        mend = "see that the GPU Operator's feature discovery runs on this node"
    yield _versioned("driver", gpu_stack.driver(node), MINIMUM["driver"], mend, where)
    yield _versioned("CUDA", gpu_stack.cuda(node), MINIMUM["cuda"], mend, where)
    cgroup = _cgroup(kube, node)
    mend = "boot it with systemd.unified_cgroup_hierarchy=1"
    mend = mend if cgroup else "its kubelet did not say; there, run `stat -fc %T /sys/fs/cgroup`"
    yield _versioned("cgroup", cgroup, "2", mend, where)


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
    mend = "upgrade it one release line at a time, and apply its CRDs first"
    yield _versioned("version", gpu_stack.operator_version(policy), minimum, mend, where)
    unready = (f"{name(pod)} is not Ready" for pod in pods if not is_true(pod, "Ready"))
    why = gpu_stack.policy_obstacle(policy) or next(unready, None if pods else "it has none")
    yield Check("pods", why or f"{len(pods)} Ready", why and "read its pods' logs", where)
    nri = dig(policy, "spec", "cdi", "nriPluginEnabled")
    found = {None: _UNKNOWN, True: "on, so fractions fail though every version is right"}
    mend = "set cdi.nriPluginEnabled=false, which restarts its pods"
    yield Check("NRI plugin", found.get(nri, "off"), None if nri is False else mend, where)


def _platform(kube: Kube, target: Target) -> Check:
    if runai := kube.get(_RUNAI):
        version = first_version(dig(runai, "data", "cluster-version", default=""))
        subject, minimum = "Run:ai", "3.0"
    else:
        version = first_version(health.version(kube, target.adopted(KAI) or KAI))
        subject, minimum = "KAI" if version else "Run:ai or KAI", "0.18"
    mend = "upgrade it, at a time when no fraction runs or waits"
    mend = mend if version else "find its release with `helm list --all-namespaces`"
    return _versioned(subject, version, minimum, mend, "Platform")


def _workloads(pods: list[Obj]) -> Iterator[Check]:
    fractions = [pod for pod in pods if any(map(_asks_for_a_fraction, annotations_of(pod)))]
    carrying = list(filter(_carries_the_variable, pods))
    for where, found, cause, mend in (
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
            mended = mend.format(f"{owner['kind']} {owner['name']}")
            yield Check(f"{namespace(pod)}/{name(pod)}", f"{phase(pod)}: {cause}", mended, where)
        if not found:
            yield Check("pods", "none", None, where)


def _asks_for_a_fraction(annotation: str) -> bool:
    return annotation in (FRACTION, MEMORY) or bool(NEW_KEY.fullmatch(annotation))


def _carries_the_variable(pod: Obj) -> bool:
    containers = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
    return any(each["name"] == VARIABLE for c in containers for each in c.get("env", []))
