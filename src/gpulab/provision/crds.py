"""Applying the CRDs that are a component's own, and telling them from anyone else's."""

from collections.abc import Collection, Sequence

from gpulab import progress, timeouts
from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Ref, annotations_of, is_true, name
from gpulab.provision import releases
from gpulab.waiting import wait_for

#: Names the component for which gpulab made a CRD. Release 0.1.0 did not write it.
MADE_FOR = "gpulab.dev/component"


def apply(
    kube: Kube, component: Component, wanted: Sequence[Obj], listed: Collection[Ref]
) -> list[Ref]:
    """Create or upgrade the component's own CRDs, and return them. Others stay, as with Helm."""
    refs = []
    for crd in wanted:
        if (found := kube.get(Ref.of(crd))) and not _is_own(found, component, listed):
            progress.say(f"Leaving the CRD {name(crd)} as it is: another installer manages it")
            continue
        marked = {"annotations": annotations_of(crd) | {MADE_FOR: component.name}}
        refs.append(Ref.of(kube.apply(crd | {"metadata": crd["metadata"] | marked})))

    def unserved() -> str | None:
        waiting = (ref for ref in refs if not is_true(kube.get(ref) or {}, "Established"))
        return next((f"{ref} is not established" for ref in waiting), None)

    wait_for("the chart's CRDs", unserved, timeouts.COMPONENT)
    return refs


def own(kube: Kube, component: Component, listed: Collection[Ref]) -> list[Obj]:
    """The component's CRDs in the cluster, whether gpulab applied them or its release did."""
    candidates = (
        kube.get(Ref.of(crd))
        for crd in kube.items(CRD, metadata_only=True)
        if releases.is_in_release(crd, component) or _is_for(crd, component, listed)
    )
    return [
        crd
        for crd in filter(None, candidates)
        if releases.is_in_release(crd, component) or _is_own(crd, component, listed)
    ]


def _is_own(crd: Obj, component: Component, listed: Collection[Ref]) -> bool:
    return _is_for(crd, component, listed) and _defined_by_gpulab_alone(crd)


def _is_for(crd: Obj, component: Component, listed: Collection[Ref]) -> bool:
    """A release state may list the CRDs of another component, which their API group gives away."""
    if made_for := annotations_of(crd).get(MADE_FOR):
        return made_for == component.name
    groups = {_group(c.detect_by): c.name for c in COMPONENTS.values() if c.detect_by.kind == CRD}
    if known := groups.get(_group(Ref.of(crd))):
        return known == component.name
    return Ref.of(crd) in listed


def _group(crd: Ref) -> str:
    return crd.name.partition(".")[2]


def _defined_by_gpulab_alone(crd: Obj) -> bool:
    """Whoever made a CRD stays a manager of its group, even after another's forced apply.

    Whoever upgrades it becomes a manager of its versions.
    """
    managers = {
        (entry["manager"], entry["operation"])
        for entry in dig(crd, "metadata", "managedFields", default=[])
        if {"f:group", "f:versions"} & dig(entry, "fieldsV1", "f:spec", default={}).keys()
    }
    return managers == {("gpulab", "Apply")}
