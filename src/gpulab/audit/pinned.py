"""Whether a pin decides what runs. If it does not, every version of it would look the same."""

from collections.abc import Mapping

from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.documents import dig, read_document
from gpulab.errors import InputError
from gpulab.kube.client import connect
from gpulab.kube.objects import Ref
from gpulab.scenario.loader import Scenario
from gpulab.spec.lab import LabSpec

#: The pins of the programs that make up each target's cluster.
_CLUSTER = {"local": ("kubernetes", "etcd", "kwok"), "kind": ("kubernetes", "kind")}


def check_will_run(spec: LabSpec, pin: str, scenario: Scenario) -> None:
    """Raise, before any lab starts, if the scenario would run the same whatever the pin."""
    if why := _why_unused(spec, pin, scenario):
        raise InputError(f"cannot compare versions of {pin}: {why}")


def check_is_running(spec: LabSpec, pin: str, versions: Mapping[str, str]) -> None:
    """Raise if the cluster runs another version. `versions` is what a run has announced."""
    wanted = spec.pin(pin)
    if pin in COMPONENTS:
        found = _image_tags(spec, COMPONENTS[pin]) or {"its Deployment": versions[pin]}
    else:
        found = {"the API server": versions[pin]} if pin in versions else {}
    for what, version in found.items():
        if version.removeprefix("v") != wanted.removeprefix("v"):
            raise InputError(
                f"{pin} {wanted} is not what runs: {what} is at {version}; "
                "remove the value or setting that chooses its image"
            )


def _why_unused(spec: LabSpec, pin: str, scenario: Scenario) -> str | None:
    needs = scenario.definition.needs
    installed = [found.name for found in in_order([*needs.components, *needs.values])]
    if pin not in COMPONENTS:
        if pin == "kubernetes" and spec.settings.get("node_image"):
            return "the inventory's node_image decides which version runs; remove that setting"
        # A new `local` lab may start from a saved state, and then never runs Helm.
        runs_helm = pin == "helm" and spec.target == "kind" and installed
        used = pin in _CLUSTER[spec.target] or runs_helm
        return None if used else f"it is not part of a {spec.target} lab's cluster"
    if pin not in installed:
        return f"{scenario.name} does not need it, so it would never run; leave that scenario out"
    if programs := spec.choices.programs.get(pin):
        return (
            f"your own build of {', '.join(programs)} would replace every version; "
            "drop --program, and run `gpulab up` without it if the lab remembers one"
        )
    layers = [("the lab's values", layer) for layer in spec.choices.values.get(pin, ())]
    if own := needs.values.get(pin):
        body = own if isinstance(own, dict) else read_document(scenario.folder / own).body
        layers.append((f"the values of {scenario.name}", body))
    for whose, values in layers:
        for key in COMPONENTS[pin].version_keys:
            if dig(values, *key.split(".")) is not None:
                return f"{whose} set {key}, which overrides the pin; remove that key"
    return None


def _image_tags(spec: LabSpec, component: Component) -> dict[str, str]:
    """The tag of each of the component's images. Some charts have a value for each program's."""
    kube, tags = connect(spec.kubeconfig), {}
    own = {program.image.rpartition("/")[2] for program in component.programs}
    for name in component.deployments:
        deployment = kube.get(Ref(component.deployment_kind, name, component.namespace))
        for container in dig(deployment, "spec", "template", "spec", "containers", default=[]):
            image, _, tag = container["image"].partition("@")[0].rpartition("/")[2].partition(":")
            if image in own:
                tags[f"the image of {name}"] = tag or "no tag"
    return tags
