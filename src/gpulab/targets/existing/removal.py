"""Taking a component that this lab installed out of someone else's cluster."""

from __future__ import annotations

from collections.abc import Iterator

from gpulab.components.component import Component
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, NAMESPACE, Kind, Ref, annotations_of
from gpulab.model import timeouts
from gpulab.model.errors import InputError
from gpulab.model.spec import LabSpec
from gpulab.model.waiting import wait_for
from gpulab.provision import releases


def uninstall(lab: LabSpec, component: Component, with_namespace: bool) -> None:
    from gpulab.tools.helm import Helm

    kube = connect(lab.kubeconfig)
    receipt = releases.read_receipt(kube, component)
    made = [Ref.from_row(row) for row in receipt.objects] if receipt else []
    # Helm's own marks too: the receipt of an install that was cut short lists nothing.
    marks = {"meta.helm.sh/release-name": component.name}
    marks["meta.helm.sh/release-namespace"] = component.namespace
    crds = [
        Ref.of(crd)
        for crd in kube.items(CRD, metadata_only=True)
        if Ref.of(crd) in made or marks.items() <= annotations_of(crd).items()
    ]
    if theirs := next(_others_objects(kube, crds, [*made, *component.makes]), None):
        raise InputError(
            f"removing {component.name} would delete {theirs}, which gpulab did not make. Delete "
            f"such objects first or, to leave {component.name} in place, delete {lab.folder}"
        )
    if releases.latest_revision(kube, component):
        _delete_aggregated_roles(kube, made)
        Helm(lab).uninstall(component.name, component.namespace)
    rest = [*crds, *component.supplied, releases.receipt_ref(component)]
    rest += [Ref(NAMESPACE, component.namespace)] * with_namespace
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
        version = next(each["name"] for each in spec["versions"] if each["storage"])
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["kind"])
        for obj in kube.items(kind, metadata_only=True):
            if Ref.of(obj) not in ours:
                yield Ref.of(obj)
