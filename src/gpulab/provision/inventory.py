"""From an inventory's host data, and a user's choices, to the description of a lab."""

from __future__ import annotations

import runpy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpulab.components import component, in_order
from gpulab.model.documents import read_document
from gpulab.model.errors import InputError, in_user_file
from gpulab.model.paths import DATA, named_file
from gpulab.model.pins import checked_pin, default_pins
from gpulab.model.shape import load_shape
from gpulab.model.spec import Choices, LabSpec, lab_folder

BUILT_IN = DATA / "inventories"
_COMMON_KEYS = ("target", "lab", "components", "shape", "pins", "values")
_STACK = ("gpu-operator", "driver")


@dataclass(frozen=True)
class Inventory:
    path: Path
    #: The data of its `@local` host, on which all work with the cluster is done.
    data: Mapping[str, Any]
    #: The data of each other host.
    hosts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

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
    except Exception as error:
        raise in_user_file(error, path) from None
    found: dict[str, dict[str, Any]] = {}
    for name, group in groups.items():
        hosts, shared = group if isinstance(group, tuple) and len(group) == 2 else (group, {})
        if name.startswith("_") or not isinstance(hosts, list):
            continue
        for host in hosts:
            address, data = host if isinstance(host, tuple) and len(host) == 2 else (host, {})
            if isinstance(address, str) and isinstance(data, dict) and isinstance(shared, dict):
                found[address] = {**shared, **found.get(address, {}), **data}
    if "target" not in (data := found.pop("@local", {})):
        mend = 'lab = [("@local", {"target": "local"})]'
        raise InputError(f"no host names a target; add: {mend}", path)
    return Inventory(path, data, found)


def choices(
    shape: str | None, pins: Mapping[str, str], values: list[tuple[str, str]], base: Path
) -> Choices:
    """Read and check a shape, pins and values files, whose paths are relative to `base`."""
    chosen = Choices(
        load_shape(shape, base) if shape else None,
        {name: checked_pin(name, str(version)) for name, version in pins.items()},
    )
    for name, file in values:
        override = read_document(base / Path(file).expanduser()).body
        chosen = chosen.then(Choices(values={component(name).name: (override,)}))
    return chosen


def describe(
    inventory: Inventory, name: str | None = None, chosen: Choices | None = None
) -> LabSpec:
    """The lab that an inventory describes, with the user's choices on top."""
    data = inventory.data
    try:
        for key, kind in (("components", list), ("pins", dict), ("values", dict), ("shape", str)):
            if not isinstance(data.get(key, kind()), kind):
                raise InputError(f"'{key}' must be a {kind.__name__}")
        components = tuple(each.name for each in in_order(data.get("components", [])))
        files = list(data.get("values", {}).items())
        if not all(isinstance(file, str | Path) for _, file in files):
            raise InputError("'values' maps each component to the path of a values file")
        pins = data.get("pins", {})
        if data.get("stack") == "older":
            pins = {name: default_pins()[f"older-{name}"] for name in _STACK} | pins
        own = choices(data.get("shape"), pins, files, inventory.path.parent)
    except InputError as error:
        raise error if error.path else InputError(str(error), inventory.path) from None
    name = name or inventory.lab_name
    lab_folder(name)
    settings = {
        key: value
        for key, value in data.items()
        if key not in _COMMON_KEYS and value is not None and not key.startswith(("ssh_", "_"))
    }
    if data["target"] == "gpu_nodes":
        settings["hosts"] = dict(inventory.hosts)
    merged = own.then(chosen or Choices())
    return LabSpec(
        name=name,
        inventory=inventory.name,
        target=data["target"],
        components=components,
        shape=merged.shape or load_shape("default"),
        choices=merged,
        settings=settings,
    )
