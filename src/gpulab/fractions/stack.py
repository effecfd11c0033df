"""Whether the drivers and the GPU Operator are fit for fractions. An unknown value fails."""

import re
from collections.abc import Iterator

from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import NODE, POD, Ref, condition, ended, has_kubelet, is_true, labels, name
from gpulab.provision.checks import Check
from gpulab.targets.target import Target
from gpulab.versions import at_least

#: Set by the platform's node agent, from KAI 0.18 and Run:ai 3.0 on.
_FRACTIONS_READY = "gpu-fractioning.nvidia.com/Ready"
_UNKNOWN = "unknown"
_OPERATOR = "GPU Operator"
NO_NODES = Check("nodes", "none is known to have a GPU", "install the GPU Operator", "Nodes")


def gpu_nodes(kube: Kube) -> list[Obj]:
    return gpu_stack.gpu_nodes(kube.items(NODE))


def is_fake(node: Obj) -> bool:
    return FAKE_GPUS in labels(node)


def on_fake_gpus(subject: str, why: str, where: str) -> Check:
    return Check(subject, why, "run this on real GPUs", where, checked=False)


def _versioned(subject: str, found: str | None, minimum: str, fix: str, where: str) -> Check:
    if at_least(found, minimum):
        return Check(subject, str(found), None, where)
    cause = f"{found}, and fractions need {minimum}" if found else _UNKNOWN
    return Check(subject, cause, fix, where)


def driver_checks(node: Obj) -> list[Check]:
    where, driver, cuda = f"Node {name(node)}", gpu_stack.driver(node), gpu_stack.cuda(node)
    if is_fake(node) and not driver:
        return [on_fake_gpus(what, "a fake node has none", where) for what in ("driver", "CUDA")]
    fix = "set the GPU Operator's driver.version, or upgrade the host's own driver"
    if not (driver and cuda):
        fix = "see that the GPU Operator's feature discovery runs on this node"
    return [
        _versioned("driver", driver, MINIMUM["driver"], fix, where),
        _versioned("CUDA", cuda, MINIMUM["cuda"], fix, where),
    ]


def node_checks(kube: Kube, node: Obj) -> Iterator[Check]:
    where = f"Node {name(node)}"
    yield from driver_checks(node)
    if is_fake(node) and not has_kubelet(node):
        yield on_fake_gpus("cgroup", "a fake node has none", where)
    else:
        cgroup = _cgroup(kube, node)
        fix = "boot it with systemd.unified_cgroup_hierarchy=1"
        fix = fix if cgroup else "its kubelet did not say; there, run `stat -fc %T /sys/fs/cgroup`"
        yield _versioned("cgroup", cgroup, "2", fix, where)
    if is_true(node, _FRACTIONS_READY):
        yield Check("node agent", "ready for fractions", None, where)
    elif said := condition(node, _FRACTIONS_READY):
        why = said.get("message") or said.get("reason") or "not ready for fractions"
        yield Check("node agent", why, "read the logs of its gpu-fractioning pods", where)


def _cgroup(kube: Kube, node: Obj) -> str | None:
    if not has_kubelet(node):
        return None
    try:
        metrics = kube.send("GET", kube.path(Ref.of(node), "proxy/metrics")).data
    except ApiError:
        return None
    found = re.search(rb"^kubelet_cgroup_version (\d)", metrics, re.MULTILINE)
    return found[1].decode() if found else None


def operator_checks(kube: Kube, target: Target, nodes: list[Obj]) -> Iterator[Check]:
    minimum = MINIMUM["gpu-operator"]
    if (policy := kube.get(gpu_stack.POLICY)) is None:
        if nodes and all(map(is_fake, nodes)):
            yield on_fake_gpus("version", "fake nodes have no GPU Operator", _OPERATOR)
        else:
            fix = f"install {minimum} or later"
            yield Check("version", "there is no ClusterPolicy", fix, _OPERATOR)
        return
    fix = "upgrade it one release line at a time, and apply its CRDs first"
    yield _versioned("version", gpu_stack.operator_version(policy), minimum, fix, _OPERATOR)
    operator = target.adopted(GPU_OPERATOR) or GPU_OPERATOR
    pods = [pod for pod in kube.items(POD, operator.namespace) if not ended(pod)]
    unready = (f"{name(pod)} is not Ready" for pod in pods if not is_true(pod, "Ready"))
    why = gpu_stack.policy_problem(policy) or next(unready, None if pods else "it has none")
    yield Check("pods", why or f"{len(pods)} Ready", why and "read its pods' logs", _OPERATOR)
    nri = dig(policy, "spec", "cdi", "nriPluginEnabled")
    found = {None: _UNKNOWN, True: "on, so fractions fail though every version is right"}
    fix = "set cdi.nriPluginEnabled=false, which restarts its pods"
    yield Check("NRI plugin", found.get(nri, "off"), None if nri is False else fix, _OPERATOR)
