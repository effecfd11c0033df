"""The operation that installs a component's chart."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.artifacts.helm import Helm
from gpulab.components.base import Component, HelmRelease
from gpulab.kube.client import connect
from gpulab.kube.objects import DEPLOYMENT, NAMESPACE, Ref, name
from gpulab.provision import controllers, crds, releases
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.provision.releases import ReleaseState
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import fingerprint
from gpulab.support.errors import InputError, LabError, last_lines
from gpulab.support.processes import CommandFailed

_BAD_VALUES = re.compile(
    r"template|execution error|parse error|is invalid|don't meet the specifications|"
    r"failed to create typed|error validating"
)


@lab_operation
def release(
    spec: LabSpec, component: Component, chart: Entry, *, shared: bool = False
) -> Iterator[Change]:
    """The component's Helm release is deployed from `chart`, with the lab's values.

    A changed pin or value, an interrupted install, a deleted object and an edited Deployment
    each bring one upgrade. Its own CRDs are upgraded with it, which Helm itself never does.
    On a `shared` cluster, an object that someone else has replaced stops that upgrade.
    """
    kube = connect(spec.kubeconfig)
    pin = releases.label(spec, component)
    content = fingerprint(component.values(spec), chart.recipe)
    if why := releases.difference(kube, component, pin, content):
        description = f"Install {component.name} {pin}: {why}"
        yield Change(description, _install, spec, component, chart.path, content, shared)
    else:
        unchanged(f"{component.name} {pin} is deployed with these values")


def _install(spec: LabSpec, component: Component, chart: Path, content: str, shared: bool) -> None:
    kube, pin = connect(spec.kubeconfig), releases.label(spec, component)
    wanted_crds = crds.read_from_chart(chart, values := component.values(spec))
    if shared:
        releases.own_objects(spec, kube, component)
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
        last = releases.latest_revision(kube, component)
    listed = [Ref.from_row(row) for row in started.objects]
    if earlier and not earlier.content:  # it was killed before it could list its CRDs
        listed += map(Ref.of, wanted_crds)
    refs = crds.apply(kube, component, wanted_crds, listed) + component.before_install(kube)
    mark = releases.mark_after(last)
    deployments = kube.items(DEPLOYMENT, component.namespace, metadata_only=True)
    before = {name(found): found["metadata"]["generation"] for found in deployments}
    try:
        status = Helm(spec).install(component.name, component.namespace, chart, values, mark)
    except CommandFailed as error:
        message = f"Helm could not install {component.name} {pin}:\n{last_lines(error.output)}"
        if spec.choices.values.get(component.name) and _BAD_VALUES.search(error.output):
            raise InputError(f"{message}\n  fix the values given for {component.name}") from None
        raise LabError(message) from None
    objects = list(releases.manifest_refs(kube, status["manifest"], component.namespace))
    hooks = {(hook["kind"], hook["name"]): hook["manifest"] for hook in status.get("hooks") or []}
    refs += objects + component.after_install(kube, values, HelmRelease(objects, hooks))
    generations = releases.generations(kube, refs)
    # Some charts change a ConfigMap and leave running the pods that read it when they started.
    for ref in refs:
        if ref.kind == DEPLOYMENT and before.get(ref.name) == generations[ref.name]:
            controllers.restart(kube, ref)
    rows = [ref.row() for ref in refs]
    state = ReleaseState(pin, content, status["version"], objects=rows, generations=generations)
    releases.write_state(kube, component, state)
