"""The places where a lab can run."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from typing import Any

from gpulab.components.registry import in_order
from gpulab.spec.lab import COMMON_KEYS, LabSpec
from gpulab.spec.state import read_lab_state
from gpulab.support import progress
from gpulab.support.errors import InputError, Unavailable, unknown
from gpulab.support.validation import check_own
from gpulab.targets.target import SHARED_SETTINGS, Target

# By name, so that a command imports only the target that it uses.
_TARGETS = {
    "local": "LocalTarget",
    "kind": "KindTarget",
    "gpu_nodes": "GpuNodesTarget",
    "existing": "ExistingTarget",
}
#: The file in a lab's folder that shows its target, whatever has become of `lab.json`.
_RECORDS = {
    "hosts.json": "gpu_nodes",
    "cluster.json": "existing",
    "kind.json": "kind",
    "control-plane.json": "local",
}
#: The targets that can make a new cluster on demand.
DISPOSABLE = ("local", "kind")


def target_for(spec: LabSpec) -> Target:
    """The lab's target, once the inventory's settings for it have been checked."""
    if spec.target not in _TARGETS:
        raise spec.error(unknown("target", str(spec.target), _TARGETS))
    kind = _class_of(spec.target)
    _check_settings(spec)
    if spec.choices.programs and spec.target != "local":
        raise InputError(
            f"--program works on local only: on {spec.target}, controllers run as pods"
        )
    _check_same_target(spec)
    return kind(spec)


def _class_of(target: str) -> type[Target]:
    kind: type[Target] = getattr(import_module(f"{__name__}.{target}.target"), _TARGETS[target])
    return kind


def settings_of(target: str) -> dict[str, Any]:
    """The keys of `@local` that a lab on this target reads, and the type of each."""
    return {**dict.fromkeys(COMMON_KEYS, object), **SHARED_SETTINGS, **_class_of(target).settings}


def _check_settings(spec: LabSpec) -> None:
    types = settings_of(spec.target)
    given = {key: value for key, value in spec.settings.items() if value is not None}
    check_own(given, types, lambda message, _: spec.error(message), what="setting")
    for key in given.keys() - types.keys():
        if owners := [target for target in _TARGETS if key in settings_of(target)]:
            raise spec.error(f"'{key}' is a setting of {', '.join(owners)}, not of {spec.target}")


def _check_same_target(spec: LabSpec) -> None:
    """Refuse to change a lab's target: another would overwrite or delete its records."""
    state = read_lab_state(spec.name, replacing=True)
    records = [(file, on) for name, on in _RECORDS.items() for file in spec.folder.glob(name)]
    if not state:  # every other target has written its own record by the time of a run
        records += [(file, "existing") for file in spec.folder.glob("runs/*.json")]
    file, target = records[0] if records else (None, state.target if state else spec.target)
    if target == spec.target:
        return
    if state and state.target == target:
        raise InputError(
            f"lab '{spec.name}' runs on {target}, not {spec.target}; "
            f"pick another --name, or first run `gpulab down --name {spec.name}`"
        )
    raise InputError(
        f"lab '{spec.name}' runs on {target}, according to {file}, but its lab.json is missing "
        f"or wrong. Pass its inventory: `gpulab up --name {spec.name} -i INVENTORY` records the "
        "lab again, and `gpulab down` with those options removes it"
    )


def require(target: Target, components: Iterable[str]) -> None:
    """Raise `Unavailable` unless each of these components can be fetched or built."""
    for component in in_order(components):
        if component.is_optional and (why := target.unavailable(component)):
            raise Unavailable(f"{component.name} is not available here: {why}")


def with_available(spec: LabSpec) -> LabSpec:
    """The lab without the components that are not available. It prints which those are."""
    target, kept = target_for(spec), []
    for name in spec.components:
        try:
            require(target, [name])
            kept.append(name)
        except Unavailable as error:
            progress.say_once(f"Going on without {name}, since {error}")
    return replace(spec, components=tuple(kept))
