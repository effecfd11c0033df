"""The places where a lab can run."""

from __future__ import annotations

from importlib import import_module

from gpulab.model.errors import InputError, unknown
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
            raise lab.error(unknown("setting", key, known))
        if value is not None and not isinstance(value, kind.settings[key]):
            raise lab.error(f"'{key}' must be a {kind.settings[key].__name__}")
    if (record := read_record(lab.name, replacing=True)) and record.target != lab.target:
        raise InputError(
            f"lab '{lab.name}' runs on {record.target}, not {lab.target}; "
            f"pick another --name, or first run `gpulab down --name {lab.name}`"
        )
    return kind(lab)
