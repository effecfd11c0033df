"""The operation that installs a component's chart."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from gpulab import timeouts
from gpulab.artifacts.cache import Entry
from gpulab.components.base import Component, HelmRelease
from gpulab.documents import Obj, dig
from gpulab.errors import InputError, LabError, last_lines
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, DEPLOYMENT, NAMESPACE, Kind, Ref, is_true, name
from gpulab.processes import CommandFailed
from gpulab.provision import controllers, releases
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.provision.releases import ReleaseState
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import fingerprint, merge
from gpulab.waiting import wait_for

_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BAD_VALUES = re.compile(
    r"template|execution error|parse error|is invalid|don't meet the specifications|"
    r"failed to create typed|error validating"
)


@lab_operation
def release(spec: LabSpec, component: Component, chart: Entry) -> Iterator[Change]:
    """The component's Helm release is deployed from `chart`, with the lab's values.

    A changed pin or value, an interrupted install, a deleted object and an edited Deployment
    each bring one upgrade. The chart's CRDs are upgraded with it, which Helm itself never does.
    """
    kube = connect(spec.kubeconfig)
    pin, values = releases.label(spec, component), component.values(spec)
    content = fingerprint(values, chart.recipe)
    if why := releases.difference(kube, component, pin, content):
        description = f"Install {component.name} {pin}: {why}"
        yield Change(description, _install, spec, component, chart.path, values, content)
    else:
        unchanged(f"{component.name} {pin} is deployed with these values")


def _install(spec: LabSpec, component: Component, chart: Path, values: Obj, content: str) -> None:
    from gpulab.artifacts.helm import Helm  # slow to import, and most runs install nothing

    kube, pin = connect(spec.kubeconfig), releases.label(spec, component)
    if kube.get(Ref(NAMESPACE, component.namespace)) is None:
        kube.create(component.new_namespace())
    earlier = releases.read_state(kube, component)
    started = ReleaseState(pin, objects=earlier.objects if earlier else [])
    releases.write_state(kube, component, started)
    # Helm refuses to touch a release that a killed Helm left midway. The lab's lock rules out a
    # live one, so forget that revision: its objects are adopted by the next.
    last = releases.latest_revision(kube, component)
    if last and last.status.startswith(("pending", "uninstalling")):
        kube.delete(last.secret)
    refs = _apply_crds(kube, chart, values) + component.before_install(kube)
    deployments = kube.items(DEPLOYMENT, component.namespace, metadata_only=True)
    before = {name(found): found["metadata"]["generation"] for found in deployments}
    try:
        status = Helm(spec).install(component.name, component.namespace, chart, values)
    except CommandFailed as error:
        message = f"Helm could not install {component.name} {pin}:\n{last_lines(error.output)}"
        if spec.choices.values.get(component.name) and _BAD_VALUES.search(error.output):
            raise InputError(f"{message}\n  fix the values given for {component.name}") from None
        raise LabError(message) from None
    objects = list(_refs(kube, status["manifest"], component.namespace))
    hooks = {hook["name"]: hook["manifest"] for hook in status.get("hooks") or []}
    refs += objects + component.after_install(kube, values, HelmRelease(objects, hooks))
    generations = releases.generations(kube, refs)
    # Some charts change a ConfigMap and leave running the pods that read it when they started.
    for ref in refs:
        if ref.kind == DEPLOYMENT and before.get(ref.name) == generations[ref.name]:
            controllers.restart(kube, ref)
    rows = [ref.row() for ref in refs]
    state = ReleaseState(pin, content, status["version"], objects=rows, generations=generations)
    releases.write_state(kube, component, state)


def crd_files(chart: Path, values: Obj) -> Iterator[Path]:
    """The CRDs of a chart and of its enabled subcharts. Published charts bundle disabled ones."""
    yield from sorted(chart.glob("crds/*.y*ml"))
    if not (subcharts := sorted(file.parent for file in chart.glob("charts/*/Chart.yaml"))):
        return
    if (defaults := chart / "values.yaml").exists():
        values = merge(yaml.safe_load(defaults.read_bytes()) or {}, values)
    declared = yaml.safe_load((chart / "Chart.yaml").read_bytes()).get("dependencies") or []
    for subchart in subcharts:
        about: Obj = next((row for row in declared if row["name"] == subchart.name), {})
        paths = about.get("condition", "").split(",")
        switches = (dig(values, *path.strip().split(".")) for path in paths)
        if next((switch for switch in switches if isinstance(switch, bool)), True):
            yield from crd_files(subchart, values.get(about.get("alias", subchart.name)) or {})


def _apply_crds(kube: Kube, chart: Path, values: Obj) -> list[Ref]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    refs = [
        Ref.of(kube.apply(crd))
        for file in crd_files(chart, values)
        for crd in yaml.load_all(file.read_bytes(), loader)
        if crd
    ]

    def unserved() -> str | None:
        waiting = (ref for ref in refs if not is_true(kube.get(ref) or {}, "Established"))
        return next((f"{ref} is not established" for ref in waiting), None)

    wait_for("the chart's CRDs", unserved, timeouts.COMPONENT)
    return refs


def _refs(kube: Kube, manifest: str, namespace: str) -> Iterator[Ref]:
    for text in re.split(r"(?m)^---\s*$", manifest):
        if f"\nkind: {CRD.name}\n" in text:
            # Schemas are nearly all of a manifest, and take a second to parse.
            text = re.sub(r"(?m)^spec:\n(?:[ #].*\n|\n)*", "", text)
        if obj := yaml.load(text, _FAST_LOADER):
            kind = Kind.of(obj)
            home = obj["metadata"].get("namespace") or namespace
            yield Ref(kind, name(obj), home if kube.resource(kind).namespaced else None)
