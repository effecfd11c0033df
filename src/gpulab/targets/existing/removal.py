"""Taking a component that this lab installed out of someone else's cluster."""

from collections.abc import Iterator

from gpulab import timeouts
from gpulab.components.base import Component
from gpulab.errors import InputError
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, NAMESPACE, Kind, Ref, annotations_of
from gpulab.provision import releases
from gpulab.spec.lab import LabSpec
from gpulab.waiting import wait_for


def uninstall(spec: LabSpec, component: Component, *, with_namespace: bool) -> None:
    from gpulab.artifacts.helm import Helm

    kube = connect(spec.kubeconfig)
    state = releases.read_state(kube, component)
    made = [Ref.from_row(row) for row in state.objects] if state else []
    # Helm's own marks too: the state of an install that was cut short lists nothing.
    marks = {"meta.helm.sh/release-name": component.name}
    marks["meta.helm.sh/release-namespace"] = component.namespace
    crds = [
        Ref.of(crd)
        for crd in kube.items(CRD, metadata_only=True)
        if Ref.of(crd) in made or marks.items() <= annotations_of(crd).items()
    ]
    if theirs := next(_others_objects(kube, crds, [*made, *component.self_created()]), None):
        raise InputError(
            f"removing {component.name} would delete {theirs}, which gpulab did not make. Delete "
            f"such objects first or, to leave {component.name} in place, delete {spec.folder}"
        )
    if releases.latest_revision(kube, component):
        _delete_aggregated_roles(kube, made)
        Helm(spec).uninstall(component.name, component.namespace)
    rest = [*crds, *component.self_created(), releases.state_ref(component)]
    if with_namespace:
        rest.append(Ref(NAMESPACE, component.namespace))
    for ref in rest:
        kube.delete(ref)

    def lingering() -> str | None:
        return next((f"{ref} is still there" for ref in rest if kube.get(ref)), None)

    wait_for(f"{component.name} to go", lingering, timeouts.DELETE)


def _delete_aggregated_roles(kube: Kube, made: list[Ref]) -> None:
    """Before the roles that they gather. Deleted along with those, one can be written back by the
    controller that aggregates them, without Helm's marks, and then block the next install."""
    for ref in made:
        if ref.kind.name == "ClusterRole" and "aggregationRule" in (kube.get(ref) or {}):
            kube.delete(ref)


def _others_objects(kube: Kube, crds: list[Ref], ours: list[Ref]) -> Iterator[Ref]:
    """Deleting a CRD deletes every object of its kind, whoever made it."""
    for spec in (crd["spec"] for ref in crds if (crd := kube.get(ref))):
        version = next(row["name"] for row in spec["versions"] if row["storage"])
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["kind"])
        for obj in kube.items(kind, metadata_only=True):
            if Ref.of(obj) not in ours:
                yield Ref.of(obj)
