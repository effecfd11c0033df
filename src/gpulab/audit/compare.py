"""The same scenarios on several versions of a component, each in a lab of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.documents import dig, read_document
from gpulab.kube.client import connect
from gpulab.kube.objects import Ref
from gpulab.labs.temporary import temporary_lab
from gpulab.runner.results import Configured, Event, Listener, Note, Report, Result, Status
from gpulab.scenario.loader import Scenario
from gpulab.spec.lab import Choices, LabSpec, checked_pin
from gpulab.suite import sequential
from gpulab.support.errors import InputError
from gpulab.targets import DISPOSABLE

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


@dataclass(frozen=True)
class Row:
    scenario: str
    #: For each version.
    results: Mapping[str, Result]

    @property
    def compared(self) -> bool:
        """Whether the scenario came to a verdict on every version."""
        verdicts = (Status.PASSED, Status.FAILED)
        return all(result.status in verdicts for result in self.results.values())

    @property
    def differs(self) -> bool:
        """Whether the versions differ in the verdict, or in the step that failed."""
        return len({(result.status, result.steps) for result in self.results.values()}) > 1


@dataclass(frozen=True)
class Comparison:
    component: str
    reports: Mapping[str, Report]

    @property
    def rows(self) -> list[Row]:
        across = zip(*(report.results for report in self.reports.values()), strict=False)
        return [Row(row[0].scenario, dict(zip(self.reports, row, strict=True))) for row in across]

    @property
    def exit_code(self) -> int:
        """An error's code if a lab broke, 2 if a row was skipped, else 1 if any row differs."""
        results = (result for report in self.reports.values() for result in report.results)
        errors = (result.exit_code for result in results if result.status is Status.ERROR)
        skips = (InputError.exit_code for row in self.rows if not row.compared)
        return max((*errors, *skips), default=int(any(row.differs for row in self.rows)))


def compare(
    spec: LabSpec, versions: str, scenarios: Sequence[Scenario], emit: Listener
) -> Comparison:
    """`versions` is COMPONENT=A,B. Each lab is removed once its scenarios have run."""
    component, _, listed = versions.partition("=")
    pins = list(dict.fromkeys(checked_pin(component, pin) for pin in listed.split(",") if pin))
    if len(pins) < 2:
        raise InputError(f"--versions takes COMPONENT=A,B with two that differ, not '{versions}'")
    if spec.target not in DISPOSABLE:
        raise InputError(
            f"each version needs a cluster of its own, which {spec.target} cannot make"
        )
    for scenario in scenarios:
        check_will_run(spec, component, scenario)
    reports, named = {}, [scenario.name for scenario in scenarios]
    for pin in pins:
        emit(Note(f"With {component} {pin}:"))
        choices = spec.choices.then(Choices(pins={component: pin}))
        with temporary_lab(replace(spec, choices=choices), "compare", keep_target=True) as lab:
            checking = partial(_emit_and_check, emit, lab, component)
            reports[pin] = sequential.run(lab, scenarios, checking, named=named)
    return Comparison(component, reports)


def _emit_and_check(emit: Listener, spec: LabSpec, component: str, event: Event) -> None:
    """Raising here makes the scenario an error, before its first step."""
    emit(event)
    if isinstance(event, Configured):
        check_is_running(spec, component, event.versions)
