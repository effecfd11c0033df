"""Whether a cluster's nodes, GPU Operator and platform are fit for fractions. This only reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import MINIMUM
from gpulab.components.kai.api import DEFAULTS
from gpulab.components.kai.scheduler import KAI
from gpulab.components.kai.sharing import AGENT_READY
from gpulab.documents import Obj, dig
from gpulab.fractions.migrate.tree import VARIABLE
from gpulab.fractions.workloads import has_fraction, live_pods, sets_variable
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.client import ApiError, Kube, connect
from gpulab.kube.objects import (
    CONFIG_MAP,
    NODE,
    POD,
    Kind,
    Ref,
    condition,
    ended,
    has_kubelet,
    is_true,
    labels,
    name,
    namespace,
    owners,
    phase,
)
from gpulab.provision import health
from gpulab.provision.checks import Check
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import yaml_or_none
from gpulab.support.versions import at_least, first_version
from gpulab.targets import target_for
from gpulab.targets.target import Target

RUNAI_PUBLIC = Ref(CONFIG_MAP, "runai-public", "runai")
RUNAI = "Run:ai"
#: The first release of each whose fractions are enforced by CUDA.
_MINIMUM = {RUNAI: "3.0", "KAI": "0.18"}
_WHERE = "Platform"

UNKNOWN = "unknown"
#: The first release of each runtime that has NRI on by default. The node agent is an NRI plugin.
_RUNTIMES = {"containerd": "2.0", "cri-o": "1.30"}
#: The GPU Operator's parts that fractions depend on: each one's key, name and first fit version.
_OPERANDS = {
    "toolkit": ("container toolkit", "1.20.1"),
    "devicePlugin": ("device plugin", "0.20.1"),
}
_OLM_RELEASE = Kind("operators.coreos.com/v1alpha1", "ClusterServiceVersion")
_OPERATOR = "GPU Operator"
NO_NODES = Check("nodes", "none is known to have a GPU", "install the GPU Operator", "Nodes")


@dataclass(frozen=True)
class Platform:
    name: str
    #: None if neither was found.
    version: str | None
    scheduler_name: str

    @property
    def minimum(self) -> str:
        return _MINIMUM[self.name]

    @property
    def enforces_limits(self) -> bool:
        return at_least(self.version, self.minimum)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def find_platform(kube: Kube, target: Target) -> Platform:
    given = target.spec.settings.get("kai", {}).get("scheduler_name")
    if runai := kube.get(RUNAI_PUBLIC):
        version = first_version(dig(runai, "data", "cluster-version", default=""))
        return Platform(RUNAI, version, given or "runai-scheduler")
    version = first_version(health.version(kube, target.adopted(KAI) or KAI))
    return Platform("KAI", version, given or DEFAULTS["scheduler_name"])


def version_check(platform: Platform, wanted: str | None = None) -> Check:
    """Whether it is at the `wanted` version or later: by default, one with the new fractions."""
    if platform.version is None:
        subject = RUNAI if platform.name == RUNAI else f"{RUNAI} or KAI"
        fix = "find its release with `helm list --all-namespaces`"
        return Check(subject, "unknown", fix, _WHERE)
    if at_least(platform.version, wanted or platform.minimum):
        return Check(platform.name, platform.version, None, _WHERE)
    lacks = f"the version to reach is {wanted}" if wanted else f"fractions need {platform.minimum}"
    fix = "upgrade it, at a time when no fraction runs or waits"
    return Check(platform.name, f"{platform.version}, and {lacks}", fix, _WHERE)


def own_verdict(kube: Kube) -> list[Check]:
    """What Run:ai itself says of the fractions' prerequisites, if it says anything."""
    public = yaml_or_none(dig(kube.get(RUNAI_PUBLIC), "data", "runai-public", default=""))
    said = dig(public, "dependencies", "required", "gpu-stack", "components", "gpu-fractioning")
    if not said:
        return []
    if dig(said, "available"):
        return [Check("gpu-fractioning", "available", None, _WHERE)]
    reason = dig(said, "reason") or "not available"
    return [Check("gpu-fractioning", reason, "meet the prerequisite that Run:ai names", _WHERE)]


def gpu_nodes(kube: Kube) -> list[Obj]:
    return gpu_stack.gpu_nodes(kube.items(NODE))


def is_fake(node: Obj) -> bool:
    return FAKE_GPUS in labels(node)


def on_fake_gpus(subject: str, why: str, where: str) -> Check:
    return Check(subject, why, "run this on real GPUs", where, checked=False)


def _versioned(subject: str, found: str | None, minimum: str, fix: str, where: str) -> Check:
    if at_least(found, minimum):
        return Check(subject, str(found), None, where)
    cause = f"{found}, and fractions need {minimum}" if found else UNKNOWN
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
    yield from driver_checks(node)
    yield from host_checks(kube, node)
    where = f"Node {name(node)}"
    if is_true(node, AGENT_READY):
        yield Check("node agent", "ready for fractions", None, where)
    elif said := condition(node, AGENT_READY):
        why = said.get("message") or said.get("reason") or "not ready for fractions"
        yield Check("node agent", why, "read the logs of its gpu-fractioning pods", where)


def host_checks(kube: Kube, node: Obj) -> list[Check]:
    """What fractions need of a node, and no step of the upgrade changes."""
    where = f"Node {name(node)}"
    if is_fake(node) and not has_kubelet(node):
        return [on_fake_gpus(what, "a fake node has none", where) for what in ("cgroup", "runtime")]
    cgroup = _cgroup(kube, node)
    fix = "boot it with systemd.unified_cgroup_hierarchy=1"
    fix = fix if cgroup else "its kubelet did not say; there, run `stat -fc %T /sys/fs/cgroup`"
    return [_versioned("cgroup", cgroup, "2", fix, where), _runtime_check(node, where)]


def _runtime_check(node: Obj, where: str) -> Check:
    reported = dig(node, "status", "nodeInfo", "containerRuntimeVersion", default="")
    runtime, _, version = reported.partition("://")
    if runtime in _RUNTIMES and at_least(version, _RUNTIMES[runtime]):
        return Check("runtime", f"{runtime} {version}, which has NRI on by default", None, where)
    needed = " or ".join(f"{each} {minimum}" for each, minimum in _RUNTIMES.items())
    found = f"{runtime} {version}, and fractions need {needed}" if reported else UNKNOWN
    return Check("runtime", found, f"give it {needed} or later, and leave NRI on", where)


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
    if (policy := gpu_stack.find_policy(kube)) is None:
        if nodes and all(map(is_fake, nodes)):
            yield on_fake_gpus("version", "fake nodes have no GPU Operator", _OPERATOR)
        else:
            fix = f"install {minimum} or later"
            yield Check("version", "there is no ClusterPolicy", fix, _OPERATOR)
        return
    fix = "upgrade it one release line at a time, and apply its CRDs first"
    version = operator_version(kube, target, policy)
    yield _versioned("version", version, minimum, fix, _OPERATOR)
    operator = target.adopted(GPU_OPERATOR) or GPU_OPERATOR
    pods = [pod for pod in kube.items(POD, operator.namespace) if not ended(pod)]
    unready = (f"{name(pod)} is not Ready" for pod in pods if not is_true(pod, "Ready"))
    why = gpu_stack.policy_problem(policy) or next(unready, None if pods else "it has none")
    yield Check("pods", why or f"{len(pods)} Ready", why and "read its pods' logs", _OPERATOR)
    nri = dig(policy, "spec", "cdi", "nriPluginEnabled")
    found = {None: UNKNOWN, True: "on, so fractions fail though every version is right"}
    fix = "set cdi.nriPluginEnabled=false, which restarts its pods"
    yield Check("NRI plugin", found.get(nri, "off"), None if nri is False else fix, _OPERATOR)
    yield from operand_checks(policy["spec"], version)


def operator_version(kube: Kube, target: Target, policy: Obj) -> str | None:
    """From Helm's label, or else from OLM's record of the release, or else from the image."""
    if labelled := gpu_stack.operator_version(policy):
        return labelled
    operator = target.adopted(GPU_OPERATOR) or GPU_OPERATOR
    installed = [
        release
        for release in kube.items(_OLM_RELEASE, operator.namespace)
        if name(release).startswith(GPU_OPERATOR.name)
        and dig(release, "status", "phase") == "Succeeded"
    ]
    if installed:
        return first_version(dig(installed[0], "spec", "version", default=""))
    return first_version(health.version(kube, operator))


def operand_checks(settings: Obj, operator: str | None) -> Iterator[Check]:
    """`settings` is a ClusterPolicy's spec, or the Helm values, which have the same keys."""
    for key, (subject, minimum) in _OPERANDS.items():
        pin = str(dig(settings, key, "version", default=""))
        by_hand = f"see by hand that each node has {minimum} or later"
        if dig(settings, key, "enabled") is False:
            found = "the GPU Operator does not install it"
            yield Check(subject, found, by_hand, _OPERATOR, checked=False)
        elif version := first_version(pin):
            fix = f"set {key}.version to v{minimum} or later, or remove that setting"
            yield _versioned(subject, version, minimum, fix, _OPERATOR)
        elif pin:
            found = f"it is pinned at {pin}, which shows no version"
            yield Check(subject, found, by_hand, _OPERATOR, checked=False)
        else:
            is_fit = at_least(operator, MINIMUM["gpu-operator"])
            upgrade = None if is_fit else f"upgrade the GPU Operator, which brings {minimum}"
            found = f"the default of GPU Operator {operator}" if operator else UNKNOWN
            yield Check(subject, found, upgrade, _OPERATOR)


def check(spec: LabSpec) -> list[Check]:
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = gpu_nodes(kube)
    return [
        *([row for node in nodes for row in node_checks(kube, node)] or [NO_NODES]),
        *operator_checks(kube, target, nodes),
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
