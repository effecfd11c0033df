"""Installing the GPU Operator, and checking that it works."""

from typing import Literal

from gpulab.components.base import Chart, Component
from gpulab.components.gpu_operator import observe as gpu_stack
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, NAMESPACE, NODE, Ref, new
from gpulab.spec.hosts import HostPaths, read_hosts_state, separate_paths
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import merge
from gpulab.support import timeouts
from gpulab.support.versions import at_least

_SETTINGS = {"driver": Literal["operator", "host"], "stack": Literal["current", "older"]}


def on_hosts(spec: LabSpec) -> bool:
    """The driver is installed on the hosts, and not by the operator."""
    if named := spec.settings.get("driver"):
        return bool(named == "host")
    state = read_hosts_state(spec)
    return state is not None and state.driver == "host"


def _toolkit_env(paths: HostPaths) -> list[Obj]:
    """Has the container toolkit configure and restart the lab's containerd, and not the host's."""
    env = {
        "CONTAINERD_CONFIG": paths.config,
        "CONTAINERD_SOCKET": paths.socket,
        "NRI_SOCKET": paths.nri_socket,
        "RUNTIME_DROP_IN_CONFIG": paths.nvidia_config,
        # By default it reads `containerd config dump`, which is the host's own program.
        "RUNTIME_CONFIG_SOURCE": "file",
    }
    return [{"name": name, "value": value} for name, value in env.items()]


def is_node_report(ref: Ref, component: Component) -> bool:
    """Whether it is what the component's feature discovery agents write about a node."""
    is_feature = (ref.kind.group, ref.kind.name) == ("nfd.k8s-sigs.io", "NodeFeature")
    return is_feature and ref.namespace == component.namespace


class GpuOperator(Component):
    offers_gpus = True
    ready_timeout = timeouts.DRIVER
    settings = _SETTINGS

    def new_namespace(self) -> Obj:
        privileged = {"pod-security.kubernetes.io/enforce": "privileged"}
        return new(Ref(NAMESPACE, self.namespace), privileged)

    def check_settings(self, spec: LabSpec) -> None:
        if spec.settings.get("stack") == "older":
            return
        values = self.values(spec)
        older = '; to start from before an upgrade, set "stack": "older"'
        pins = {
            "gpu-operator": spec.pin("gpu-operator"),
            "driver": str(values["driver"]["version"]),
        }
        for name, pin in pins.items():
            if not at_least(pin, minimum := gpu_stack.MINIMUM[name]):
                raise spec.error(
                    f"{name} is pinned at {pin}, below the minimum of {minimum}{older}"
                )
        if dig(values, "cdi", "nriPluginEnabled"):
            raise spec.error(f"cdi.nriPluginEnabled must be false, or fractions fail{older}")

    def lab_values(self, spec: LabSpec) -> Obj:
        return {"driver": {"enabled": not on_hosts(spec), "version": spec.pin("driver")}}

    def values(self, spec: LabSpec) -> Obj:
        values, paths = super().values(spec), separate_paths(spec)
        if paths is None:
            return values
        # After the user's own, since a list in their values would replace this one.
        env = [*dig(values, "toolkit", "env", default=[]), *_toolkit_env(paths)]
        return merge(values, {"toolkit": {"env": env}})

    def probe(self, kube: Kube) -> str | None:
        why = gpu_stack.policy_problem(gpu_stack.find_policy(kube))
        return why or gpu_stack.node_problem(kube.items(NODE), None, exactly=False)

    def verify_settings(self, kube: Kube, spec: LabSpec) -> str | None:
        values, policy = self.values(spec), gpu_stack.find_policy(kube) or {"metadata": {}}
        if (found := gpu_stack.operator_version(policy)) != spec.pin("gpu-operator"):
            return f"its ClusterPolicy is of version {found or 'unknown'}"
        wanted, managed = values["driver"]["version"], values["driver"]["enabled"]
        why = gpu_stack.unapplied(policy, values)
        return why or gpu_stack.node_problem(kube.items(NODE), wanted, exactly=managed)


GPU_OPERATOR = GpuOperator(
    name="gpu-operator",
    namespace="gpu-operator",
    module=None,
    chart=Chart("gpu-operator", "https://helm.ngc.nvidia.com/nvidia", version_prefix="v"),
    programs=(),
    version_keys=(),
    deployments=("gpu-operator",),
    detect_by=Ref(CRD, "clusterpolicies.nvidia.com"),
)
