"""Finds the parts of an object that ask for a fraction."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpulab.fractions.migrate import plans
from gpulab.fractions.migrate.kinds import ManifestObject, PodTemplate, YamlPath, templates
from gpulab.fractions.migrate.rules import CONTAINER_NAME, FRACTION, MEMORY, NEW_KEY
from gpulab.fractions.migrate.tree import VARIABLE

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
    part: YamlPath
    #: The offset of the first key that asks.
    at: int
    asks: Mapping[str, str]
    template: PodTemplate | None = None


def requests(owner: ManifestObject) -> list[FractionRequest]:
    if owner.kind in NATIVE_KINDS:
        parts = filter(None, map(owner.path.get, _NATIVE_PARTS))
        return [request for part in parts if (request := _native_request(part))]
    known = list(templates(owner))
    if found := [request for template in known if (request := _template_request(template))]:
        return found
    if owner.kind in _WITHOUT_PODS and not known:
        return []
    found = [
        FractionRequest(path, *asked)
        for path in _annotation_maps(owner.path)
        if (asked := _request_annotations(path))
    ]
    # An object's own annotations count only if it makes pods, and has no request deeper down.
    own = (*owner.path.keys, "metadata", "annotations")
    deeper = [request for request in found if request.part.keys != own]
    return deeper or (found if owner.path.get("spec") or known else [])


def _template_request(template: PodTemplate) -> FractionRequest | None:
    asked = _request_annotations(template.annotations) if template.annotations else None
    env_entries = plans.env_entries(template)
    if not asked and not env_entries:
        return None
    at, asks = asked or (env_entries[0].name.start, {})
    if env_entries:
        asks[VARIABLE] = env_entries[0].item.text("value") or ""
    return FractionRequest(template.path, at, asks, template)


def _request_annotations(
    annotations: YamlPath, value_path: str = ""
) -> tuple[int, dict[str, str]] | None:
    """The request's offset and annotations. Annotations with no value are ignored."""
    found: dict[str, tuple[int, str]] = {}
    for path in annotations.find("*"):
        key = str(path.keys[-1])
        is_relevant = key in (FRACTION, MEMORY, *_QUALIFIERS) or NEW_KEY.fullmatch(key)
        if is_relevant and (value := path.text(value_path)):
            found[key] = path.start, value
    starts = [start for key, (start, _) in found.items() if key not in _QUALIFIERS]
    return (min(starts), {key: value for key, (_, value) in found.items()}) if starts else None


def _native_request(part: YamlPath) -> FractionRequest | None:
    values = {key: value for key in _NATIVE_FIELDS if (value := part.text(f"{key}.value"))}
    for key, no_fraction in (("gpu", _WHOLE), ("gpuMemory", _ZERO)):
        if key in values and not no_fraction.fullmatch(values[key]):
            return FractionRequest(part, part.find(key)[0].start, values)
    for annotations in part.find("annotations.items"):
        if asked := _request_annotations(annotations, "value"):
            return FractionRequest(part, *asked)
    return None


def _annotation_maps(path: YamlPath) -> Iterator[YamlPath]:
    """The mappings called `annotations`, `podAnnotations` and the like, at any depth."""
    for child in path.find("*"):
        if str(child.keys[-1]).lower().endswith("annotations"):
            yield child
        elif child.node.entries:
            yield from _annotation_maps(child)
