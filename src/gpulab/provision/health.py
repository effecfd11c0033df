"""Facts about whether a component works."""

from gpulab.components.base import Component
from gpulab.documents import dig
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import POD, Ref, name
from gpulab.observe.controllers import rollout_problem
from gpulab.provision import releases


def not_ready_reason(kube: Kube, component: Component) -> str | None:
    """Why the component does not work, if it does not: its Deployments, then its own probe."""
    # An operator may start a rollout just before the probe finds that it has nothing left to do.
    return _rollout(kube, component) or probe(kube, component) or _rollout(kube, component)


def _rollout(kube: Kube, component: Component) -> str | None:
    kind = component.deployment_kind
    deployments = {name(found): found for found in kube.items(kind, component.namespace)}
    pods = kube.items(POD, component.namespace)
    for wanted in component.deployments:
        if wanted not in deployments:
            return f"there is no {kind.name} {wanted}"
        if why := rollout_problem(deployments[wanted], pods):
            return why
    return None


def version(kube: Kube, component: Component) -> str:
    """The tag of the component's image, whoever installed it. A custom build is marked."""
    deployment = kube.get(
        Ref(component.deployment_kind, component.deployments[0], component.namespace)
    )
    containers = dig(deployment, "spec", "template", "spec", "containers", default=[{"image": ""}])
    image: str = containers[0]["image"].partition("@")[0].rpartition("/")[2]
    tag, state = image.partition(":")[2] or "unknown", releases.read_state(kube, component)
    return tag + releases.CUSTOM if state and state.pin.endswith(releases.CUSTOM) else tag


def probe(kube: Kube, component: Component) -> str | None:
    try:
        return component.probe(kube)
    except ApiError as error:
        return str(error)
