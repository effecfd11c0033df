"""Finds the parts of an object that ask for a fraction."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpulab.fractions.migrate import plans
from gpulab.fractions.migrate.kinds import Object, Place, Template, templates
from gpulab.fractions.migrate.rules import CONTAINER_NAME, FRACTION, MEMORY, NEW_KEY
from gpulab.fractions.migrate.variables import VARIABLE

NATIVE_KINDS = (
    "TrainingWorkload",
    "InteractiveWorkload",
    "InferenceWorkload",
    "DistributedWorkload",
    "DistributedInferenceWorkload",
)
_NATIVE_PARTS = ("spec", "masterSpec", "leaderSpec", "workerSpec")
_NATIVE_FIELDS = ("gpu", "gpuMemory", "gpuLimit", "gpuMemoryLimit", "gpuDevices")
_WHOLE = re.compile(r"[0-9]+(?:\.0*)?")
_ZERO = re.compile(r"0+(?:\.0*)?[A-Za-z]*")
_QUALIFIERS = ("gpu-fraction-num-devices", CONTAINER_NAME)
_WITHOUT_PODS = ("Namespace", "Node", "Service")


@dataclass(frozen=True)
class FractionRequest:
    #: The pod template, the part of a native workload, or else the annotations.
    part: Place
    #: The offset of the first key that asks.
    at: int
    asks: Mapping[str, str]
    template: Template | None = None


def requests(owner: Object) -> list[FractionRequest]:
    if owner.kind in NATIVE_KINDS:
        parts = filter(None, map(owner.place.get, _NATIVE_PARTS))
        return [request for part in parts if (request := _native(part))]
    known = list(templates(owner))
    if found := [request for template in known if (request := _in_template(template))]:
        return found
    if owner.kind in _WITHOUT_PODS and not known:
        return []
    found = [
        FractionRequest(place, *asked)
        for place in _annotation_maps(owner.place)
        if (asked := _asked(place))
    ]
    # An object's own annotations count only if it makes pods, and has no request deeper down.
    own = (*owner.place.keys, "metadata", "annotations")
    deeper = [request for request in found if request.part.keys != own]
    return deeper or (found if owner.place.get("spec") or known else [])


def _in_template(template: Template) -> FractionRequest | None:
    asked = _asked(template.annotations) if template.annotations else None
    settings = plans.settings(template)
    if not asked and not settings:
        return None
    at, asks = asked or (settings[0].name.start, {})
    if settings:
        asks[VARIABLE] = settings[0].item.text("value") or ""
    return FractionRequest(template.place, at, asks, template)


def _asked(annotations: Place, value_path: str = "") -> tuple[int, dict[str, str]] | None:
    """Where the request is, and the annotations that belong to it. An empty one asks nothing."""
    found = {
        key: (place.start, value)
        for place in annotations.find("*")
        if (key := str(place.keys[-1])) in (FRACTION, MEMORY, *_QUALIFIERS)
        or NEW_KEY.fullmatch(key)
        if (value := place.text(value_path))
    }
    starts = [start for key, (start, _) in found.items() if key not in _QUALIFIERS]
    return (min(starts), {key: value for key, (_, value) in found.items()}) if starts else None


def _native(part: Place) -> FractionRequest | None:
    values = {key: value for key in _NATIVE_FIELDS if (value := part.text(f"{key}.value"))}
    for key, no_fraction in (("gpu", _WHOLE), ("gpuMemory", _ZERO)):
        if key in values and not no_fraction.fullmatch(values[key]):
            return FractionRequest(part, part.find(key)[0].start, values)
    for annotations in part.find("annotations.items"):
        if asked := _asked(annotations, "value"):
            return FractionRequest(part, *asked)
    return None


def _annotation_maps(place: Place) -> Iterator[Place]:
    """The mappings called `annotations`, `podAnnotations` and the like, at any depth."""
    for child in place.find("*"):
        if str(child.keys[-1]).lower().endswith("annotations"):
            yield child
        elif child.node.entries:
            yield from _annotation_maps(child)
