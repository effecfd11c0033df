"""What a copy will contain, worked out before any lab is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpulab.artifacts.sources import one_line
from gpulab.capture.copy.objects import complete, contents
from gpulab.capture.model import Capture, CapturedScheduler, NotCopied
from gpulab.components.registry import COMPONENTS, in_order, scheduler
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj
from gpulab.errors import GpulabError, InputError
from gpulab.hardware.fake_node import HOST_LABEL, FakeNode
from gpulab.hardware.pools import PoolShape
from gpulab.hardware.syntax import InvalidField
from gpulab.kube.objects import NODE, Kind, labels, name
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.pins import checked_pin
from gpulab.spec.values import yaml_or_none
from gpulab.targets import target_for
from gpulab.versions import at_least, first_version


@dataclass(frozen=True)
class CopySpec:
    spec: LabSpec
    #: The capture's own part of the spec's choices.
    captured: Choices
    objects: Sequence[Obj]
    #: How the copy will differ from the cluster.
    omissions: Sequence[NotCopied]


def copy_spec_for(capture: Capture, base: LabSpec, *, workloads: bool = True) -> CopySpec:
    """The choices of `base` lie over the capture's, and its components are added."""
    if base.target != "local":
        raise InputError(f"a copy runs on the local target, and this lab's is {base.target}")
    try:
        found = contents(capture, workloads=workloads)
        complete(found.objects, capture)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"the required field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"an object in the capture is incomplete: {problem}") from None
    omissions = [*capture.left_out, *found.omissions]
    chosen = Choices(shape := _shape(capture, omissions))
    bare = replace(base, shape=shape, choices=Choices())
    for captured in capture.schedulers:
        own = scheduler(captured.name)
        if own.name not in base.choices.pins and not base.choices.is_custom(own.name):
            chosen = chosen.then(_version(captured, own, bare, omissions))
        chosen = chosen.then(_configuration(captured, own, bare, omissions))
    used = {Kind.of(obj) for obj in found.objects}
    names = [*base.components, *(each.name for each in capture.schedulers), *serving(used)]
    choices = replace(chosen.then(base.choices), shape=shape)
    spec = replace(bare, components=tuple(c.name for c in in_order(names)), choices=choices)
    theirs, ours = first_version(capture.kubernetes or ""), spec.pin("kubernetes")
    if theirs and theirs.split(".")[:2] != ours.split(".")[:2]:
        omissions.append(NotCopied(f"Kubernetes {theirs}", f"the copy runs {ours}"))
    return CopySpec(spec, chosen, found.objects, omissions)


def serving(kinds: set[Kind]) -> list[str]:
    """The operators of these kinds of workload."""
    return [
        component.name
        for component in COMPONENTS.values()
        if not isinstance(component, Scheduler)
        and any(row.kind in kinds for row in component.workload_kinds)
    ]


def _shape(capture: Capture, omissions: list[NotCopied]) -> PoolShape:
    nodes = []
    for node in capture.all(NODE):
        try:
            if HOST_LABEL not in labels(node):  # a captured lab's, and the copy has its own
                nodes.append(FakeNode.of(node))
        except InvalidField as error:
            omissions.append(NotCopied(f"Node {name(node)}", str(error)))
    if not nodes:
        raise InputError("the capture has no nodes, so nothing can run in a copy of it")
    try:
        return PoolShape("captured", listed=tuple(nodes))
    except InvalidField as error:
        raise InputError(f"the capture's nodes cannot be copied: {error}") from None


def _version(
    captured: CapturedScheduler, own: Scheduler, bare: LabSpec, omissions: list[NotCopied]
) -> Choices:
    """The captured version if it can be had, and else gpulab's own."""
    instead = f"the copy runs {bare.pin(own.name)}"
    if captured.version is None:
        omissions.append(NotCopied(f"the version of {own.name}", f"it is not known; {instead}"))
        return Choices()
    try:
        if (pin := checked_pin(own.name, captured.version)) == bare.pin(own.name):
            return Choices()
        if not at_least(pin, own.oldest_version):
            raise InputError(f"a copy needs {own.oldest_version} or later")
        choices = Choices(pins={own.name: pin})
        target_for(replace(bare, components=(own.name,), choices=choices)).fetch(own)
    except (GpulabError, OSError) as error:
        why = f"{instead}, since {one_line(error)}"
        omissions.append(NotCopied(f"{own.name} {captured.version}", why))
        return Choices()
    return choices


def _configuration(
    captured: CapturedScheduler, own: Scheduler, bare: LabSpec, omissions: list[NotCopied]
) -> Choices:
    if captured.configuration is None:
        why = "the capture lacks it, so the copy has gpulab's own"
        omissions.append(NotCopied(f"the configuration of {own.name}", why))
    if not own.can_capture:
        return Choices()
    values = own.values_for_copy(captured.configuration, captured.flags)
    layers = filter(None, (values, own.values_for_stand_ins(captured.configuration or {})))
    choices = Choices(values={own.name: tuple(layers)})
    # A lab with no values of its own starts faster, from a saved state.
    same = _parsed(own.values(replace(bare, choices=choices))) == _parsed(own.values(bare))
    return Choices() if same else choices


def _parsed(value: Any) -> Any:
    """Helm values, with the YAML files that they hold as mappings."""
    if isinstance(value, dict):
        return {key: _parsed(item) for key, item in value.items()}
    embedded = yaml_or_none(value) if isinstance(value, str) else None
    return embedded if isinstance(embedded, dict) else value
