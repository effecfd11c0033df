"""The places where a lab can run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module

from gpulab.components import in_order
from gpulab.model import progress
from gpulab.model.errors import InputError, Unavailable, unknown
from gpulab.model.record import read_record
from gpulab.model.spec import LabSpec
from gpulab.targets.target import Target

# By name, so that a command imports only the target that it uses.
_TARGETS = {
    "local": "LocalTarget",
    "kind": "KindTarget",
    "gpu_nodes": "GpuNodesTarget",
    "existing": "ExistingTarget",
}


def target_for(lab: LabSpec) -> Target:
    """The lab's target, once the inventory's settings for it have been checked."""
    if lab.target not in _TARGETS:
        raise lab.error(unknown("target", str(lab.target), _TARGETS))
    module = import_module(f"{__name__}.{lab.target}.target")
    kind: type[Target] = getattr(module, _TARGETS[lab.target])
    for key, value in lab.settings.items():
        if key not in kind.settings:
            known = [*kind.settings, "lab", "components", "shape", "pins", "values"]
            known += ["source", "registry"]
            raise lab.error(unknown("setting", key, known))
        if value is not None and not isinstance(value, kind.settings[key]):
            raise lab.error(f"'{key}' must be a {kind.settings[key].__name__}")
    if lab.choices.programs and lab.target != "local":
        raise InputError(f"--program works on local only: on {lab.target}, controllers run as pods")
    if (record := read_record(lab.name, replacing=True)) and record.target != lab.target:
        raise InputError(
            f"lab '{lab.name}' runs on {record.target}, not {lab.target}; "
            f"pick another --name, or first run `gpulab down --name {lab.name}`"
        )
    return kind(lab)


def require(target: Target, components: Iterable[str]) -> None:
    """Raise `Unavailable` unless each of these can be had."""
    for component in in_order(components):
        if component.is_optional and (why := target.unavailable(component)):
            raise Unavailable(f"{component.name} cannot be had here: {why}")


def with_available(lab: LabSpec) -> LabSpec:
    """The lab without the components that cannot be had. It says which those are."""
    target, kept = target_for(lab), []
    for name in lab.components:
        try:
            require(target, [name])
            kept.append(name)
        except Unavailable as error:
            progress.say_once(f"Going on without {name}, since {error}")
    return replace(lab, components=tuple(kept))
