"""Reading NVIDIA's GPU Operator: its ClusterPolicy, and the labels that it puts on nodes."""

from collections.abc import Iterable

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, condition, labels, name
from gpulab.support.versions import at_least

CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy")

#: What the fractions of Run:ai v3.0 need.
MINIMUM = {"gpu-operator": "26.7.1", "driver": "615", "cuda": "13.4"}

DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
CUDA_LABEL = "nvidia.com/cuda.runtime-version.full"
_PRESENT = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")
_UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
#: The settings that are read back, since an old CRD silently drops unknown fields.
_READ_BACK = (("driver", "enabled"), ("driver", "version"), ("cdi", "nriPluginEnabled"))


def gpu_nodes(nodes: Iterable[Obj]) -> list[Obj]:
    return [n for n in nodes if gpus.allocatable(n) or "true" in map(labels(n).get, _PRESENT)]


def find_policy(kube: Kube) -> Obj | None:
    """The ClusterPolicy in force, under any name. The operator marks all others as ignored."""
    policies = kube.items(CLUSTER_POLICY)
    return next((each for each in policies if dig(each, "status", "state") != "ignored"), None)


def operator_version(policy: Obj) -> str | None:
    """As the Helm chart labels it. A ClusterPolicy that was made for OLM has no such label."""
    return labels(policy).get("app.kubernetes.io/version")


def driver(node: Obj) -> str | None:
    return labels(node).get(DRIVER_LABEL)


def cuda(node: Obj) -> str | None:
    return labels(node).get(CUDA_LABEL)


def policy_problem(policy: Obj | None) -> str | None:
    if policy is None:
        return "there is no ClusterPolicy"
    if (state := dig(policy, "status", "state", default="not yet looked at")) != "ready":
        why = condition(policy, "Error").get("message") or condition(policy, "Ready").get("message")
        return f"its ClusterPolicy is {state}" + (f": {why}" if why else "")
    return None


def unapplied(policy: Obj, values: Obj) -> str | None:
    """A setting that the ClusterPolicy does not have as the Helm values do."""
    for path in _READ_BACK:
        wanted, found = dig(values, *path), dig(policy, "spec", *path)
        if wanted is not None and found != wanted:
            return f"the ClusterPolicy has {'.'.join(path)}={found}, not {wanted}"
    return None


def node_problem(nodes: Iterable[Obj], wanted: str | None, exactly: bool) -> str | None:
    """A node that does not offer its GPUs on that driver. A policy can be ready before they do."""
    with_gpus = gpu_nodes(nodes)
    for node in with_gpus:
        found, state = driver(node), labels(node).get(_UPGRADE)
        right = found == wanted if exactly else at_least(found, wanted or "0")
        offered = dig(node, "status", "allocatable", default={})
        if not right:
            return f"{name(node)} reports driver {found or 'unknown'}, not {wanted or 'any'}"
        if state not in (None, "", "upgrade-done"):
            return f"{name(node)} is at {state}"
        if not any(k.startswith((GPU, "nvidia.com/mig-")) and v != "0" for k, v in offered.items()):
            return f"{name(node)} offers no GPU"
    return None if with_gpus else "no node is labelled as having a GPU"
