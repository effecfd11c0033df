"""The objects in the manifest of a Helm release."""

import re
from collections.abc import Iterator

import yaml

from gpulab.artifacts.helm import Helm
from gpulab.components.base import Component
from gpulab.errors import InputError
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Kind, Ref, name
from gpulab.provision import releases
from gpulab.spec.lab import LabSpec

_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def refs(kube: Kube, manifest: str, namespace: str) -> Iterator[Ref]:
    """The manifest's objects, except those of a kind that the cluster does not serve."""
    for text in re.split(r"(?m)^---\s*$", manifest):
        if f"\nkind: {CRD.name}\n" in text:
            # Schemas are nearly all of a manifest, and take a second to parse.
            text = re.sub(r"(?m)^spec:\n(?:[ #].*\n|\n)*", "", text)
        if (obj := yaml.load(text, _FAST_LOADER)) and kube.serves(kind := Kind.of(obj)):
            home = obj["metadata"].get("namespace") or namespace
            yield Ref(kind, name(obj), home if kube.resource(kind).namespaced else None)


def own_objects(spec: LabSpec, kube: Kube, component: Component) -> list[Ref]:
    """The objects of the component's release. Raises if one has since become someone else's.

    Helm checks whose an object is only when the object first enters a release.
    """
    if releases.latest_revision(kube, component) is None:
        return []
    manifest = Helm(spec).manifest(component.name, component.namespace)
    released = list(refs(kube, manifest, component.namespace))
    for ref, found in releases.live(kube, released).items():
        if not releases.is_in_release(found, component):
            raise InputError(
                f"someone else has replaced {ref} or taken it over, and Helm would overwrite or "
                f"delete it along with {component.name}. Delete it or, to leave {component.name} "
                f"to them, delete the {releases.state_ref(component)}"
            )
    return released
