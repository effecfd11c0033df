"""The whole description of one lab: its pins, its choices, and the folder that holds its state."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from gpulab.documents import Obj, read_versioned
from gpulab.hardware.shape import AnyShape
from gpulab.support.errors import InputError, unknown
from gpulab.support.paths import DATA, home, user_path

_VERSION = re.compile(r"v?(\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?)", re.ASCII)
_LONGEST = 128  # as an image's tag

#: The inventory keys that every target has.
COMMON_KEYS = ("target", "lab", "components", "shape", "pins", "values", "source", "registry")

#: Shows a plan that changes what is not gpulab's, or loses a cluster, and says whether to go ahead.
Approve = Callable[[Sequence[str]], bool]


@cache
def default_pins() -> Mapping[str, str]:
    document = read_versioned(DATA / "cluster" / "versions.yaml", 1, ["pins"])
    for name, version in document.body["pins"].items():
        if not _VERSION.fullmatch(str(version)):
            raise document.error(f"{name} needs a full version, such as 1.2.3", "pins", name)
    return dict(document.body["pins"])


def checked_pin(name: str, version: str) -> str:
    """`version` as this pin spells it, with or without the leading v."""
    defaults = default_pins()
    if name not in defaults:
        raise InputError(unknown("pin", name, defaults))
    if len(version) > _LONGEST:
        raise InputError(f"the version of {name} is longer than {_LONGEST} characters")
    if not (match := _VERSION.fullmatch(version)):
        raise InputError(f"'{version}' is not a full version; {name} is now {defaults[name]}")
    return ("v" if defaults[name].startswith("v") else "") + match[1]


#: The file in a temporary lab's folder that marks it as one.
TEMPORARY_MARKER = "throwaway.json"


def lab_folder(name: str) -> Path:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?", name):
        raise InputError(f"'{name}' cannot name a lab: use up to 30 of a-z, 0-9 and inner hyphens")
    return home() / "labs" / name


class Source(StrEnum):
    """Where programs come from."""

    AUTO = "auto"
    IMAGES = "images"
    BUILD = "build"


@dataclass(frozen=True)
class Choices:
    """What a user picks for a lab on top of its inventory. `up` remembers these."""

    shape: AnyShape | None = None
    pins: Mapping[str, str] = field(default_factory=dict)
    #: For each component, overrides of its Helm values, weakest first.
    values: Mapping[str, tuple[Obj, ...]] = field(default_factory=dict)
    #: For each component, the paths of the user's own builds of its programs.
    programs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: For each component, the path of the user's own chart.
    charts: Mapping[str, str] = field(default_factory=dict)

    def is_custom(self, component: str) -> bool:
        return component in self.programs or component in self.charts

    def then(self, later: Choices) -> Choices:
        """These choices, overridden by `later`."""
        values = {
            name: (*self.values.get(name, ()), *later.values.get(name, ()))
            for name in (*self.values, *later.values)
        }
        programs = {
            name: {**self.programs.get(name, {}), **later.programs.get(name, {})}
            for name in (*self.programs, *later.programs)
        }
        pins, charts = {**self.pins, **later.pins}, {**self.charts, **later.charts}
        return Choices(later.shape or self.shape, pins, values, programs, charts)


@dataclass(frozen=True)
class LabSpec:
    name: str
    #: A built-in inventory's name, or an inventory's path.
    inventory: str
    target: str
    #: The components to converge. Others that are installed are left as they are.
    components: tuple[str, ...]
    shape: AnyShape
    choices: Choices = field(default_factory=Choices)
    #: The inventory's settings that belong to its target.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: A kubeconfig to use in place of the lab's own.
    access: Path | None = None
    source: Source = Source.AUTO
    #: The address of a mirror of every image and OCI chart.
    registry: str | None = None

    @property
    def image_mirror(self) -> str | None:
        """The mirror that real nodes pull from."""
        return self.settings.get("image_mirror") or self.registry

    @property
    def folder(self) -> Path:
        return lab_folder(self.name)

    @property
    def kubeconfig(self) -> Path:
        return self.access or self.folder / "kubeconfig"

    def path(self, setting: str) -> Path:
        """A path from the inventory, which is relative to that file."""
        return user_path(setting, Path(self.inventory).parent).resolve()

    def error(self, message: str) -> InputError:
        """An error in the inventory's settings."""
        return InputError(message, Path(self.inventory))

    def pin(self, name: str) -> str:
        return self.choices.pins.get(name) or default_pins()[name]


def refuse(_plan: Sequence[str]) -> bool:
    return False


@dataclass(frozen=True)
class ConvergeRequest:
    spec: LabSpec
    approve: Approve = refuse
    #: The images that workloads will use, for a target that can load them ahead of time.
    images: tuple[str, ...] = ()
    #: What to remember for later commands; None leaves `lab.json` as it is.
    remember: Choices | None = None
    #: A cluster that was made with other settings may be replaced, once that is approved.
    may_remake: bool = False
