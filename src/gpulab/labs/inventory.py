"""From an inventory's host data, and a user's choices, to the description of a lab."""

import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from gpulab.components.registry import component, in_order
from gpulab.documents import read_document
from gpulab.hardware.shape import load_shape
from gpulab.spec.lab import (
    COMMON_KEYS,
    Choices,
    LabSpec,
    Source,
    checked_pin,
    default_pins,
    lab_folder,
)
from gpulab.spec.sources import from_environment, parse_registry, parse_source
from gpulab.support.errors import InputError, in_user_file, unknown
from gpulab.support.paths import DATA, named_file, user_path
from gpulab.support.validation import Rule, check

BUILT_IN = DATA / "inventories"
_VALUES_FILES = Rule(
    lambda files: (
        isinstance(files, dict) and all(isinstance(f, str | Path) for f in files.values())
    ),
    "'values' maps each component to the path of a values file",
)
_TYPES = {"components": list[str], "pins": dict, "values": _VALUES_FILES, "shape": str}
_GPU_STACK_PINS = ("gpu-operator", "driver")

T = TypeVar("T")


@dataclass(frozen=True)
class Inventory:
    path: Path
    #: The data of the `@local` host, on which all work with the cluster is done.
    data: Mapping[str, Any]
    #: The data of each other host.
    hosts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The names of the hosts in each group.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.stem if self.path.parent == BUILT_IN else str(self.path)

    @property
    def lab_name(self) -> str:
        return str(self.data.get("lab") or str(self.data.get("target")).replace("_", "-"))


def load_inventory(name_or_path: str) -> Inventory:
    """Read a pyinfra inventory. pyinfra's own loader would monkey-patch this whole process."""
    path = named_file("inventory", name_or_path, BUILT_IN, ".py", Path())
    try:
        groups = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise in_user_file(error, path) from None
    found: dict[str, dict[str, Any]] = {}
    members: dict[str, list[str]] = {}
    for name, group in groups.items():
        hosts, shared = group if isinstance(group, tuple) and len(group) == 2 else (group, {})
        if name.startswith("_") or not isinstance(hosts, list):
            continue
        for host in hosts:
            address, data = host if isinstance(host, tuple) and len(host) == 2 else (host, {})
            if isinstance(address, str) and isinstance(data, dict) and isinstance(shared, dict):
                found[address] = {**shared, **found.get(address, {}), **data}
                members.setdefault(name, []).append(address)
    if "target" not in (data := found.pop("@local", {})):
        fix = 'lab = [("@local", {"target": "local"})]'
        raise InputError(f"no host names a target; add: {fix}", path)
    return Inventory(path, data, found, members)


def choices(
    shape: str | None, pins: Mapping[str, str], values: list[tuple[str, str]], base: Path
) -> Choices:
    """Read and check a shape, pins and values files, whose paths are relative to `base`."""
    chosen = Choices(
        load_shape(shape, base) if shape else None,
        {name: checked_pin(name, str(version)) for name, version in pins.items()},
    )
    for name, file in values:
        override = read_document(user_path(file, base)).body
        chosen = chosen.then(Choices(values={component(name).name: (override,)}))
    return chosen


def custom(programs: list[tuple[str, str]], charts: list[tuple[str, str]]) -> Choices:
    """Check the user's own programs, each named COMPONENT/NAME, and their own charts."""
    chosen = Choices()
    for key, file in programs:
        name, slash, program = key.partition("/")
        known = [found.name for found in component(name).programs]
        if not slash:
            names = ", ".join(f"{name}/{choice}" for choice in known)
            raise InputError(f"--program takes COMPONENT/NAME=PATH; {name} has: {names or 'none'}")
        if program not in known:
            raise InputError(unknown(f"program of {name}", program, known))
        if not (path := _absolute(file)).is_file() or not os.access(path, os.X_OK):
            raise InputError("--program needs an executable file", path)
        chosen = chosen.then(Choices(programs={name: {program: str(path)}}))
    for name, file in charts:
        component(name)
        if not _is_chart(path := _absolute(file)):
            raise InputError("--chart needs a folder with a Chart.yaml, or a chart's .tgz", path)
        chosen = chosen.then(Choices(charts={name: str(path)}))
    return chosen


def _is_chart(path: Path) -> bool:
    import tarfile

    try:
        return tarfile.is_tarfile(path) if path.is_file() else (path / "Chart.yaml").is_file()
    except EOFError:  # a download that was cut short
        return False


def _absolute(file: str) -> Path:
    """An absolute path with links unresolved, so that a link to the newest build stays current."""
    return user_path(file).absolute()


def describe(
    inventory: Inventory, name: str | None = None, chosen: Choices | None = None
) -> LabSpec:
    """The lab that an inventory describes, with the user's choices on top."""
    data = inventory.data
    try:
        typed = {key: data[key] for key in _TYPES if key in data}
        check(typed, _TYPES, lambda message, _: InputError(message))
        components = tuple(found.name for found in in_order(data.get("components", [])))
        files = list(data.get("values", {}).items())
        pins = data.get("pins", {})
        if data.get("stack") == "older":
            pins = {name: default_pins()[f"older-{name}"] for name in _GPU_STACK_PINS} | pins
        own = choices(data.get("shape"), pins, files, inventory.path.parent)
    except InputError as error:
        raise error if error.path else InputError(str(error), inventory.path) from None
    name = name or inventory.lab_name
    lab_folder(name)
    settings = {
        key: value
        for key, value in data.items()
        if key not in COMMON_KEYS and value is not None and not str(key).startswith(("ssh_", "_"))
    }
    if data["target"] == "gpu_nodes":
        settings["hosts"] = _nodes(inventory)
    merged = own.then(chosen or Choices())
    return LabSpec(
        name=name,
        inventory=inventory.name,
        target=data["target"],
        components=components,
        shape=merged.shape or load_shape("default"),
        choices=merged,
        settings=settings,
        source=_read_setting(inventory, "source", parse_source) or Source.AUTO,
        registry=_read_setting(inventory, "registry", parse_registry),
    )


def _nodes(inventory: Inventory) -> dict[str, Mapping[str, Any]]:
    """The hosts to make nodes of: those of `node_group`, or else all."""
    if (group := inventory.data.get("node_group")) is None:
        return dict(inventory.hosts)
    if str(group) not in inventory.groups:
        raise InputError(unknown("node_group", group, inventory.groups), inventory.path)
    return {name: data for name, data in inventory.hosts.items() if name in inventory.groups[group]}


def _read_setting(inventory: Inventory, key: str, parse: Callable[[str], T]) -> T | None:
    """Read a setting from its environment variable, or else from the inventory."""
    given = inventory.data.get(key)
    try:
        return from_environment(key, parse) or (
            None if given is None else parse(str(given).strip())
        )
    except ValueError as error:
        raise InputError(str(error), inventory.path) from None
