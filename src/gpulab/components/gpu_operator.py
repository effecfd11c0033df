"""NVIDIA's GPU Operator: the driver, the container toolkit and the device plugin of real nodes."""

from __future__ import annotations

from gpulab.components.component import Chart, Component
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, NODE, Ref
from gpulab.model import timeouts
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import unknown
from gpulab.model.spec import LabSpec
from gpulab.model.versions import at_least
from gpulab.observe import gpu_stack

_CHOICES = {"driver": ("operator", "host"), "stack": ("current", "older")}
#: The inventory's settings for it, on a target with real nodes.
SETTINGS = dict.fromkeys(_CHOICES, str)


def on_hosts(lab: LabSpec) -> bool:
    """The driver is installed on the hosts, and not by the operator."""
    return lab.settings.get("driver") == "host"


def check_settings(lab: LabSpec) -> None:
    for setting, choices in _CHOICES.items():
        if (given := lab.settings.get(setting, choices[0])) not in choices:
            raise lab.error(unknown(setting, given, choices))
    if lab.settings.get("stack") == "older":
        return
    values = GPU_OPERATOR.values(lab)
    older = '; to start from before an upgrade, set "stack": "older"'
    pins = {"gpu-operator": lab.pin("gpu-operator"), "driver": str(values["driver"]["version"])}
    for name, pin in pins.items():
        if not at_least(pin, minimum := gpu_stack.MINIMUM[name]):
            raise lab.error(f"{name} is pinned at {pin}, below the minimum of {minimum}{older}")
    if dig(values, "cdi", "nriPluginEnabled"):
        raise lab.error(f"cdi.nriPluginEnabled must be false, or fractions fail{older}")


def _values(lab: LabSpec) -> Obj:
    return {"driver": {"enabled": not on_hosts(lab), "version": lab.pin("driver")}}


def _probe(kube: Kube) -> str | None:
    why = gpu_stack.policy_obstacle(kube.get(gpu_stack.POLICY))
    return why or gpu_stack.node_obstacle(kube.items(NODE), None, exactly=False)


def _as_asked(kube: Kube, lab: LabSpec) -> str | None:
    values, policy = GPU_OPERATOR.values(lab), kube.get(gpu_stack.POLICY) or {"metadata": {}}
    if (found := gpu_stack.operator_version(policy)) != lab.pin("gpu-operator"):
        return f"its ClusterPolicy is of version {found or 'unknown'}"
    wanted, managed = values["driver"]["version"], values["driver"]["enabled"]
    why = gpu_stack.unapplied(policy, values)
    return why or gpu_stack.node_obstacle(kube.items(NODE), wanted, exactly=managed)


GPU_OPERATOR = Component(
    name="gpu-operator",
    namespace="gpu-operator",
    module=None,
    offers_gpus=True,
    chart=Chart("gpu-operator", "https://helm.ngc.nvidia.com/nvidia", version_prefix="v"),
    programs=(),
    version_keys=(),
    deployments=("gpu-operator",),
    probe=_probe,
    mark=Ref(CRD, "clusterpolicies.nvidia.com"),
    namespace_labels={"pod-security.kubernetes.io/enforce": "privileged"},
    lab_values=_values,
    as_asked=_as_asked,
    patience=timeouts.DRIVER,
)
