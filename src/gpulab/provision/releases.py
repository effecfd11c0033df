"""Helm releases: their revisions, their objects, and the state that gpulab keeps for each.

That state is a ConfigMap beside the release. It lets a few small requests answer what would
otherwise take Helm seconds: is anything different?
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

import yaml

from gpulab.artifacts import helm
from gpulab.artifacts.helm import Helm
from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    SECRET,
    Kind,
    Ref,
    annotations_of,
    labels,
    name,
    new,
)
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import InputError, LabError

_VERSION = 1
#: Follows the version of a component that has a program or a chart of the user's own.
CUSTOM = " (custom)"
# A label on each revision that gpulab makes. Helm copies labels to later revisions, whoever makes
# them, so this one holds the number of the revision that it was meant for.
_MARK = "gpulab.dev/revision"

_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    secret: Ref
    created: str
    mark: str | None


@dataclass(frozen=True)
class ReleaseState:
    #: The pin that was installed.
    pin: str
    #: A digest of the chart and values; empty while an install is under way.
    content: str = ""
    revision: int = 0
    objects: list[list[str]] = field(default_factory=list)
    #: The generation of each Deployment and of each custom resource, which a later edit raises.
    generations: dict[str, int] = field(default_factory=dict)


def label(spec: LabSpec, component: Component) -> str:
    """The version to store in the component's release state."""
    pin = spec.pin(component.name)
    return pin + CUSTOM if spec.choices.is_custom(component.name) else pin


def latest_revision(kube: Kube, component: Component) -> Revision | None:
    selector = {"owner": "helm", "name": component.name}
    secrets = kube.items(SECRET, component.namespace, selector, metadata_only=True)
    return max(map(_revision, secrets), key=lambda revision: revision.number, default=None)


def _revision(secret: Obj) -> Revision:
    about, created = labels(secret), secret["metadata"]["creationTimestamp"]
    number, mark = int(about["version"]), about.get(_MARK)
    return Revision(number, about["status"], Ref.of(secret), created, mark)


def mark_after(last: Revision | None) -> dict[str, str]:
    """The labels that mark the next revision as gpulab's."""
    return {_MARK: str(last.number + 1 if last else 1)}


def is_by_gpulab(kube: Kube, component: Component, revision: Revision) -> bool:
    """Whether gpulab made this revision, and not someone's upgrade, rollback or new install."""
    if revision.mark:
        return revision.mark == str(revision.number)
    # Release 0.1.0 marked none, but it wrote its state after each revision that it finished.
    found, state = kube.get(state_ref(component)), read_state(kube, component)
    if not found or not state or state.revision not in (0, revision.number):
        return False
    writes = found["metadata"].get("managedFields", [])
    return any(w["manager"] == "gpulab" and w["time"] >= revision.created for w in writes)


def is_in_release(obj: Obj, component: Component) -> bool:
    """Whether Helm has marked an object as part of a release with the component's name."""
    marks = (
        annotations_of(obj).get(f"meta.helm.sh/release-{key}") for key in ("name", "namespace")
    )
    return tuple(marks) == (component.name, component.namespace)


def live(kube: Kube, refs: Sequence[Ref]) -> dict[Ref, Obj]:
    """The metadata of each of these objects that exists."""
    found = {
        Ref.of(obj): obj
        for kind, namespace in {(ref.kind, ref.namespace) for ref in refs}
        for obj in kube.items(kind, namespace, metadata_only=True)
    }
    return {ref: found[ref] for ref in refs if ref in found}


def state_ref(component: Component) -> Ref:
    return Ref(CONFIG_MAP, f"gpulab-{component.name}", component.namespace)


def read_state(kube: Kube, component: Component) -> ReleaseState | None:
    if (found := kube.get(state_ref(component))) is None:
        return None
    fields = json.loads(found["data"]["receipt"])
    if fields.pop("version") > _VERSION:
        raise LabError(f"{component.name} was installed by a newer gpulab; upgrade this one")
    return ReleaseState(**fields)


def write_state(kube: Kube, component: Component, state: ReleaseState) -> None:
    text = json.dumps({"version": _VERSION, **asdict(state)})
    kube.apply(new(state_ref(component), data={"receipt": text}))


def generation_key(ref: Ref) -> str:
    return ref.name if ref.kind == DEPLOYMENT else str(ref)


def generations(kube: Kube, refs: list[Ref]) -> dict[str, int]:
    """The generations of the objects that hold settings. Controllers edit the others."""
    custom = (ref for ref in refs if "." in ref.kind.group and "k8s.io" not in ref.kind.group)
    held = [*custom, *(ref for ref in refs if ref.kind == DEPLOYMENT)]
    found = ((ref, kube.get(ref)) for ref in held)
    return {generation_key(ref): obj["metadata"]["generation"] for ref, obj in found if obj}


def difference(kube: Kube, component: Component, pin: str, content: str) -> str | None:
    """How the release in the cluster differs from the wanted one, if it does."""
    revision, state = latest_revision(kube, component), read_state(kube, component)
    installed = _installed(revision, state) if revision else None
    if reason := helm.difference(installed, helm.Release(pin, content)):
        return reason
    return _changed_object(kube, state) if state else None


def _installed(revision: Revision, state: ReleaseState | None) -> helm.Release:
    if state is None or state.revision != revision.number:
        return helm.Release(version=None, content=None, status=revision.status)
    return helm.Release(state.pin, state.content, revision.status)


def _changed_object(kube: Kube, state: ReleaseState) -> str | None:
    """Say which object of the release has been deleted or edited, if any has."""
    refs = [Ref.from_row(row) for row in state.objects]
    found = live(kube, refs)
    for ref in refs:
        if ref not in found:
            return f"{ref} is missing"
        generation = found[ref]["metadata"].get("generation")
        if generation != state.generations.get(generation_key(ref), generation):
            return f"{ref} was edited"
    return None


def manifest_refs(kube: Kube, manifest: str, namespace: str) -> Iterator[Ref]:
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
    if latest_revision(kube, component) is None:
        return []
    manifest = Helm(spec).manifest(component.name, component.namespace)
    released = list(manifest_refs(kube, manifest, component.namespace))
    for ref, found in live(kube, released).items():
        if not is_in_release(found, component):
            raise InputError(
                f"someone else has replaced {ref} or taken it over, and Helm would overwrite or "
                f"delete it along with {component.name}. Delete it or, to leave {component.name} "
                f"to them, delete the {state_ref(component)}"
            )
    return released
